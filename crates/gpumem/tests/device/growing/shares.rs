//! What still has the old length after a shrink.

use super::*;

#[test]
fn a_graph_keeps_the_length_that_it_was_recorded_with() -> Result<()> {
    let Rig { gpu, a, b, add, .. } = &Rig::new()?;
    let (mut array, x) = (GrowableArray::with_max_len(gpu, 4 * PIECE)?, DeviceArray::ones(a, 2)?);
    array.resize(a, 2, 0)?;
    let graph = Graph::record(gpu, |g| g.launch(add, 2, (&x, &mut array, 6)))?;
    array.resize(a, 2 * PIECE, 3)?;
    graph.replay(b)?;
    assert_eq!(array.slice(..4).to_vec()?, [7, 7, 3, 3]);
    Ok(())
}

#[test]
fn a_graph_keeps_its_memory_and_no_more() -> Result<()> {
    let rig @ Rig { gpu, a, b, .. } = &Rig::new()?;
    let (mut array, mut seen) = (in_pieces(a, 3)?, MappedArray::zeros(a, 4)?);
    let graph = Graph::record(gpu, |g| g.copy(&mut seen, &array.slice(PIECE..PIECE + 4)))?;
    assert_eq!(shrink(&mut array, 0)?, 2);
    gpu.trim()?;

    rig.stall(b).and(graph.replay(b))?;
    drop(graph);
    assert_eq!(shrink(&mut array, 0)?, 0);
    assert_eq!(*seen.host()?, [1; 4]);
    Ok(())
}

#[test]
fn an_earlier_graph_keeps_nothing_for_a_later_one() -> Result<()> {
    let Rig { gpu, a, .. } = &Rig::new()?;
    let mut array = in_pieces(a, 3)?;
    drop(Graph::record(gpu, |g| g.fill(&mut array, 2))?);
    let _graph = Graph::record(gpu, |g| g.fill(&mut array.slice_mut(..1), 2))?;
    assert_eq!(shrink(&mut array, 0)?, 1);
    Ok(())
}

#[test]
fn a_shrink_while_recording_spares_the_steps_so_far() -> Result<()> {
    let Rig { gpu, a, .. } = &Rig::new()?;
    let (mut array, mut seen) = (in_pieces(a, 2)?, MappedArray::zeros(a, 4)?);
    let graph = Graph::record(gpu, |g| {
        g.copy(&mut seen, &array.slice(2 * PIECE - 4..))?;
        g.fill(&mut array.slice_mut(..1), 0)?;
        shrink(&mut array, 0).map(|pieces| assert_eq!(pieces, 2))
    })?;
    drop(array);
    gpu.trim().and(graph.replay(a))?;
    assert_eq!(*seen.host()?, [1; 4]);
    Ok(())
}

#[test]
fn a_replay_beyond_the_length_is_ordered_before_new_elements() -> Result<()> {
    let rig @ Rig { gpu, a, b, .. } = &Rig::new()?;
    let mut array = GrowableArray::with_max_len(gpu, 100)?;
    array.resize(a, 4, 0)?;
    let graph = Graph::record(gpu, |g| g.fill(&mut array, 1))?;
    shrink(&mut array, 2)?;
    rig.stall(a).and(graph.replay(a))?;
    array.resize(b, 3, 2)?;
    assert_eq!(array.to_vec()?, [1, 1, 2]);
    Ok(())
}
