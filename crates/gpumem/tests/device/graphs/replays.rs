//! Graphs without conditions, which every driver has.

use std::thread;

use super::*;

for_each_kind!(
    each_replay_reads_the_arrays_as_they_are_then,
    fills_and_copies_take_any_element_and_offset,
    a_host_view_in_the_way_refuses_the_whole_replay
);

fn each_replay_reads_the_arrays_as_they_are_then<K: Kind>() -> Result<()> {
    let rig @ Rig { a, b, c, add, gpu, .. } = &Rig::new()?;
    let (mut x, mut y) = (Array::<u32, K>::zeros(a, 300)?, Array::<u32, K>::zeros(a, 300)?);
    let mut z = MappedArray::zeros(a, 300)?;
    let graph = Graph::record(gpu, |g| {
        g.launch(add, 300, (&x, &mut y, 1))?;
        g.copy(&mut z, &y)?;
        g.fill(&mut y, 7)
    })?;
    assert_eq!(y.to_vec()?, [0; 300], "recording ran a step");
    for value in [10, 20] {
        rig.stall(a)?;
        x.fill(a, value)?;
        graph.replay(b)?;
        x.fill(c, 99)?;
        assert_eq!((z.to_vec()?, y.to_vec()?), (vec![value + 1; 300], vec![7; 300]));
    }
    Ok(())
}

fn fills_and_copies_take_any_element_and_offset<K: Kind>() -> Result<()> {
    fn check<T: Element + PartialEq + std::fmt::Debug, K: Kind>(Rig { a, gpu, .. }: &Rig) -> Result<()> {
        for range in [0..48, 1..17, 3..7, 5..8, 9..9] {
            let (mut model, value) = (random::<T>(48), random::<T>(1)[0]);
            let (mut x, mut y) = (Array::<T, K>::from_slice(a, &model)?, Array::<T, K>::zeros(a, 47)?);
            let graph = Graph::record(gpu, |g| {
                g.fill(&mut x.slice_mut(range.clone()), value)?;
                g.copy(&mut y, &x.slice(1..))
            })?;
            graph.replay(a)?;
            model[range].fill(value);
            assert_eq!((x.to_vec()?, y.to_vec()?), (model.clone(), model[1..].to_vec()));
        }
        Ok(())
    }
    let rig = &Rig::new()?;
    check::<u8, K>(rig)?;
    check::<u16, K>(rig)?;
    check::<[u8; 3], K>(rig)?;
    check::<u64, K>(rig)?;
    check::<[u32; 70], K>(rig)
}

fn a_host_view_in_the_way_refuses_the_whole_replay<K: Kind>() -> Result<()> {
    let Rig { a, add, gpu, .. } = &Rig::new()?;
    let (mut x, mut y) = (Array::<u32, K>::ones(a, 2)?, Array::<u32, K>::zeros(a, 4)?);
    let graph = Graph::record(gpu, |g| g.launch(add, 2, (&x, y.slice_mut(..2), 1)))?;

    let view = y.host()?;
    fails!(graph.replay(a), ErrorKind::Locked);
    assert_eq!(*view, [0; 4]);
    drop(view);
    let mut view = x.host_mut()?;
    fails!(graph.replay(a), ErrorKind::Locked);
    view[0] = 5;
    drop(view);

    let beside = (x.host()?, y.slice_mut(2..).into_host_mut()?);
    graph.replay(a)?;
    drop(beside);
    assert_eq!(y.to_vec()?, [6, 2, 0, 0]);
    Ok(())
}

#[test]
fn a_graph_keeps_its_arrays_and_modules_alive_and_no_longer() -> Result<()> {
    let rig @ Rig { a, gpu, .. } = &Rig::new()?;
    let add = kernel::<(In<u32>, InOut<u32>, u32)>(gpu, "add")?;
    let mut y = DeviceArray::zeros(a, 4)?;
    let in_use = gpu.memory_stats()?.device.in_use;
    let x = DeviceArray::from_slice(a, &[1, 2, 3, 4])?;
    let graph = Graph::record(gpu, |g| g.launch(&add, 4, (&x, &mut y, 10)))?;
    drop((x.into_cast::<u8>()?, add));
    gpu.trim()?;

    rig.stall(a)?;
    graph.replay(a)?;
    drop(graph);
    assert_eq!(gpu.memory_stats()?.device.in_use, in_use);
    drop(DeviceArray::<u32>::zeros(&rig.b, 4)?);
    gpu.trim()?;
    assert_eq!(y.to_vec()?, [11, 12, 13, 14]);
    Ok(())
}

#[test]
fn steps_follow_those_whose_ranges_they_share() -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::new()?;
    let (bump, mut x, mut copy): (Bump, _, _) =
        (kernel(gpu, "bump")?, DeviceArray::zeros(a, 8)?, DeviceArray::zeros(a, 8)?);
    let graph = Graph::record(gpu, |g| {
        x.chunks_mut(2)?.zip(1..).try_for_each(|(mut pair, value)| g.fill(&mut pair, value))?;
        g.launch(&bump, 4, (x.slice_mut(1..5), 10))?;
        g.copy(&mut copy, &x)?;
        g.launch(&bump, 4, (x.slice_mut(4..), 100))
    })?;
    graph.replay(a)?;
    assert_eq!(
        (copy.to_vec()?, x.to_vec()?),
        (vec![1, 11, 12, 12, 13, 3, 4, 4], vec![1, 11, 12, 12, 113, 103, 104, 104])
    );
    Ok(())
}

