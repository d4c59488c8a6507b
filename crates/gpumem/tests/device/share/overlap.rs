//! What sharing must not wait for.

use gpumem::live::Requests;

use super::*;

#[test]
fn an_owner_outlasts_the_last_use_and_dropping_does_not_wait() -> Result<()> {
    let rig @ Rig { a, b, gpu, .. } = &Rig::new()?;
    let (other, (owner, release)) = (OtherLibrary::beside(gpu), owner());
    // SAFETY: the memory outlives the owner, and has no other use.
    let mut array =
        unsafe { DeviceArray::<u32>::from_raw(a, other.allocate(MemoryKind::Device, 4), 4, owner) }?;
    let gate = rig.hold(b)?;
    array.fill(b, 1)?;
    drop(array);
    rig.stall(a).and(a.synchronize())?;
    assert!(!release.has_happened());
    gate.open()?;
    release.wait();
    Ok(())
}

#[test]
fn an_owner_is_not_released_beside_a_kernel_that_waits_for_the_host() -> Result<()> {
    let rig @ Rig { a, gpu, .. } = &Rig::new()?;
    let (other, (owner, release)) = (OtherLibrary::beside(gpu), owner());
    // SAFETY: it has this signature. The memory outlives the owner, and has no other use.
    let (triple, array) = unsafe {
        (
            gpu.load(include_str!("../cuda/decide.ptx"))?.kernel::<(Requests<u32, u32>,)>("triple")?,
            DeviceArray::<u32>::from_raw(a, other.allocate(MemoryKind::Device, 4), 4, owner)?,
        )
    };
    let service =
        Service::start(&triple, Shape::grid(1).block(1), Duration::from_secs(20), |requests| (requests,))?;
    drop(array);
    rig.stall(a).and(a.synchronize())?;
    assert!(!release.has_happened());
    service.shutdown()?;
    release.wait();
    Ok(())
}

#[test]
fn an_array_does_not_wait_for_what_follows_it_on_an_adopted_stream() -> Result<()> {
    let rig = Rig::new()?;
    let other = OtherLibrary::beside(&rig.gpu);
    let (theirs, again) = (other.adopted_stream(&rig.gpu)?, other.adopted_stream(&rig.gpu)?);
    let array = MappedArray::<u32>::ones(&theirs, 4)?;
    // To the first, this is work that it knows nothing of.
    let gate = rig.hold(&again)?;
    assert_eq!(*array.host()?, [1; 4]);
    assert!(!theirs.is_idle()?);
    gate.open()
}

#[test]
fn lending_and_exporting_do_not_wait_on_the_host() -> Result<()> {
    let rig @ Rig { a, b, c, .. } = &Rig::new()?;
    let mut array = MappedArray::<u32>::zeros(a, 4)?;
    let gate = rig.hold(a)?;
    array.fill(a, 1)?;
    array.lend(b)?.end()?;
    drop(array.lease_dlpack(c, &[4])?);
    fails!(array.try_host(), ErrorKind::NotReady);
    drop(array.into_dlpack(b, &[4])?);
    gate.open()
}
