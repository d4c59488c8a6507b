//! Bad input gets a typed error, and changes nothing.

use crate::support::*;

for_each_kind!(
    lengths_must_agree,
    sizes_must_not_overflow,
    ranges_must_lie_within,
    casts_must_be_whole_and_aligned
);

fn lengths_must_agree<K: Kind>() -> Result<()> {
    let Rig { a, .. } = &Rig::new()?;
    let (mut array, other) = (Array::<u32, K>::ones(a, 4)?, Array::<u32, K>::zeros(a, 3)?);
    let mut four = [9; 4];
    fails!(array.slice(..1).copy_to_slice(&mut four), ErrorKind::LengthMismatch { from: 1, to: 4 });
    fails!(array.copy_from_slice(a, &[0; 5]), ErrorKind::LengthMismatch { from: 5, to: 4 });
    fails!(array.copy_from(a, &other), ErrorKind::LengthMismatch { from: 3, to: 4 });
    assert_eq!((four, array.to_vec()?), ([9; 4], vec![1; 4]));
    Ok(())
}

fn sizes_must_not_overflow<K: Kind>() -> Result<()> {
    let Rig { a, .. } = &Rig::new()?;
    fails!(Array::<u64, K>::zeros(a, (1 << 61) + 1), ErrorKind::TooLarge { element_size: 8, .. });
    fails!(Array::<u8, K>::unfilled(a, usize::MAX), ErrorKind::TooLarge { .. });
    fails!(Array::<f64, K>::arange(a, 0.0..1e300, 1.0), ErrorKind::TooLarge { .. });
    fails!(Array::<u8, K>::arange(a, 0..9, 0), ErrorKind::InvalidInput { .. });
    fails!(Array::<(), K>::zeros(a, 1), ErrorKind::InvalidInput { .. });
    Ok(())
}

#[allow(clippy::reversed_empty_ranges)]
fn ranges_must_lie_within<K: Kind>() -> Result<()> {
    let Rig { a, .. } = &Rig::new()?;
    let mut array = Array::<u32, K>::ones(a, 4)?;
    fails!(array.try_slice(2..5), ErrorKind::OutOfRange { len: 4, .. });
    fails!(array.try_slice(3..2), ErrorKind::OutOfRange { .. });
    fails!(array.try_slice_mut(..=usize::MAX), ErrorKind::OutOfRange { .. });
    fails!(array.slice(..2).try_slice(..3), ErrorKind::OutOfRange { len: 2, .. });
    fails!(array.split_at_mut(5), ErrorKind::OutOfRange { .. });
    fails!(array.chunks(0), ErrorKind::InvalidInput { .. });
    assert_eq!(array.chunks(usize::MAX)?.len(), 1);
    Ok(())
}

fn casts_must_be_whole_and_aligned<K: Kind>() -> Result<()> {
    let Rig { a, .. } = &Rig::new()?;
    let bytes = Array::<u8, K>::ones(a, 9)?;
    fails!(bytes.slice(1..).cast::<u32>(), ErrorKind::Misaligned { bytes: 8, align: 4, .. });
    fails!(bytes.cast::<()>(), ErrorKind::InvalidInput { .. });
    let rejected = bytes.into_cast::<u16>().unwrap_err();
    assert!(matches!(rejected.error.kind(), ErrorKind::Misaligned { bytes: 9, size: 2, .. }));
    assert_eq!(rejected.value.to_vec()?, [1; 9]);
    Ok(())
}

#[test]
fn a_shape_must_suit_the_card() -> Result<()> {
    let Rig { a, add, .. } = &Rig::new()?;
    let (x, mut y) = (DeviceArray::ones(a, 4)?, DeviceArray::zeros(a, 4)?);
    let one = Shape::grid(1);
    for shape in [
        Shape::grid(0),
        Shape::grid([1, 1 << 16]),
        Shape::cover(usize::MAX),
        one.block(2048),
        one.shared_bytes(MIB),
    ] {
        let message = fails!(add.launch(a, shape, (&x, &mut y, 1)), ErrorKind::InvalidShape { .. });
        assert!(message.contains("`add`"), "{message}");
    }
    assert_eq!(y.to_vec()?, [0; 4]);
    Ok(())
}

#[test]
fn a_device_must_exist() -> Result<()> {
    fails!(Rig::new()?.open(usize::MAX), ErrorKind::NoDevice { count: 1.., .. });
    Ok(())
}
