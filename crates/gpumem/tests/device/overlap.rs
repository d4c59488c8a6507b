//! Nothing waits for what it does not touch. Each test works beside a stream that is held shut.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use crate::support::*;

for_each_kind! {
    dropping_and_allocating_wait_for_nothing,
    readers_share,
    disjoint_ranges_go_their_own_way,
    a_busy_array_says_so,
    a_host_view_ignores_later_work_on_the_stream,
}

const LEN: usize = 1024;

fn dropping_and_allocating_wait_for_nothing<K: Kind>() -> Result<()> {
    let rig @ Rig { a, b, add, gpu, .. } = &Rig::new()?;
    let (x, mut y) = (Array::<u32, K>::ones(a, LEN)?, Array::<u32, K>::zeros(a, LEN)?);
    let others = (MappedArray::pin(gpu, vec![1_u8; 100])?, gpu.load(PTX)?, gpu.stream()?);
    a.synchronize()?;
    let gate = rig.hold(b)?;
    add.launch(b, LEN, (&x, &mut y, 1))?;
    drop((x, others));
    assert_eq!(Array::<u32, K>::filled(a, LEN, 5)?.to_vec()?, [5; LEN]);
    gate.open()?;
    assert_eq!(y.to_vec()?, [2; LEN]);
    Ok(())
}

fn readers_share<K: Kind>() -> Result<()> {
    let rig @ Rig { a, b, add, .. } = &Rig::new()?;
    let x = Array::<u32, K>::ones(a, LEN)?;
    let (mut held, mut free) = (DeviceArray::zeros(a, LEN)?, DeviceArray::zeros(b, LEN)?);
    let gate = rig.hold(a)?;
    add.launch(a, LEN, (&x, &mut held, 1))?;
    add.launch(b, LEN, (&x, &mut free, 2))?;
    assert_eq!((&*x.host()?, &*free.host()?), (&[1; LEN][..], &[3; LEN][..]));
    gate.open()
}

fn disjoint_ranges_go_their_own_way<K: Kind>() -> Result<()> {
    let rig @ Rig { a, b, add, .. } = &Rig::new()?;
    let (x, mut y) = (DeviceArray::ones(a, LEN)?, Array::<u32, K>::zeros(a, 2 * LEN)?);
    let (mut front, mut back) = y.split_at_mut(LEN)?;
    let gate = rig.hold(a)?;
    add.launch(a, LEN, (&x, &mut front, 1))?;
    add.launch(b, LEN, (&x, &mut back, 2))?;
    assert_eq!(*back.host_mut()?, [3; LEN]);
    fails!(front.try_host(), ErrorKind::NotReady);
    gate.open()?;
    assert_eq!(y.to_vec()?, [[2; LEN], [3; LEN]].concat());
    Ok(())
}

fn a_busy_array_says_so<K: Kind>() -> Result<()> {
    const BRIEFLY: Duration = Duration::from_millis(2);
    let rig @ Rig { a, b, add, .. } = &Rig::new()?;
    let (mut read, mut written) = (Array::<u32, K>::ones(a, LEN)?, Array::<u32, K>::zeros(a, LEN)?);
    a.synchronize()?;
    let gate = rig.hold(a)?;
    add.launch(a, LEN, (&read, &mut written, 1))?;
    fails!(written.try_host(), ErrorKind::NotReady);
    fails!(written.host_timeout(BRIEFLY), ErrorKind::TimedOut);
    fails!(read.try_host_mut(), ErrorKind::NotReady);
    fails!(read.host_mut_timeout(BRIEFLY), ErrorKind::TimedOut);
    fails!(a.synchronize_timeout(BRIEFLY), ErrorKind::TimedOut);
    assert_eq!(*read.try_host()?, [1; LEN]);
    assert!(!a.is_idle()? && b.is_idle()?);
    gate.open()?;
    a.synchronize()?;
    assert!(a.is_idle()?);
    assert_eq!(*written.try_host()?, [2; LEN]);
    Ok(())
}

fn a_host_view_ignores_later_work_on_the_stream<K: Kind>() -> Result<()> {
    let rig @ Rig { a, .. } = &Rig::new()?;
    let array = Array::<u32, K>::filled(a, LEN, 4)?;
    let gate = rig.hold(a)?;
    assert_eq!(*array.host()?, [4; LEN]);
    gate.open()
}

