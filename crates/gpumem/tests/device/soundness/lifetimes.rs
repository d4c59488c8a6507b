//! Memory that is in use when its holder is dropped, forgotten or unwound.

use super::*;

for_each_kind!(a_view_that_is_unwound_is_written_back_and_unlocked, a_lease_outlives_its_array);

fn a_view_that_is_unwound_is_written_back_and_unlocked<K: Kind>() -> Result<()> {
    let Rig { a, b, .. } = &Rig::new()?;
    let mut x = Array::<u32, K>::zeros(a, 2)?;
    assert_unwinds(|| {
        let mut view = x.host_mut().unwrap();
        view[0] = 1;
        unwind()
    });
    assert_eq!(DeviceArray::from_array(b, &x)?.to_vec()?, [1, 0]);
    Ok(())
}

fn a_lease_outlives_its_array<K: Kind>() -> Result<()> {
    let Rig { a, b, gpu, .. } = &Rig::new()?;
    let mut x = Array::<u32, K>::ones(a, 64)?;
    let (address, tensor) = (x.device_address(), x.lease_dlpack(b, &[64])?);
    drop(x);
    a.synchronize().and(b.synchronize())?;
    assert_ne!(Array::<u32, K>::zeros(a, 64)?.device_address(), address);
    gpu.trim()?;
    // SAFETY: nobody else has the tensor, which is ready on that stream.
    let (theirs, _) = unsafe { Array::<u32, K>::from_dlpack(b, tensor) }?;
    assert_eq!(theirs.to_vec()?, [1; 64]);
    drop(theirs.into_owner::<dlpack::Tensor>()?);
    Ok(())
}

#[test]
fn a_pinned_vector_is_not_freed_under_its_reader() -> Result<()> {
    let rig @ Rig { a, gpu, add, .. } = &Rig::new()?;
    let (x, mut y) = (MappedArray::pin(gpu, vec![1_u32; 1000])?, DeviceArray::zeros(a, 1000)?);
    rig.stall(a).and(add.launch(a, 1000, (&x, &mut y, 1)))?;
    drop(x);
    gpu.trim()?;
    assert_eq!(y.to_vec()?, [2; 1000]);
    Ok(())
}

#[test]
fn a_condition_that_uses_its_own_array_and_panics_leaves_it_usable() -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::new()?;
    let wait = kernel::<(Live<u32>, InOut<u32>)>(gpu, LIVE_PTX, "wait_for_flag")?;
    let (flag, mut outcome) = (LiveArray::zeros(a, 1)?, MappedArray::zeros(a, 1)?);
    let mut running = None;
    assert_unwinds(|| {
        flag.wait_until(0, |_| {
            running = wait.spawn(one_thread(), (&flag, &mut outcome)).ok();
            unwind()
        })
    });
    flag.store(0, 1).and(running.unwrap().join())?;
    assert_eq!(*outcome.host()?, [1]);
    Ok(())
}
