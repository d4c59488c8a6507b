//! Copies between arrays, and to and from the host.

use crate::support::*;

for_each_kind!(
    copies_go_to_every_kind,
    host_copies_are_exact_on_every_path,
    an_upload_to_a_busy_array_keeps_its_turn
);

fn copies_go_to_every_kind<K: Kind>() -> Result<()> {
    fn check<To: Kind>(stream: &Stream, from: &Slice<u8>, data: &[u8]) -> Result<()> {
        for range in [0..4096, 4..4000, 3..1001] {
            let mut to = Array::<u8, To>::zeros(stream, data.len())?;
            to.slice_mut(range.clone()).copy_from(stream, &from.slice(range.clone()))?;
            let mut expected = vec![0; data.len()];
            expected[range.clone()].copy_from_slice(&data[range]);
            assert!(to.to_vec()? == expected);
        }
        Ok(())
    }
    let (Rig { a, b, .. }, data) = (&Rig::new()?, random(4096));
    let from = Array::<u8, K>::from_slice(a, &data)?;
    check::<kind::Device>(b, &from, &data)?;
    check::<kind::Mapped>(b, &from, &data)?;
    check::<kind::Unified>(b, &from, &data)
}

fn host_copies_are_exact_on_every_path<K: Kind>() -> Result<()> {
    let Rig { a, .. } = &Rig::new()?;
    for len in [1, 300_001, 2 * MIB + 1, 5 * MIB, 9 * MIB + 13] {
        let data = random::<u8>(len + 3);
        let mut array = Array::<u8, K>::zeros(a, len + 2)?;
        a.synchronize()?;
        array.slice_mut(1..=len).copy_from_slice(a, &data[3..])?;
        let mut back = vec![0; len + 5];
        array.slice(1..=len).copy_to_slice(&mut back[5..])?;
        assert!(back[..5] == [0; 5] && back[5..] == data[3..], "{len} bytes");
        assert!(array.to_vec()? == [&[0], &data[3..], &[0]].concat(), "{len} bytes");
    }
    Ok(())
}

fn an_upload_to_a_busy_array_keeps_its_turn<K: Kind>() -> Result<()> {
    let rig @ Rig { a, b, .. } = &Rig::new()?;
    for len in [100, MIB, 9 * MIB] {
        let (old, mut new) = (random::<u8>(len), random::<u8>(len));
        let (mut array, expected) = (Array::<u8, K>::from_slice(a, &old)?, new.clone());
        rig.stall(a)?;
        let before = DeviceArray::from_array(a, &array)?;
        array.copy_from_slice(b, &new)?;
        new.fill(0);
        assert!(before.to_vec()? == old && array.to_vec()? == expected, "{len} bytes");
    }
    Ok(())
}

#[test]
fn an_upload_has_finished_with_a_pinned_source() -> Result<()> {
    let Rig { a, .. } = &Rig::new()?;
    let data = random::<u8>(2 * MIB);
    let (mut source, mut array) = (MappedArray::from_slice(a, &data)?, DeviceArray::zeros(a, data.len())?);
    a.synchronize()?;
    let mut slice = source.host_mut()?;
    array.copy_from_slice(a, &slice)?;
    slice.rchunks_mut(4096).for_each(|page| page[0] = !page[0]);
    assert!(array.to_vec()? == data);
    Ok(())
}

#[test]
fn a_vec_is_pinned_where_it_is() -> Result<()> {
    let Rig { a, add, gpu, .. } = &Rig::new()?;
    // Small neighbours share a page.
    let (x, y) = (vec![1, 2, 3], vec![0; 3]);
    let place = y.as_ptr();
    let (x, mut y) = (MappedArray::pin(gpu, x)?, MappedArray::pin(gpu, y)?);
    add.launch(a, 3, (&x, &mut y, 10))?;
    assert_eq!((y.host()?.as_ptr(), &*y.host()?), (place, &[11, 12, 13][..]));
    assert_eq!(DeviceArray::from_array(a, &y)?.to_vec()?, [11, 12, 13]);
    y.fill(a, 4)?;
    assert_eq!(y.to_vec()?, [4; 3]);
    Ok(())
}

#[test]
fn uploads_behind_a_slow_kernel_take_bounded_memory() -> Result<()> {
    let rig @ Rig { a, gpu, .. } = &Rig::new()?;
    let (data, before) = (random::<u8>(4 * MIB), gpu.memory_stats()?.staging.cached);
    let mut array = DeviceArray::unfilled(a, data.len())?;
    for _ in 0..10 {
        rig.stall(a)?;
    }
    array.fill(a, 0)?;
    (0..40).try_for_each(|_| array.copy_from_slice(a, &data))?;
    assert!(gpu.memory_stats()?.staging.cached - before <= 80 * MIB);
    assert!(array.to_vec()? == data);
    Ok(())
}