#[test]
fn globals_are_ordered_whether_bound_before_or_after_the_recording() -> Result<()> {
    let rig @ Rig { a, b, gpu, .. } = &Rig::new()?;
    let module = gpu.load(PTX)?;
    // SAFETY: the kernel has this signature, suits any values, and only reads the weights.
    let (weigh, mut weights) =
        unsafe { (module.kernel::<(In<u32>,)>("weigh")?, module.constant::<u32>("weights")?) };
    let x = DeviceArray::ones(a, 8)?;
    fails!(Graph::record(gpu, |g| g.fill(&mut weights, 1)), ErrorKind::InvalidInput { .. });
    let twice = Graph::record(gpu, |g| (0..2).try_for_each(|_| g.launch(&weigh, 8, (&x,))))?;
    // SAFETY: as above.
    let mut total = unsafe { module.global::<u32>("total") }?;
    let mut before = DeviceArray::zeros(a, 1)?;
    let restart = Graph::record(gpu, |g| {
        g.copy(&mut before, &total)?;
        g.fill(&mut total, 0)?;
        g.launch(&weigh, 8, (&x,))
    })?;

    rig.stall(a)?;
    weights.fill(a, 3).and(total.fill(a, 1000))?;
    twice.replay(b).and(restart.replay(a))?;
    let view = total.host()?;
    assert_eq!((before.to_vec()?, &*view), (vec![1048], &[24][..]));
    fails!(twice.replay(b), ErrorKind::Locked);
    Ok(())
}

#[test]
fn a_kernel_with_bare_pointers_is_checked_and_ordered() -> Result<()> {
    let Rig { a, gpu, module, .. } = &Rig::new()?;
    let (saxpy, mut x, mut y) =
        (module.raw_kernel("saxpy")?, DeviceArray::zeros(a, 3)?, DeviceArray::<f32>::ones(a, 3)?);
    let graph = Graph::record(gpu, |g| {
        g.fill(&mut x, 2.0_f32)?;
        // SAFETY: the first is refused, and the second has the kernel's parameters and three elements.
        unsafe {
            fails!(
                g.launch_raw(&saxpy, 3, (3, 5.0_f64, &x, &mut y)),
                ErrorKind::SignatureMismatch { parameter: 1, .. }
            );
            g.launch_raw(&saxpy, 3, (3, 5.0_f32, &x, &mut y))
        }
    })?;
    graph.replay(a)?;
    assert_eq!(y.to_vec()?, [11.0; 3]);
    Ok(())
}

#[test]
fn a_refused_or_empty_step_adds_nothing() -> Result<()> {
    let Rig { a, add, gpu, .. } = &Rig::new()?;
    let (x, mut y) = (DeviceArray::ones(a, 3)?, DeviceArray::zeros(a, 2)?);
    let graph = Graph::record(gpu, |g| {
        fails!(g.copy(&mut y, &x), ErrorKind::LengthMismatch { from: 3, to: 2 });
        fails!(g.launch(add, Shape::grid(0), (&x, &mut y, 1)), ErrorKind::InvalidShape { .. });
        g.launch(add, 0, (&x, &mut y, 1))
    })?;
    let view = y.host()?;
    graph.replay(a).and(a.synchronize())?;
    assert_eq!(*view, [0, 0]);
    Ok(())
}

#[test]
fn threads_replay_one_graph_while_the_host_looks() -> Result<()> {
    let Rig { a, b, c, gpu, .. } = &Rig::new()?;
    let (bump, mut x): (Bump, _) = (kernel(gpu, "bump")?, MappedArray::zeros(a, 2)?);
    let graph = &Graph::record(gpu, |g| {
        x.chunks_mut(1)?.try_for_each(|one| g.launch(&bump, one_thread(), (one, 1)))
    })?;
    let replay = |stream| loop {
        match graph.replay(stream) {
            Err(error) if matches!(error.kind(), ErrorKind::Locked) => thread::yield_now(),
            outcome => return outcome,
        }
    };
    thread::scope(|scope| {
        let threads = [a, b, c].map(|stream| scope.spawn(move || (0..30).try_for_each(|_| replay(stream))));
        while !threads.iter().all(|thread| thread.is_finished()) {
            x.host().map(|view| assert_eq!(view[0], view[1], "the host saw half a replay"))?;
            thread::yield_now();
        }
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })?;
    assert_eq!(*x.host()?, [90, 90]);
    Ok(())
}

#[test]
fn a_graph_of_many_arrays_replays_on_a_small_stack() -> Result<()> {
    let Rig { a, b, gpu, .. } = &Rig::new()?;
    let mut arrays = (0..2000).map(|_| DeviceArray::<u32>::unfilled(a, 1)).collect::<Result<Vec<_>>>()?;
    let graph = Graph::record(gpu, |g| {
        g.fill(&mut arrays[0], 7)?;
        (1..arrays.len()).try_for_each(|to| {
            let (before, rest) = arrays.split_at_mut(to);
            g.copy(&mut rest[0], &before[to - 1])
        })
    })?;
    let small = thread::Builder::new().stack_size(256 << 10);
    thread::scope(|scope| small.spawn_scoped(scope, || graph.replay(b)).unwrap().join().unwrap())?;
    assert_eq!(arrays[1999].to_vec()?, [7]);
    Ok(())
}
