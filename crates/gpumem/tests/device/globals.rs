//! A module's variables as arrays.

use crate::support::*;

#[test]
fn globals_are_ordered_against_launches_that_do_not_name_them() -> Result<()> {
    let rig @ Rig { a, b, gpu, .. } = &Rig::new()?;
    let module = gpu.load(PTX)?;
    // SAFETY: the kernel has this signature, suits any values, and only reads the weights.
    let (weigh, mut weights, mut total) = unsafe {
        (
            module.kernel::<(In<u32>,)>("weigh")?,
            module.constant::<u32>("weights")?,
            module.global::<u32>("total")?,
        )
    };
    assert_eq!((weights.len(), total.to_vec()?), (4, vec![5]));
    let x = DeviceArray::ones(a, 8)?;

    rig.stall(a)?;
    weights.copy_from_slice(a, &[1, 2, 3, 4])?;
    weigh.launch(b, 8, (&x,))?;
    weights.cast_mut::<[u32; 2]>()?.fill(a, [99, 101])?;
    assert_eq!(total.to_vec()?, [25]);

    let mut view = total.host_mut()?;
    fails!(weigh.launch(b, 8, (&x,)), ErrorKind::Locked);
    view[0] = 1;
    drop(view);
    weigh.launch(b, 8, (&x,))?;
    drop((module, weigh, weights));
    gpu.trim()?;
    assert_eq!(total.to_vec()?, [801]);
    Ok(())
}

#[test]
fn a_global_has_one_array_at_a_time() -> Result<()> {
    let Rig { a, module, .. } = &Rig::new()?;
    // SAFETY: no kernel depends on its value.
    unsafe {
        let mut total = module.global::<u32>("total")?;
        total.fill(a, 8)?;
        fails!(module.global::<u32>("total"), ErrorKind::InvalidInput { .. });
        drop(total);
        fails!(module.global::<u64>("total"), ErrorKind::Misaligned { bytes: 4, .. });
        assert_eq!(module.global::<u32>("total")?.to_vec()?, [8]);
    }
    Ok(())
}

#[test]
fn an_unknown_global_is_rejected_by_the_driver() -> Result<()> {
    let Rig { module, .. } = &Rig::new()?;
    // SAFETY: there is no such variable.
    fails!(unsafe { module.global::<u32>("subtotal") }, ErrorKind::NoSuchGlobal { name, .. } if name == "subtotal");
    Ok(())
}

#[test]
fn a_variable_that_was_bound_as_a_constant_can_be_bound_for_writing() -> Result<()> {
    let Rig { a, add, module, .. } = &Rig::new()?;
    // SAFETY: no kernel depends on its value, and none writes it while it is a constant.
    let mut total =
        unsafe { module.constant::<u32>("total").map(drop).and_then(|()| module.global("total")) }?;
    add.launch(a, 1, (&DeviceArray::ones(a, 1)?, &mut total, 2))?;
    assert_eq!(total.to_vec()?, [3]);
    Ok(())
}
