//! The vocabulary that the three arrays share.

use std::time::Duration;

use crate::support::*;

for_each_kind! {
    constructors_give_their_values,
    fills_take_any_element_and_stay_in_range,
    a_clone_is_independent,
    casts_keep_the_bytes,
    views_address_their_own_elements,
    host_changes_reach_later_kernels,
    empty_arrays_do_everything,
    a_forgotten_host_view_keeps_its_range_locked,
    host_views_of_disjoint_ranges_coexist,
}

fn constructors_give_their_values<K: Kind>() -> Result<()> {
    let Rig { a, .. } = &Rig::new()?;
    drop(Array::<f32, K>::filled(a, 3, 9.0)?);
    assert_eq!(Array::<f32, K>::zeros(a, 3)?.to_vec()?, [0.0; 3]);
    assert_eq!(Array::<f64, K>::ones(a, 3)?.to_vec()?, [1.0; 3]);
    assert_eq!(Array::<i16, K>::filled(a, 3, -2)?.to_vec()?, [-2; 3]);
    assert_eq!(Array::<u8, K>::unfilled(a, 7)?.len(), 7);
    assert_eq!(Array::<u64, K>::from_slice(a, &[4, 5])?.to_vec()?, [4, 5]);
    assert_eq!(Array::<f32, K>::arange(a, 0.0..1.0, 0.25)?.to_vec()?, [0.0, 0.25, 0.5, 0.75]);
    assert!(
        Array::<i64, K>::arange(a, -7..1_900_000, 3)?.to_vec()?.into_iter().eq((-7..1_900_000).step_by(3))
    );
    Ok(())
}

fn fills_take_any_element_and_stay_in_range<K: Kind>() -> Result<()> {
    fn check<K: Kind, const N: usize>(stream: &Stream, value: [u8; N]) -> Result<()> {
        for (skip, count) in [(0, 1), (16, 301), (4, 33), (2, 33), (1, 33)] {
            let mut expected = random::<u8>(skip + count * N + 5);
            let mut array = Array::<u8, K>::from_slice(stream, &expected)?;
            array.slice_mut(skip..skip + count * N).cast_mut()?.fill(stream, value)?;
            bytemuck::cast_slice_mut(&mut expected[skip..skip + count * N]).fill(value);
            assert!(array.to_vec()? == expected, "{count} elements of {N} bytes, {skip} bytes in");
        }
        Ok(())
    }
    let Rig { a, .. } = &Rig::new()?;
    check::<K, 1>(a, [7])?;
    check::<K, 2>(a, [7, 8])?;
    check::<K, 3>(a, [7, 8, 7])?;
    check::<K, 4>(a, [1, 2, 3, 4])?;
    check::<K, 8>(a, [1, 2, 3, 4, 1, 2, 3, 4])?;
    check::<K, 8>(a, random(1)[0])?;
    check::<K, 48>(a, random(1)[0])?;
    check::<K, 528>(a, random(1)[0])
}

fn a_clone_is_independent<K: Kind>() -> Result<()> {
    let Rig { a, b, .. } = &Rig::new()?;
    let mut original = Array::<u32, K>::from_slice(a, &[1, 2, 3])?;
    let clone = original.try_clone(b)?;
    original.fill(a, 0)?;
    assert_eq!((original.to_vec()?, clone.to_vec()?), (vec![0; 3], vec![1, 2, 3]));
    Ok(())
}

fn casts_keep_the_bytes<K: Kind>() -> Result<()> {
    let Rig { a, .. } = &Rig::new()?;
    let floats = Array::<f32, K>::from_slice(a, &[1.0, -2.0])?;
    assert_eq!(floats.slice(1..).cast::<u8>()?.to_vec()?, (-2.0_f32).to_ne_bytes());
    assert_eq!(floats.into_cast::<u32>()?.to_vec()?, [1.0_f32.to_bits(), (-2.0_f32).to_bits()]);
    Ok(())
}

