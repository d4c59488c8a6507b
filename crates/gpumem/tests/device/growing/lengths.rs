//! Lengths, capacities and accounts.

use std::thread;

use super::*;

#[test]
fn it_changes_like_a_vector_and_stays_where_it_is() -> Result<()> {
    let Rig { gpu, a, b, c, add, .. } = &Rig::new()?;
    let mut array = GrowableArray::with_max_len(gpu, 8 * PIECE)?;
    let address = array.device_address();
    assert_eq!((array.len(), array.capacity(), array.max_len()), (0, 0, 8 * PIECE));
    assert!(array.to_vec()?.is_empty() && array.host()?.is_empty());

    let mut model = random::<u32>(PIECE + 3);
    array.extend_from_slice(a, &model)?;
    array.extend_from_array(b, &MappedArray::filled(c, PIECE, 5)?)?;
    model.resize(2 * PIECE + 3, 5);
    array.resize(c, 2 * PIECE + 9, 6)?;
    model.resize(2 * PIECE + 9, 6);
    assert!(array.to_vec()? == model);

    array.resize(a, 2, 0)?;
    array.truncate(3);
    array.resize_unfilled(4)?;
    array.slice_mut(2..).host_mut()?.fill(8);
    assert_eq!(array.to_vec()?, [model[0], model[1], 8, 8]);
    add.launch(b, 4, (&DeviceArray::arange(a, 0..4, 1)?, &mut array, 10))?;
    let mut copy = DeviceArray::zeros(a, 4)?;
    add.launch(c, 4, (&array, &mut copy, 1))?;
    assert_eq!(copy.to_vec()?, [11, 12, 13, 14]);

    array.clear();
    assert_eq!((array.len(), array.capacity(), array.device_address()), (0, 3 * PIECE, address));
    Ok(())
}

#[test]
fn an_element_may_straddle_two_pieces() -> Result<()> {
    let Rig { gpu, a, .. } = &Rig::new()?;
    let mut array = GrowableArray::<[u8; 3]>::with_max_len(gpu, usize::MAX)?;
    let fits = 2 * MIB / 3;
    array.resize_unfilled(fits)?;
    assert_eq!(array.capacity(), fits);
    array.resize(a, fits + 1, [1, 2, 3])?;
    array.shrink_to_fit()?;
    assert_eq!(array.slice(fits..).to_vec()?, [[1, 2, 3]]);
    Ok(())
}

#[test]
fn uses_of_every_length_are_ordered_up_to_the_maximum() -> Result<()> {
    let rig @ Rig { gpu, a, b, c, .. } = &Rig::new()?;
    let mut array = GrowableArray::with_max_len(gpu, 8)?;
    rig.stall(a).and(array.resize(a, 4, 1))?;
    array.resize(b, 8, 2)?;
    let all = DeviceArray::from_array(c, &array)?;
    array.truncate(2);
    array.fill(b, 3)?;
    array.resize(a, 6, 4)?;
    assert_eq!((all.to_vec()?, array.to_vec()?), (vec![1, 1, 1, 1, 2, 2, 2, 2], vec![3, 3, 4, 4, 4, 4]));
    Ok(())
}

#[test]
fn a_launch_on_more_elements_is_no_repeat() -> Result<()> {
    let rig @ Rig { gpu, a, .. } = &Rig::new()?;
    let mut array = GrowableArray::with_max_len(gpu, 100)?;
    rig.stall(a).and(array.resize(a, 4, 1))?;
    array.resize_unfilled(8)?;
    array.fill(a, 2)?;
    assert_eq!(array.slice(4..).to_vec()?, [2; 4]);
    Ok(())
}

#[test]
fn its_capacity_is_what_counts_as_in_use() -> Result<()> {
    let Rig { gpu, a, .. } = &Rig::new()?;
    let before = in_use(gpu)?;
    let listed = || {
        let all = gpu.live_allocations()?.into_iter();
        let own = all.filter(|it| it.label.as_deref() == Some("cache")).map(|it| it.bytes).sum::<usize>();
        Result::<_>::Ok([own, in_use(gpu)? - before])
    };
    let mut array = in_pieces(a, 3)?.with_label("cache");
    assert_eq!(listed()?, [6 * MIB; 2]);
    assert_eq!(shrink(&mut array, PIECE + 1)?, 2);
    assert_eq!(listed()?, [4 * MIB; 2]);
    array.reserve(3 * PIECE)?;
    assert_eq!(listed()?, [10 * MIB; 2]);
    assert!(array.to_vec()? == vec![1; PIECE + 1]);
    drop(array);
    assert_eq!(listed()?, [0; 2]);
    Ok(())
}

