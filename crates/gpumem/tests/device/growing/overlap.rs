//! Growing and shrinking beside a stream that is held shut.

use super::*;

/// Queues reading four elements from `start` on.
fn read(rig: &Rig, stream: &Stream, array: &Slice<u32>, start: usize) -> Result<MappedArray<u32>> {
    let mut seen = MappedArray::unfilled(stream, 4)?;
    rig.add.launch(stream, 4, (array.slice(start..start + 4), &mut seen, 0)).map(|()| seen)
}

fn cached(gpu: &Device) -> Result<usize> {
    Ok(gpu.memory_stats()?.device.cached)
}

#[test]
fn it_grows_and_shrinks_while_a_kernel_has_its_front() -> Result<()> {
    let rig @ Rig { gpu, a, b, .. } = &Rig::new()?;
    let mut array = in_pieces(a, 1)?;
    let (before, gate) = (cached(gpu)?, rig.hold(a)?);
    let mut seen = MappedArray::unfilled(a, 4)?;
    rig.add.launch(a, 4, (&array, &mut seen, 1))?;
    array.resize(b, 3 * PIECE, 3)?;
    assert_eq!(*read(rig, b, &array, 2 * PIECE)?.host()?, [3; 4]);
    assert_eq!((shrink(&mut array, PIECE)?, cached(gpu)?), (1, before));
    gate.open()?;
    assert_eq!(*seen.host()?, [2; 4]);
    Ok(())
}

#[test]
fn a_queued_kernel_keeps_what_is_shrunk_or_dropped() -> Result<()> {
    let rig @ Rig { gpu, a, b, .. } = &Rig::new()?;
    let (mut shrunk, dropped) = (in_pieces(a, 2)?, in_pieces(a, 2)?);
    a.synchronize()?;
    let (before, gate) = (cached(gpu)?, rig.hold(a)?);
    let seen = [read(rig, a, &shrunk, PIECE)?, read(rig, a, &dropped, PIECE)?];
    drop(dropped);
    assert_eq!(shrink(&mut shrunk, 0)?, 0);
    let _other = in_pieces(b, 1)?;
    assert_eq!(cached(gpu)?, before + 8 * MIB);
    gate.open()?;
    assert_eq!([seen[0].to_vec()?, seen[1].to_vec()?], [[1; 4]; 2]);
    Ok(())
}

#[test]
fn growing_over_a_pending_shrink_keeps_that_memory_and_its_order() -> Result<()> {
    let rig @ Rig { gpu, a, b, .. } = &Rig::new()?;
    let mut array = in_pieces(a, 3)?;
    let gate = rig.hold(a)?;
    let seen = [read(rig, a, &array, PIECE)?, read(rig, a, &array, 2 * PIECE)?];
    assert_eq!(shrink(&mut array, PIECE)?, 1);
    array.resize(b, 2 * PIECE, 2)?;
    assert_eq!(array.capacity(), 2 * PIECE);
    gate.open().and(gpu.trim())?;
    assert_eq!([seen[0].to_vec()?, seen[1].to_vec()?], [[1; 4]; 2]);
    assert!(array.slice(PIECE..).to_vec()? == vec![2; PIECE]);
    array.resize(a, 4 * PIECE, 3)?;
    assert!(array.slice(2 * PIECE..).to_vec()? == vec![3; 2 * PIECE]);
    Ok(())
}

#[test]
fn an_earlier_shrink_does_not_unmap_for_a_later_one() -> Result<()> {
    let rig @ Rig { a, b, .. } = &Rig::new()?;
    let mut array = in_pieces(a, 2)?;
    a.synchronize()?;
    let first_gate = rig.hold(a)?;
    let first = read(rig, a, &array, PIECE)?;
    shrink(&mut array, PIECE)?;
    array.resize_unfilled(2 * PIECE)?;
    let second_gate = rig.hold(b)?;
    let second = read(rig, b, &array, PIECE)?;
    shrink(&mut array, PIECE)?;

    first_gate.open()?;
    assert_eq!(*first.host()?, [1; 4]);
    array.shrink_to_fit()?;
    second_gate.open()?;
    assert_eq!(*second.host()?, [1; 4]);
    Ok(())
}

#[test]
fn an_idle_piece_waits_for_a_busy_one_beyond_it() -> Result<()> {
    let rig @ Rig { a, .. } = &Rig::new()?;
    let mut array = in_pieces(a, 3)?;
    a.synchronize()?;
    let gate = rig.hold(a)?;
    let seen = read(rig, a, &array, 2 * PIECE)?;
    assert_eq!([shrink(&mut array, 2 * PIECE)?, shrink(&mut array, PIECE)?], [2, 1]);
    array.resize_unfilled(5 * PIECE)?;
    gate.open()?;
    assert_eq!(*seen.host()?, [1; 4]);
    Ok(())
}
