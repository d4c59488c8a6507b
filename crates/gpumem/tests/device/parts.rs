//! Arrays that are cut out of one allocation.

use std::sync::Arc;
use std::thread;

use crate::support::*;

for_each_kind! {
    parts_have_their_own_bytes_and_types,
    a_part_follows_earlier_work_on_its_array,
    the_last_part_frees_the_allocation,
    a_part_comes_back_from_dlpack_as_itself,
    host_views_of_two_parts_do_not_conflict,
    a_graph_keeps_parts_alive_and_apart,
}

fn halves<K: Kind>(array: Array<u32, K>) -> Result<[Array<u32, K>; 2]> {
    let (half, mut parts) = (array.len() / 2, array.into_parts());
    Ok([parts.take(half)?, parts.take(half)?])
}

fn parts_have_their_own_bytes_and_types<K: Kind>() -> Result<()> {
    let (Rig { a, .. }, bytes) = (&Rig::new()?, random::<u8>(300));
    let block = Array::<u8, K>::from_slice(a, &bytes)?;
    let (address, mut parts) = (block.device_address(), block.into_parts());
    let (first, empty) = (parts.take::<u8>(3)?, parts.take::<u8>(0)?);
    parts.align_to(256).and(parts.align_to(64))?;
    let second = parts.take::<u32>(2)?;
    parts.skip(4)?;
    assert_eq!((parts.offset(), parts.remaining(), second.device_address()), (268, 32, address + 256));
    let mut inner = parts.take::<u8>(32)?.into_parts();
    inner.skip(1).and(inner.align_to(8))?;

    assert_eq!((first.to_vec()?, empty.to_vec()?), (bytes[..3].to_vec(), vec![]));
    assert_eq!(second.into_cast::<u8>()?.try_clone(a)?.to_vec()?, bytes[256..264]);
    assert_eq!(inner.take::<u8>(24)?.to_vec()?, bytes[276..]);
    Ok(())
}

#[test]
fn a_refusal_cuts_nothing_off() -> Result<()> {
    let Rig { a, .. } = &Rig::new()?;
    let mut parts = DeviceArray::<u8>::zeros(a, 10)?.with_label("weights").into_parts();
    parts.skip(1)?;
    fails!(parts.take::<u32>(1), ErrorKind::Misaligned { .. });
    let message = fails!(parts.take::<u8>(10), ErrorKind::OutOfRange { len: 10, .. });
    assert!(message.contains("`weights`") && message.contains("1..11"), "{message}");
    fails!(parts.take::<u32>(usize::MAX), ErrorKind::TooLarge { .. });
    fails!(parts.take::<()>(1), ErrorKind::InvalidInput { .. });
    fails!(parts.skip(usize::MAX), ErrorKind::OutOfRange { .. });
    fails!(parts.align_to(16), ErrorKind::OutOfRange { .. });
    fails!(parts.align_to(0), ErrorKind::InvalidInput { .. });
    assert_eq!(parts.take::<u8>(9)?.label().as_deref(), Some("weights"));
    Ok(())
}

fn a_part_follows_earlier_work_on_its_array<K: Kind>() -> Result<()> {
    let rig @ Rig { a, b, c, add, .. } = &Rig::new()?;
    rig.stall(a)?;
    let [mut front, mut back] = halves(Array::<u32, K>::filled(a, 8, 5)?)?;
    add.launch(b, 4, (&front, &mut back, 1))?;
    let on_another_thread = move || front.fill(c, 0).and_then(|()| front.to_vec());
    assert_eq!(thread::scope(|scope| scope.spawn(on_another_thread).join().unwrap())?, [0; 4]);
    assert_eq!(back.to_vec()?, [6; 4]);
    Ok(())
}

fn the_last_part_frees_the_allocation<K: Kind>() -> Result<()> {
    let Rig { gpu, a, .. } = &Rig::new()?;
    let listed = || {
        let all = gpu.live_allocations()?.into_iter();
        Result::<Vec<_>>::Ok(all.filter(|it| it.label.as_deref() == Some("cut")).map(|it| it.bytes).collect())
    };
    let [front, back] = halves(Array::<u32, K>::ones(a, 8)?.with_label("cut"))?;
    drop(front);
    gpu.trim()?;
    let _same_size = Array::<u32, K>::zeros(a, 8)?;
    assert_eq!((listed()?, back.to_vec()?), (vec![32], vec![1; 4]));
    drop(back);
    assert_eq!(listed()?, []);
    Ok(())
}