#[test]
fn a_large_reservation_can_be_given_up_in_part() -> Result<()> {
    let Rig { gpu, .. } = &Rig::new()?;
    let mut array = GrowableArray::with_max_len(gpu, 64 * PIECE)?;
    array.resize_unfilled(40 * PIECE)?;
    assert_eq!(shrink(&mut array, 1)?, 32);
    Ok(())
}

#[test]
fn a_refusal_changes_nothing() -> Result<()> {
    let Rig { gpu, a, .. } = &Rig::new()?;
    let mut array = in_pieces(a, 1)?.with_label("cache");
    let message = fails!(array.resize(a, 64 * PIECE + 1, 2), ErrorKind::OverMaximum { .. });
    assert!(message.starts_with("growing an array: array `cache`"), "{message}");
    fails!(array.reserve(usize::MAX), ErrorKind::OverMaximum { .. });

    gpu.set_memory_limit(MemoryKind::Device, Some(in_use(gpu)? + 3 * MIB));
    let outcomes = [array.resize(a, 3 * PIECE, 2), array.reserve(50 * PIECE)];
    gpu.set_memory_limit(MemoryKind::Device, None);
    outcomes.into_iter().for_each(|outcome| _ = fails!(outcome, ErrorKind::OverLimit { .. }));
    assert_eq!((array.len(), array.capacity()), (PIECE, PIECE));

    let mut locked = MappedArray::zeros(a, 4)?;
    std::mem::forget(locked.host_mut()?);
    fails!(array.extend_from_array(a, &locked), ErrorKind::Locked);
    assert!(array.to_vec()? == vec![1; PIECE]);
    Ok(())
}

#[test]
fn maximums_may_be_none_or_more_than_the_card() -> Result<()> {
    let Rig { gpu, a, .. } = &Rig::new()?;
    let mut none = GrowableArray::<u32>::with_max_len(gpu, 0)?;
    none.extend_from_slice(a, &[]).and(none.shrink_to_fit())?;
    fails!(none.reserve(1), ErrorKind::OverMaximum { len: 1, max_len: 0 });

    let mut any = GrowableArray::<u32>::with_max_len(gpu, usize::MAX)?;
    fails!(any.reserve(gpu.info().total_memory), ErrorKind::OutOfMemory { .. });
    fails!(any.reserve(usize::MAX), ErrorKind::TooLarge { .. });
    fails!(GrowableArray::<()>::with_max_len(gpu, 1), ErrorKind::InvalidInput { .. });
    Ok(())
}

#[test]
fn thousands_fit_in_one_process() -> Result<()> {
    let Rig { gpu, a, .. } = &Rig::new()?;
    let arrays = (0..4000).map(|_| GrowableArray::<u32>::with_max_len(gpu, 256 * MIB));
    let mut arrays = arrays.collect::<Result<Vec<_>>>()?;
    for (array, value) in arrays.iter_mut().step_by(400).zip(0..) {
        array.resize(a, 2, value)?;
        assert_eq!(array.to_vec()?, [value; 2]);
    }
    drop(arrays);
    gpu.trim()
}

#[test]
fn threads_share_it_and_take_it_over() -> Result<()> {
    let Rig { a, b, .. } = &Rig::new()?;
    let mut array = in_pieces(a, 1)?;
    assert_eq!(thread::scope(|scope| scope.spawn(|| array.slice(..2).to_vec()).join().unwrap())?, [1, 1]);
    let grow = move || array.resize(b, PIECE + 1, 2).and_then(|()| array.slice(PIECE - 1..).to_vec());
    assert_eq!(thread::scope(|scope| scope.spawn(grow).join().unwrap())?, [1, 2]);
    Ok(())
}

#[test]
fn trimming_waits_for_a_dropped_array_and_frees_it() -> Result<()> {
    let rig @ Rig { gpu, a, .. } = &Rig::new()?;
    let mut array = in_pieces(a, 2)?;
    let cached = gpu.memory_stats()?.device.cached;
    rig.stall(a).and(array.fill(a, 2))?;
    drop(array);
    assert_eq!(gpu.memory_stats()?.device.cached, cached + 4 * MIB);
    gpu.trim()?;
    assert!(gpu.memory_stats()?.device.cached <= cached);
    Ok(())
}
