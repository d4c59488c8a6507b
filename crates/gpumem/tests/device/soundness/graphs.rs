//! Graphs hold arrays without borrowing them, so only the run-time locks and shares protect those.

use std::mem::swap;

use super::*;

for_each_kind!(a_repeat_is_refused_by_a_view_of_part_of_its_output);

fn a_repeat_is_refused_by_a_view_of_part_of_its_output<K: Kind>() -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::new()?;
    let mut x = Array::<u32, K>::zeros(a, 4)?;
    let overwrite = Graph::record(gpu, |g| g.fill(&mut x, 1))?;
    overwrite.replay(a).and(overwrite.replay(a))?;
    let view = x.slice(3..).into_host()?;
    fails!(overwrite.replay(a), ErrorKind::Locked);
    assert_eq!(*view, [1]);
    Ok(())
}

#[test]
fn swapped_recorders_take_their_arrays_and_live_arrays_along() -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::new()?;
    let wait = kernel::<(Live<u32>, InOut<u32>)>(gpu, LIVE_PTX, "wait_for_flag")?;
    let (flag, mut outcome) = (LiveArray::from_slice(a, &[1])?, MappedArray::zeros(a, 1)?);
    let mut thief = None;
    let robbed = Graph::record(gpu, |outer| {
        outer.launch(&wait, one_thread(), (&flag, &mut outcome))?;
        let steal = |inner: &mut Recorder| {
            swap(inner, outer);
            Ok(())
        };
        Graph::record(gpu, steal).map(|graph| thief = Some(graph))
    })?;
    let thief = thief.unwrap();
    drop((flag, wait));
    gpu.trim()?;

    let view = outcome.host()?;
    robbed.replay(a)?;
    fails!(thief.replay(a), ErrorKind::InvalidInput { .. });
    fails!(thief.spawn(), ErrorKind::Locked);
    drop(view);
    thief.spawn()?.join()?;
    assert_eq!(outcome.to_vec()?, [1]);
    Ok(())
}

#[test]
fn a_forgotten_view_keeps_a_graph_out_after_its_array_is_dropped() -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::new()?;
    let mut x = MappedArray::<u32>::zeros(a, 4)?;
    let overwrite = Graph::record(gpu, |g| g.fill(&mut x, 1))?;
    std::mem::forget(x.host()?);
    drop(x);
    fails!(overwrite.replay(a), ErrorKind::Locked);
    Ok(())
}

#[test]
fn a_graph_keeps_the_chunk_that_a_pipeline_lent_it() -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::new()?;
    let (mut kept, mut graph) = (DeviceArray::zeros(a, 64)?, None);
    pipeline(gpu, &[5_u32; 64], &mut [0_u32; 64], 64, |stream, x, y, _| {
        graph = Some(Graph::record(gpu, |g| g.copy(&mut kept, x))?);
        y.fill(stream, 0)
    })?;
    gpu.trim()?;
    let _same_size = DeviceArray::<u32>::ones(a, 64)?;
    graph.unwrap().replay(a)?;
    assert_eq!(kept.to_vec()?, [5; 64]);
    Ok(())
}

#[test]
fn a_recording_that_is_unwound_leaves_its_arrays_free() -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::new()?;
    let mut x = DeviceArray::<u32>::zeros(a, 4)?.with_label("unwound");
    assert_unwinds(|| Graph::record(gpu, |g| g.fill(&mut x, 1).map(|()| unwind())));
    assert_eq!(x.to_vec()?, [0; 4]);
    drop(x);
    assert!(!format!("{:?}", gpu.live_allocations()?).contains("unwound"));
    Ok(())
}