fn a_part_comes_back_from_dlpack_as_itself<K: Kind>() -> Result<()> {
    let Rig { a, b, .. } = &Rig::new()?;
    let [mut front, back] = halves(Array::<u32, K>::from_slice(a, &[1, 2, 3, 4])?)?;
    let tensor = back.into_dlpack(b, &[2])?;
    front.fill(a, 0)?;
    // SAFETY: nobody else has seen the tensor.
    let (back, _) = unsafe { Array::<u32, K>::from_dlpack(b, tensor) }?;
    assert_eq!((front.to_vec()?, back.to_vec()?), (vec![0, 0], vec![3, 4]));
    Ok(())
}

fn host_views_of_two_parts_do_not_conflict<K: Kind>() -> Result<()> {
    let Rig { a, .. } = &Rig::new()?;
    let [mut front, mut back] = halves(Array::<u32, K>::from_slice(a, &[1, 2, 3, 4])?)?;
    front.host_mut()?.swap_with_slice(&mut back.host_mut()?);
    assert_eq!((front.to_vec()?, back.to_vec()?), (vec![3, 4], vec![1, 2]));
    Ok(())
}

fn a_graph_keeps_parts_alive_and_apart<K: Kind>() -> Result<()> {
    let Rig { gpu, a, add, .. } = &Rig::new()?;
    let [front, mut back] = halves(Array::<u32, K>::from_slice(a, &[1, 2, 3, 4])?)?;
    let graph = Graph::record(gpu, |g| g.launch(add, 2, (&front, &mut back, 10)))?;
    let view = front.host()?;
    graph.replay(a)?;
    drop(view);
    drop(front);
    graph.replay(a)?;
    assert_eq!(back.to_vec()?, [11, 12]);
    Ok(())
}

#[test]
fn only_the_last_part_gives_an_owner_back() -> Result<()> {
    let Rig { a, .. } = &Rig::new()?;
    let owner = Arc::new(DeviceArray::<u32>::ones(a, 4)?);
    // SAFETY: the owner keeps the memory alive, and nothing else uses it.
    let wrapped = unsafe { DeviceArray::from_raw(a, owner.device_address(), 4, owner) }?;
    let [front, mut back] = halves(wrapped)?;
    let front = front.into_owner::<Arc<DeviceArray<u32>>>().expect_err("the other part is alive").value;
    back.fill(a, 2)?;
    assert_eq!(front.to_vec()?, [1, 1]);
    drop(back);
    let owner = front.into_owner::<Arc<DeviceArray<u32>>>()?;
    a.synchronize()?;
    assert_eq!(owner.to_vec()?, [1, 1, 2, 2]);
    Ok(())
}

#[test]
fn a_part_is_advised_and_prefetched_by_its_own_indices() -> Result<()> {
    let Rig { a, .. } = &Rig::new()?;
    let [_, back] = halves(UnifiedArray::from_slice(a, &[1, 2, 3, 4])?)?;
    back.advise(.., Advice::ReadMostly(true)).and(back.prefetch(a, .., Location::Device))?;
    fails!(back.advise(..3, Advice::ReadMostly(true)), ErrorKind::OutOfRange { len: 2, .. });
    assert_eq!(back.to_vec()?, [3, 4]);
    Ok(())
}

mod overlap {
    use super::*;

    for_each_kind!(work_on_one_part_does_not_hold_up_another);

    fn work_on_one_part_does_not_hold_up_another<K: Kind>() -> Result<()> {
        let rig @ Rig { a, b, add, .. } = &Rig::new()?;
        let x = DeviceArray::ones(a, 4)?;
        let [mut front, mut back] = halves(Array::<u32, K>::zeros(a, 8)?)?;
        let gate = rig.hold(a)?;
        add.launch(a, 4, (&x, &mut front, 1))?;
        add.launch(b, 4, (&x, &mut back, 2))?;
        assert_eq!(*back.host()?, [3; 4]);
        gate.open()?;
        assert_eq!(*front.host()?, [2; 4]);
        Ok(())
    }
}