fn views_address_their_own_elements<K: Kind>() -> Result<()> {
    let Rig { a, b, add, .. } = &Rig::new()?;
    let mut array = Array::<u32, K>::arange(a, 0..10, 1)?;
    assert_eq!(array.slice(2..8).slice(1..=2).to_vec()?, [3, 4]);
    assert_eq!(array.split_at(9)?.1.to_vec()?, [9]);
    assert_eq!(array.chunks(4)?.map(|chunk| chunk.len()).collect::<Vec<_>>(), [4, 4, 2]);

    let (front, back) = array.split_at_mut(5)?;
    add.launch(b, 5, (&front, back, 100))?;
    for (index, mut chunk) in array.slice_mut(..5).chunks_mut(2)?.enumerate() {
        chunk.fill(a, index as u32)?;
    }
    assert_eq!(array.to_vec()?, [0, 0, 1, 1, 2, 100, 101, 102, 103, 104]);
    Ok(())
}

fn host_changes_reach_later_kernels<K: Kind>() -> Result<()> {
    let Rig { a, b, add, .. } = &Rig::new()?;
    let (mut x, mut y) = (Array::<u32, K>::ones(a, 4)?, Array::<u32, K>::zeros(a, 4)?);
    x.host_mut()?[0] = 10;
    let mut view = x.host_mut_timeout(Duration::from_secs(60))?;
    view[1] = 20;
    view.commit()?;
    x.try_host_mut()?[2] = 30;
    let mut tail = x.slice_mut(3..).into_host_mut()?;
    tail[0] += 39;
    drop(tail);
    add.launch(b, 4, (&x, &mut y, 1))?;
    assert_eq!(*y.host_timeout(Duration::from_secs(60))?, [11, 21, 31, 41]);
    assert_eq!(*y.try_host()?, [11, 21, 31, 41]);
    Ok(())
}

fn empty_arrays_do_everything<K: Kind>() -> Result<()> {
    let Rig { a, add, gpu, .. } = &Rig::new()?;
    let (x, mut y) = (Array::<u32, K>::from_slice(a, &[])?, Array::<u32, K>::zeros(a, 0)?);
    y.fill(a, 1)?;
    y.copy_from(a, &x)?;
    y.copy_from(a, &MappedArray::pin(gpu, Vec::new())?)?;
    y.copy_from_slice(a, &[])?;
    add.launch(a, y.len(), (&x, &mut y, 1))?;
    add.launch(a, Shape::grid(1), (&x, &mut y, 1))?;
    y.host_mut()?.commit()?;
    assert!(y.is_empty() && y.host()?.is_empty() && y.try_clone(a)?.to_vec()?.is_empty());
    assert_eq!(y.chunks(3)?.len(), 0);

    let mut full = Array::<u32, K>::ones(a, 2)?;
    full.slice_mut(2..).fill(a, 9)?;
    full.slice_mut(1..1).copy_from_slice(a, &[])?;
    assert!(full.slice_mut(1..1).host_mut()?.is_empty() && full.slice(2..).to_vec()?.is_empty());
    assert_eq!(full.to_vec()?, [1, 1]);
    a.synchronize()
}

fn a_forgotten_host_view_keeps_its_range_locked<K: Kind>() -> Result<()> {
    let rig @ Rig { a, .. } = &Rig::new()?;
    if K::KIND == MemoryKind::Device {
        // The view owns a pinned copy.
        rig.allow_leaks();
    }
    let mut array = Array::<u32, K>::ones(a, 8)?;
    std::mem::forget(array.slice(..4).into_host()?);
    fails!(array.fill(a, 2), ErrorKind::Locked);
    fails!(array.slice_mut(3..).host_mut(), ErrorKind::Locked);
    array.slice_mut(4..).fill(a, 2)?;
    assert_eq!(array.to_vec()?, [1, 1, 1, 1, 2, 2, 2, 2]);
    drop(array);
    assert_eq!(Array::<u32, K>::zeros(a, 8)?.to_vec()?, [0; 8], "the lock outlived its array");
    Ok(())
}

fn host_views_of_disjoint_ranges_coexist<K: Kind>() -> Result<()> {
    let Rig { a, .. } = &Rig::new()?;
    let mut array = Array::<u8, K>::zeros(a, 6)?;
    let mut views = array.chunks_mut(1)?.map(ViewMut::into_host_mut).collect::<Result<Vec<_>>>()?;
    views.iter_mut().zip(1..).for_each(|(view, value)| view[0] = value);
    drop(views);
    assert_eq!(array.to_vec()?, [1, 2, 3, 4, 5, 6]);
    Ok(())
}
