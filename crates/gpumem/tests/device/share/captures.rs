//! Beside another library's stream capture, which one forbidden driver call on any thread would ruin.

use std::thread;

use gpumem::live::Requests;
use gpumem_sys::*;

use super::*;

#[test]
fn the_thread_that_drops_owners_leaves_a_capture_alone() -> Result<()> {
    let rig @ Rig { a, gpu, .. } = &Rig::new()?;
    let (other, (owner, release)) = (OtherLibrary::beside(gpu), owner());
    // SAFETY: the memory outlives the owner, and has no other use.
    let mut array =
        unsafe { DeviceArray::<u32>::from_raw(a, other.allocate(MemoryKind::Device, 4), 4, owner) }?;
    rig.stall_for(a, Duration::from_millis(200)).and(array.fill(a, 1))?;
    drop(array);
    other.capture(other.stream.0, || release.wait());
    Ok(())
}

#[test]
fn an_owner_may_free_during_a_capture() -> Result<()> {
    struct Frees(Device, u64, #[allow(dead_code, reason = "it reports the drop")] Owner);
    impl Drop for Frees {
        fn drop(&mut self) {
            // SAFETY: the memory is ours, and gpumem has made the context current.
            _ = unsafe { self.0.driver_api().cuMemFree_v2(self.1) };
        }
    }
    let Rig { a, gpu, .. } = &Rig::new()?;
    let (other, (owner, release), mut address) = (OtherLibrary::beside(gpu), owner(), 0);
    // SAFETY: the pointer is valid, and the owner frees the memory.
    let array = unsafe {
        other.call(|driver| driver.cuMemAlloc_v2(&mut address, 4));
        DeviceArray::<u32>::from_raw(a, address, 1, Frees(gpu.clone(), address, owner))
    }?;
    other.capture(other.stream.0, || {
        drop(array);
        release.wait();
    });
    Ok(())
}

/// Makes each kind of driver call that gpumem has.
fn use_everything(rig @ Rig { a, b, add, gpu, .. }: &Rig) -> Result<()> {
    let values = random::<u32>(3 * MIB);
    let large = DeviceArray::from_slice(a, &values)?;
    assert!(large.to_vec()? == values);
    let (mut x, mut y) = (MappedArray::pin(gpu, vec![1; 4])?, UnifiedArray::zeros(&gpu.stream()?, 4)?);
    let start = b.timestamp()?;
    rig.stall(b).and(add.launch(b, 4, (&x, &mut y, 1)))?;
    assert_eq!(*pollster::block_on(y.host_async())?, [2; 4]);
    b.timestamp()?.duration_since(&start)?;
    y.prefetch(a, .., Location::Device)?;
    let mut z = DeviceArray::from_array(a, &y)?;
    z.host_mut()?[0] = 7;
    assert_eq!(z.fetch(a, 0)?.wait()?, [7, 2]);
    Graph::record(gpu, |g| g.copy(&mut x, &z))?.replay(a)?;
    assert_eq!(*x.host()?, [7, 2, 2, 2]);

    // SAFETY: no kernel depends on the variable, and the kernel has this signature.
    let (total, triple) = unsafe {
        let decide = gpu.load(include_str!("../cuda/decide.ptx"))?;
        (gpu.load(PTX)?.global::<u32>("total")?, decide.kernel::<(Requests<u32, u32>,)>("triple")?)
    };
    assert_eq!(total.to_vec()?, [5]);
    let mut service =
        Service::start(&triple, Shape::grid(1).block(1), Duration::from_secs(20), |requests| (requests,))?;
    assert_eq!(service.call(2)?, 6);
    service.shutdown()?;
    drop((large, x, y, z, total, triple));
    gpu.trim()
}

#[test]
fn no_call_disturbs_another_threads_capture() -> Result<()> {
    let rig = &Rig::new()?;
    let other = OtherLibrary::beside(&rig.gpu);
    other.capture(other.stream.0, || {
        thread::scope(|scope| scope.spawn(|| use_everything(rig)).join().unwrap())
    })
}

#[test]
fn no_call_disturbs_its_own_threads_capture_or_changes_that_threads_mode() -> Result<()> {
    let rig = &Rig::new()?;
    let (other, mut mode) = (OtherLibrary::beside(&rig.gpu), CU_STREAM_CAPTURE_MODE_GLOBAL);
    other.capture(other.stream.0, || use_everything(rig))?;
    // SAFETY: the pointer is valid.
    other.call(|driver| unsafe { driver.cuThreadExchangeStreamCaptureMode(&mut mode) });
    assert_eq!(mode, CU_STREAM_CAPTURE_MODE_GLOBAL);
    Ok(())
}

#[test]
fn a_device_opens_and_closes_during_a_capture_in_its_context() -> Result<()> {
    let rig = Rig::new()?;
    let other = OtherLibrary::apart_from(&rig.gpu);
    other.capture(other.stream.0, || {
        // SAFETY: the context outlives the device.
        let gpu = unsafe { rig.adopt(other.context.0, ()) }?;
        assert_eq!(DeviceArray::<u8>::ones(&gpu.stream()?, 2)?.to_vec()?, [1; 2]);
        gpu.close()
    })
}

#[test]
fn a_lease_that_ends_during_a_capture_is_usable_afterwards() -> Result<()> {
    let rig @ Rig { a, gpu, .. } = &Rig::new()?;
    let other = OtherLibrary::beside(gpu);
    let (consumer, mut array) = (other.adopted_stream(gpu)?, DeviceArray::<u32>::zeros(a, 4)?);
    let tensor = array.lease_dlpack(&consumer, &[4])?;
    rig.stall_for(&consumer, Duration::from_millis(100))?;
    // SAFETY: the lease lets that stream write it.
    unsafe { other.fill(other.stream.0, array.device_address(), 4, 9) };
    // As in Python, only the tensor keeps the adopted stream.
    drop(consumer);
    other.capture(other.stream.0, || {
        drop(tensor);
        fails!(array.to_vec(), ErrorKind::Locked);
        fails!(array.fill(a, 1), ErrorKind::Locked);
    });
    assert_eq!(array.to_vec()?, [9; 4]);
    Ok(())
}

#[test]
fn an_array_given_away_and_deleted_during_a_capture_is_freed_afterwards() -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::new()?;
    let (other, (owner, release)) = (OtherLibrary::beside(gpu), owner());
    let before = gpu.memory_stats()?.mapped;
    // SAFETY: the stream outlives the owner.
    let consumer = unsafe { Stream::adopt(gpu, other.stream.0, owner) }?;
    let tensor = MappedArray::<u32>::zeros(a, 4)?.into_dlpack(&consumer, &[4])?;
    drop(consumer);
    other.capture(other.stream.0, || {
        drop(tensor);
        gpu.trim()
    })?;
    gpu.trim()?;
    let after = gpu.memory_stats()?.mapped;
    assert_eq!((after.in_use, after.cached), (before.in_use, before.cached));
    release.wait();
    Ok(())
}

