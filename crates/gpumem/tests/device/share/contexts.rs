//! Contexts that are not ours.

use gpumem_sys::CUDA_SUCCESS;

use super::*;

#[test]
fn the_primary_context_has_one_device_however_it_is_reached() -> Result<()> {
    let (rig, (owner, release)) = (Rig::new()?, owner());
    // SAFETY: the rig keeps it alive.
    assert_eq!(unsafe { rig.adopt(rig.gpu.as_raw(), owner) }?, rig.gpu);
    assert!(release.has_happened());
    std::thread::scope(|scope| {
        _ = scope
            // SAFETY: it is refused.
            .spawn(|| fails!(unsafe { rig.adopt(std::ptr::null_mut(), ()) }, ErrorKind::InvalidInput { .. }))
    });
    Ok(())
}

#[test]
fn an_adopted_context_works_until_it_is_closed() -> Result<()> {
    let (rig, (owner, release), values) = (Rig::new()?, owner(), random::<u32>(1000));
    let (host, mut adopted) = (OtherLibrary::apart_from(&rig.gpu), None);
    host.call(|_| {
        // SAFETY: it is current, and outlives its device.
        adopted = Some(unsafe { rig.adopt(std::ptr::null_mut(), owner) });
        CUDA_SUCCESS
    });
    let gpu = adopted.unwrap()?;
    assert!(gpu != rig.gpu && gpu.as_raw() == host.context.0);
    {
        let stream = host.adopted_stream(&gpu)?;
        // SAFETY: it has this signature, and the memory outlives the device.
        let (add, mut theirs) = unsafe {
            (
                gpu.load(PTX)?.kernel::<(In<u32>, InOut<u32>, u32)>("add")?,
                DeviceArray::from_raw(&stream, host.allocate(MemoryKind::Device, 1000), 1000, ())?,
            )
        };
        let mut ours = DeviceArray::zeros(&rig.a, 1000)?;
        rig.stall(&rig.a).and(ours.copy_from_slice(&rig.a, &values))?;
        let message =
            fails!(add.launch(&stream, 1000, (&ours, &mut theirs, 0)), ErrorKind::WrongDevice { .. });
        assert!(message.contains("another context of device 0"), "{message}");

        add.launch(&stream, 1000, (&DeviceArray::from_array(&stream, &ours)?, &mut theirs, 0))?;
        ours.fill(&rig.b, 0).and(ours.copy_from(&rig.c, &theirs))?;
        assert_eq!(ours.to_vec()?, values);
        fails!(gpu.clone().close(), ErrorKind::InvalidInput { .. });
    }
    // The other device's cache still remembers the copy.
    rig.gpu.trim()?;
    assert!(!release.has_happened());
    gpu.close()?;
    assert!(release.has_happened());
    Ok(())
}

#[test]
fn a_stream_of_another_context_or_of_each_thread_is_refused() -> Result<()> {
    let rig = Rig::new()?;
    fails!(OtherLibrary::apart_from(&rig.gpu).adopted_stream(&rig.gpu), ErrorKind::WrongDevice { .. });
    // SAFETY: it is refused.
    fails!(unsafe { Stream::adopt(&rig.gpu, 2 as *mut _, ()) }, ErrorKind::InvalidInput { .. });
    Ok(())
}
