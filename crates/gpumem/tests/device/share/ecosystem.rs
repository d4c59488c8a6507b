//! `half` and `ndarray`.

use half::{bf16, f16};

use super::*;

#[test]
fn half_floats_are_elements() -> Result<()> {
    let Rig { a, .. } = &Rig::new()?;
    assert_eq!(DeviceArray::<f16>::ones(a, 3)?.into_cast::<u16>()?.to_vec()?, [0x3C00; 3]);
    let [start, end, step] = [1.0, 2.0, 0.25].map(bf16::from_f32);
    assert_eq!(
        DeviceArray::arange(a, start..end, step)?.to_vec()?,
        [1.0, 1.25, 1.5, 1.75].map(bf16::from_f32)
    );
    Ok(())
}

#[test]
fn a_host_view_takes_any_shape_of_its_size() -> Result<()> {
    let Rig { a, .. } = &Rig::new()?;
    let mut array = DeviceArray::arange(a, 0..6, 1)?;
    array.host_mut()?.as_ndarray_mut((3, 2))?.column_mut(0).fill(9);
    let view = array.host()?;
    assert_eq!(view.as_ndarray(vec![2, 3])?, ndarray::array![[9, 1, 9], [3, 9, 5]].into_dyn());
    fails!(view.as_ndarray((2, 2)), ErrorKind::LengthMismatch { from: 6, to: 4 });
    fails!(view.as_ndarray((usize::MAX, 2)), ErrorKind::LengthMismatch { .. });
    fails!(array.slice(..0).host()?.as_ndarray((usize::MAX, 0)), ErrorKind::InvalidInput { .. });
    Ok(())
}
