//! Safe calls that try to make a kernel break its promise.

use super::*;

#[test]
fn a_constant_cannot_be_passed_for_a_kernel_to_write() -> Result<()> {
    let Rig { a, add, gpu, .. } = &Rig::new()?;
    // SAFETY: its kernels suit any values, and only read the weights.
    let mut weights = unsafe { gpu.load(PTX)?.constant::<u32>("weights") }?;
    let mut x = DeviceArray::ones(a, 4)?;
    weights.fill(a, 3)?;
    fails!(add.launch(a, 4, (&x, &mut weights, 1)), ErrorKind::InvalidInput { .. });
    fails!(add.spawn(2, (&x, weights.slice_mut(2..), 1)), ErrorKind::InvalidInput { .. });
    add.launch(a, 4, (&weights, &mut x, 1))?;
    assert_eq!(x.to_vec()?, [4; 4]);
    Ok(())
}

#[test]
fn a_global_that_is_passed_for_reading_still_counts_as_written() -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::new()?;
    let module = gpu.load(PTX)?;
    // SAFETY: the kernel has this signature and checks every index, and none depends on the total.
    let (add, total) =
        unsafe { (module.kernel::<(In<u32>, InOut<u32>, u32)>("add")?, module.global::<u32>("total")?) };
    let (view, mut y) = (total.host()?, DeviceArray::zeros(a, 1)?);
    fails!(add.launch(a, 1, (&total, &mut y, 1)), ErrorKind::Locked);
    drop(view);
    add.launch(a, 1, (&total, &mut y, 1))?;
    assert_eq!(y.to_vec()?, [6]);
    Ok(())
}

#[test]
fn one_array_in_two_arguments_is_ordered_by_both() -> Result<()> {
    let rig @ Rig { a, b, c, add, .. } = &Rig::new()?;
    let mut x = DeviceArray::<u32>::ones(a, 4)?;
    let (mut front, mut back) = x.split_at_mut(2)?;
    rig.stall(a).and(add.launch(a, 2, (&front, &mut back, 1)))?;
    front.fill(b, 9)?;
    assert_eq!(DeviceArray::from_array(c, &back)?.to_vec()?, [2; 2]);
    assert_eq!(x.to_vec()?, [9, 9, 2, 2]);
    Ok(())
}

#[test]
fn bounds_that_change_their_answer_are_asked_once() -> Result<()> {
    use std::cell::Cell;
    use std::ops::{Bound, RangeBounds};

    struct Growing(Cell<bool>);
    impl RangeBounds<usize> for Growing {
        fn start_bound(&self) -> Bound<&usize> {
            Bound::Unbounded
        }

        fn end_bound(&self) -> Bound<&usize> {
            Bound::Excluded(if self.0.replace(true) { &1000 } else { &2 })
        }
    }

    let Rig { a, .. } = &Rig::new()?;
    let mut x = DeviceArray::<u32>::zeros(a, 4)?;
    x.slice_mut(Growing(false.into())).fill(a, 1)?;
    assert_eq!(x.to_vec()?, [1, 1, 0, 0]);
    Ok(())
}
