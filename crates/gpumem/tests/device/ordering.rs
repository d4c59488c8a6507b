//! Whatever conflicts is ordered, on any streams.

use crate::support::*;

for_each_kind! {
    a_dropped_array_is_not_reused_under_its_reader,
    a_writer_waits_for_every_reader,
    a_reader_waits_for_the_writer,
    a_host_writer_waits_for_readers,
    a_range_waits_for_all_that_it_overlaps,
}

const LEN: usize = 1024;

fn a_dropped_array_is_not_reused_under_its_reader<K: Kind>() -> Result<()> {
    let rig @ Rig { a, b, add, .. } = &Rig::new()?;
    let (old, mut seen) = (Array::<u32, K>::filled(a, LEN, 7)?, DeviceArray::zeros(b, LEN)?);
    rig.stall(b)?;
    add.launch(b, LEN, (&old, &mut seen, 0))?;
    drop(old);
    let new = Array::<u32, K>::filled(a, LEN, 9)?;
    assert_eq!((new.to_vec()?, seen.to_vec()?), (vec![9; LEN], vec![7; LEN]));
    Ok(())
}

fn a_writer_waits_for_every_reader<K: Kind>() -> Result<()> {
    let rig @ Rig { a, b, c, add, .. } = &Rig::new()?;
    for slow in [a, b] {
        let mut shared = Array::<u32, K>::ones(c, LEN)?;
        let (mut by_a, mut by_b) = (DeviceArray::zeros(a, LEN)?, DeviceArray::zeros(b, LEN)?);
        rig.stall(slow)?;
        add.launch(a, LEN, (&shared, &mut by_a, 0))?;
        add.launch(b, LEN, (&shared, &mut by_b, 0))?;
        shared.fill(c, 2)?;
        assert_eq!([shared.to_vec()?, by_a.to_vec()?, by_b.to_vec()?], [[2; LEN], [1; LEN], [1; LEN]]);
    }
    Ok(())
}

fn a_reader_waits_for_the_writer<K: Kind>() -> Result<()> {
    let rig @ Rig { a, b, add, .. } = &Rig::new()?;
    let (mut x, mut y) = (Array::<u32, K>::zeros(a, LEN)?, Array::<u32, K>::zeros(b, LEN)?);
    rig.stall(a)?;
    // Each covers the one before, so only the last has an event.
    (1..=5).try_for_each(|value| x.fill(a, value))?;
    add.launch(b, LEN, (&x, &mut y, 1))?;
    assert_eq!(*y.host()?, [6; LEN]);
    Ok(())
}

fn a_host_writer_waits_for_readers<K: Kind>() -> Result<()> {
    let rig @ Rig { a, .. } = &Rig::new()?;
    let data = random::<u32>(LEN);
    let (mut changed, dropped) =
        (Array::<u32, K>::from_slice(a, &data)?, Array::<u32, K>::from_slice(a, &data)?);
    rig.stall(a)?;
    let copies = [DeviceArray::from_array(a, &changed)?, DeviceArray::from_array(a, &dropped)?];
    drop(dropped);
    let _successor = Array::<u32, K>::from_slice(a, &[0; LEN])?;
    changed.host_mut()?.fill(0);
    assert!(copies[0].to_vec()? == data && copies[1].to_vec()? == data);
    Ok(())
}

fn a_range_waits_for_all_that_it_overlaps<K: Kind>() -> Result<()> {
    let rig @ Rig { a, b, c, .. } = &Rig::new()?;
    for slow in [a, b] {
        let mut array = Array::<u8, K>::zeros(c, 8)?;
        rig.stall(slow)?;
        array.slice_mut(..3).fill(a, 1)?;
        array.slice_mut(5..).fill(b, 2)?;
        let middle = DeviceArray::from_array(c, &array.slice(2..6))?;
        array.slice_mut(1..7).fill(c, 3)?;
        assert_eq!((middle.to_vec()?, array.to_vec()?), (vec![1, 0, 0, 2], vec![1, 3, 3, 3, 3, 3, 3, 2]));
    }
    Ok(())
}

#[test]
fn a_large_upload_is_whole_for_another_stream() -> Result<()> {
    let Rig { a, b, module, .. } = &Rig::patient()?;
    // SAFETY: it has this signature, and checks every index.
    let checksum = unsafe { module.kernel::<(In<u32>, InOut<u32>)>("checksum") }?;
    let data = random::<u32>(4 * MIB);
    let mut sum = MappedArray::zeros(b, 1)?;
    checksum.launch(b, 4096, (&DeviceArray::from_slice(a, &data)?, &mut sum))?;
    let weighted = data.iter().zip((1_u32..).step_by(2)).map(|(value, weight)| value.wrapping_mul(weight));
    assert_eq!(sum.host()?[0], weighted.fold(0, u32::wrapping_add));
    Ok(())
}

#[test]
fn a_download_to_mapped_memory_is_never_stale() -> Result<()> {
    let Rig { a, .. } = &Rig::new()?;
    let (mut on_card, mut mapped) = (DeviceArray::zeros(a, LEN)?, MappedArray::zeros(a, LEN)?);
    for round in 1..=1000_u32 {
        on_card.fill(a, round)?;
        mapped.copy_from(a, &on_card)?;
        assert_eq!(mapped.host()?[LEN - 1], round);
    }
    Ok(())
}

#[test]
fn order_holds_while_events_are_recycled() -> Result<()> {
    let Rig { a, b, c, add, .. } = &Rig::new()?;
    let (mut x, mut y) = (DeviceArray::zeros(a, 32)?, DeviceArray::zeros(a, 32)?);
    for stream in [a, a, b, c, b].into_iter().cycle().take(1000) {
        add.launch(stream, Shape::grid(1).block(32), (&x, &mut y, 1))?;
        std::mem::swap(&mut x, &mut y);
    }
    assert_eq!(x.to_vec()?, [1000; 32]);
    Ok(())
}

#[test]
fn work_outlives_its_stream_and_its_module() -> Result<()> {
    let rig @ Rig { a, gpu, .. } = &Rig::new()?;
    let (x, mut y) = (DeviceArray::ones(a, LEN)?, DeviceArray::zeros(a, LEN)?);
    // SAFETY: it has this signature, and checks every index.
    let add = unsafe { gpu.load(PTX)?.kernel::<(In<u32>, InOut<u32>, u32)>("add") }?;
    let stream = gpu.stream()?;
    rig.stall(&stream)?;
    add.launch(&stream, LEN, (&x, &mut y, 1))?;
    drop((stream, add, x));
    // The driver may give this one the handle that was just freed.
    let copy = DeviceArray::from_array(&gpu.stream()?, &y)?;
    gpu.trim()?;
    assert_eq!(copy.to_vec()?, [2; LEN]);
    Ok(())
}

#[test]
fn timestamps_enclose_the_work_between_them() -> Result<()> {
    let rig @ Rig { a, .. } = &Rig::new()?;
    let start = a.timestamp()?;
    rig.stall(a)?;
    let end = a.timestamp()?;
    assert!(end.duration_since(&start)?.as_millis() >= 29);
    assert!(start.duration_since(&end)?.is_zero());
    Ok(())
}