#[test]
fn one_of_our_own_streams_can_be_captured_through_its_handle() -> Result<()> {
    let rig @ Rig { a, b, gpu, .. } = &Rig::new()?;
    let (other, mut array) = (OtherLibrary::beside(gpu), MappedArray::<u32>::zeros(a, 4)?);
    let raw = a.as_raw();
    rig.stall(a).and(array.fill(a, 3))?;
    // The fill got its event at once, so its array needs nothing more of the captured stream.
    other.capture(raw, || {
        fails!(array.fill(a, 2), ErrorKind::InvalidInput { .. });
        array.slice_mut(..2).fill(b, 1)
    })?;
    assert_eq!(*array.host()?, [1, 1, 3, 3]);
    Ok(())
}

#[test]
fn short_captures_of_our_stream_neither_fail_nor_keep_an_owner() -> Result<()> {
    let Rig { gpu, .. } = &Rig::new()?;
    let other = OtherLibrary::beside(gpu);
    let address = other.allocate(MemoryKind::Device, 4);
    for _ in 0..2000 {
        let (stream, (owner, release)) = (gpu.stream()?, owner());
        // SAFETY: the memory outlives the owner, and has no other use.
        unsafe { DeviceArray::<u32>::from_raw(&stream, address, 1, owner) }?.fill(&stream, 1)?;
        // The thread that drops owners is waking about now.
        (0..fastrand::u32(..2000)).for_each(|_| std::hint::spin_loop());
        other.capture(stream.as_raw(), thread::yield_now);
        release.wait();
    }
    Ok(())
}

#[test]
fn another_threads_allocations_leave_a_capture_of_our_stream_alone() -> Result<()> {
    let Rig { a, b, gpu, .. } = &Rig::new()?;
    let (other, raw) = (OtherLibrary::beside(gpu), a.as_raw());
    thread::scope(|scope| {
        let allocator = scope.spawn(|| {
            (0..4000).try_for_each(|_| {
                // It takes the blocks that the other thread drops, and so asks whether they are idle.
                let both = (DeviceArray::<u8>::unfilled(b, 1000)?, DeviceArray::<u8>::unfilled(b, 1000)?);
                drop(both);
                Ok(())
            })
        });
        while !allocator.is_finished() {
            drop(DeviceArray::<u8>::zeros(a, 1000)?);
            other.capture(raw, thread::yield_now);
        }
        allocator.join().unwrap()
    })
}