#[test]
fn the_host_does_not_wait_while_streams_do() -> Result<()> {
    let rig @ Rig { a, b, .. } = &Rig::new()?;
    let data = random::<u32>(MIB / 4);
    let (mut first, mut second) = (MappedArray::zeros(a, data.len())?, MappedArray::zeros(b, data.len())?);
    let gate = rig.hold(a)?;
    first.fill(a, 1)?;
    first.copy_from_slice(a, &data)?;
    second.copy_from(b, &first)?;
    let third = DeviceArray::from_array(b, &second)?;
    gate.open()?;
    assert!(third.to_vec()? == data);
    Ok(())
}

#[test]
fn a_full_stream_holds_up_no_poll_and_no_drop() -> Result<()> {
    let rig @ Rig { a, add, .. } = &Rig::new()?;
    let (x, mut y) = (MappedArray::from_slice(a, &[1])?, DeviceArray::zeros(a, 2)?);
    let views = (x.host()?, x.host()?);
    let (gate, begun) = (rig.hold(a)?, AtomicUsize::new(0));
    std::thread::scope(|scope| {
        let flood = scope.spawn(|| {
            (0..3000).try_for_each(|k| {
                begun.store(k, Ordering::Relaxed);
                add.launch(a, Shape::grid(1).block(1), (&x, y.slice_mut(k % 2..=k % 2), k as u32))
            })
        });
        // The launches only read `x`, so no poll of it fails, not even once the driver has stopped them.
        let (mut seen, mut since) = (0, Instant::now());
        while (seen < 500 || since.elapsed() < Duration::from_millis(200)) && !flood.is_finished() {
            drop(x.try_host()?);
            if begun.load(Ordering::Relaxed) != seen {
                (seen, since) = (begun.load(Ordering::Relaxed), Instant::now());
            }
        }
        assert!(!flood.is_finished() && !a.is_idle()?);
        drop(views);
        gate.open()?;
        flood.join().unwrap()
    })?;
    assert_eq!(y.to_vec()?, [2999, 3000]);
    Ok(())
}

#[test]
fn the_first_poll_sees_work_that_has_finished() -> Result<()> {
    let Rig { a, b, add, gpu, .. } = &Rig::new()?;
    let (other, x) = (crate::share::OtherLibrary::beside(gpu), MappedArray::from_slice(a, &[1])?);
    let (mut y, mut z) = (MappedArray::from_slice(a, &[0])?, MappedArray::from_slice(a, &[0])?);
    add.launch(a, 1, (&x, &mut y, 1))?;
    add.launch(b, 1, (&x, &mut z, 1))?;
    // This waits for the kernels, and does not tell the arrays.
    let mut address = 0;
    // SAFETY: the pointer is valid, and we free what we took.
    unsafe {
        other.call(|driver| driver.cuMemAlloc_v2(&mut address, 4));
        other.call(|driver| driver.cuMemFree_v2(address));
    }
    assert!(*y.try_host()? == [2] && b.is_idle()?);
    Ok(())
}

#[test]
fn large_host_copies_pass_a_streams_unrelated_work() -> Result<()> {
    let rig @ Rig { a, .. } = &Rig::new()?;
    let data = random::<u8>(20 * MIB);
    let gate = rig.hold(a)?;
    assert!(DeviceArray::from_slice(a, &data)?.to_vec()? == data);
    gate.open()
}

#[test]
fn a_view_is_written_back_while_another_thread_waits_to_load_or_to_trim() -> Result<()> {
    let rig @ Rig { a, b, gpu, .. } = &Rig::new()?;
    let waiters: [&(dyn Fn() -> Result<()> + Sync); 2] = [&|| gpu.load(PTX).map(drop), &|| gpu.trim()];
    for wait_for_every_kernel in waiters {
        let mut array = DeviceArray::<u32>::zeros(a, LEN)?;
        gpu.trim()?;
        drop(MappedArray::pin(gpu, vec![0_u8; 100])?);
        let (mut view, gate) = (array.host_mut()?, rig.hold(b)?);
        view[0] = 7;
        std::thread::scope(|scope| {
            let waiter = scope.spawn(wait_for_every_kernel);
            std::thread::sleep(Duration::from_millis(200));
            drop(view);
            assert!(!waiter.is_finished());
            gate.open().and(waiter.join().unwrap())
        })?;
        assert_eq!(array.to_vec()?[0], 7);
    }
    Ok(())
}
