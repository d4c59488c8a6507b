//! Replays beside other work, and graphs that wait for the host.

use std::time::Duration;

use gpumem::live::*;

use super::*;

type Meet = Kernel<(Live<u32>, u32, u32, InOut<u32>)>;

/// Its kernel sets element 0 of the live array, and waits for element 1.
fn waiter(Rig { a, gpu, .. }: &Rig) -> Result<(Graph, LiveArray<u32>, DeviceArray<u32>)> {
    let (meet, mut has_met): (Meet, _) = (kernel(gpu, "meet")?, DeviceArray::filled(a, 1, 7)?);
    let flags = LiveArray::zeros(a, 2)?.with_wait_limit(Duration::from_secs(20));
    let graph = Graph::record(gpu, |g| g.launch(&meet, one_thread(), (&flags, 0, 1, &mut has_met)))?;
    Ok((graph, flags, has_met))
}

#[test]
fn a_replay_holds_up_only_the_ranges_that_it_uses_and_dropping_waits_for_nothing() -> Result<()> {
    let rig @ Rig { a, b, add, gpu, .. } = &Rig::new()?;
    let (x, mut y) = (MappedArray::from_slice(a, &[1, 2])?, MappedArray::from_slice(a, &[0; 4])?);
    let graph = Graph::record(gpu, |g| g.launch(add, 2, (&x, y.slice_mut(..2), 10)))?;
    let gate = rig.hold(a)?;
    graph.replay(a)?;
    drop(graph);
    add.launch(b, 2, (&x, y.slice_mut(2..), 20))?;
    assert_eq!((&*x.host()?, &*y.slice(2..).host()?), (&[1, 2][..], &[21, 22][..]));
    fails!(y.try_host(), ErrorKind::NotReady);
    gate.open()?;
    assert_eq!(*y.host()?, [11, 12, 21, 22]);
    Ok(())
}

#[test]
fn a_step_does_not_wait_for_an_earlier_one_that_shares_nothing() -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::new()?;
    let (meet, mut have_met): (Meet, _) = (kernel(gpu, "meet")?, DeviceArray::zeros(a, 2)?);
    let both = [LiveArray::zeros(a, 2)?, LiveArray::zeros(a, 2)?];
    let graph = Graph::record(gpu, |g| {
        both.iter()
            .zip(have_met.chunks_mut(1)?)
            .try_for_each(|(flags, has_met)| g.launch(&meet, one_thread(), (flags, 0, 1, has_met)))
    })?;
    let running = graph.spawn()?;
    let started = both.iter().try_for_each(|flags| {
        flags.wait_until_timeout(0, Duration::from_secs(5), |flag| flag == 1).map(drop)
    });
    both.iter().try_for_each(|flags| flags.store(1, 1))?;
    running.join().and(started)?;
    assert_eq!(have_met.to_vec()?, [1, 1]);
    Ok(())
}

#[test]
fn nothing_queues_behind_a_graph_that_waits_for_the_host() -> Result<()> {
    let rig @ Rig { a, gpu, .. } = &Rig::new()?;
    let ((graph, flags, has_met), mut x) = (waiter(rig)?, MappedArray::<u32>::zeros(a, 1)?);
    assert!(fails!(graph.replay(a), ErrorKind::InvalidInput { .. }).contains("`spawn`"));
    for value in [1, 2] {
        let other = Graph::record(gpu, |g| g.fill(&mut x, value))?;
        let running = flags.store(0, 0).and(flags.store(1, 0)).and_then(|()| graph.spawn())?;
        flags.wait_until(0, |flag| flag == 1)?;
        for outcome in
            [has_met.to_vec().map(drop), graph.spawn().map(drop), Graph::record(gpu, |_| Ok(())).map(drop)]
        {
            assert!(fails!(outcome, ErrorKind::Busy { .. }).contains("`meet`"));
        }
        other.replay(a)?;
        assert_eq!(*x.host()?, [value]);
        drop(other);
        gpu.trim()?;
        flags.store(1, 1).and(running.join())?;
        assert_eq!(has_met.to_vec()?, [1], "a call waited until the kernel's deadline");
    }
    Ok(())
}

#[test]
fn a_dropped_live_array_ends_the_waits_of_every_later_replay() -> Result<()> {
    let rig @ Rig { a, .. } = &Rig::new()?;
    let (graph, flags, mut has_met) = waiter(rig)?;
    let running = graph.spawn()?;
    drop(flags);
    running.join_timeout(Duration::from_secs(5))?;
    has_met.fill(a, 7)?;
    graph.spawn()?.join_timeout(Duration::from_secs(5))?;
    assert_eq!(has_met.to_vec()?, [0]);
    Ok(())
}

#[test]
fn a_loop_that_asks_can_be_cancelled() -> Result<()> {
    with_conditions(|Rig { a, gpu, .. }, module| {
        // SAFETY: it has this signature, checks its index, and one thread sets the condition.
        let step = unsafe { module.kernel::<(Live<u32>, Condition)>("count_until_cancelled") }?;
        let count = LiveArray::zeros(a, 1)?;
        let graph =
            Graph::record(gpu, |g| g.repeat(|g, again| g.launch(&step, one_thread(), (&count, again))))?;
        let running = graph.spawn()?;
        count.wait_until(0, |turns| turns >= 5)?;
        assert!(!running.is_finished()?);
        running.cancel();
        running.join_timeout(Duration::from_secs(5))
    })
}

#[test]
fn the_first_replay_of_a_loop_does_not_wait_for_a_service() -> Result<()> {
    with_conditions(|Rig { a, gpu, .. }, _| {
        let (bump, mut left): (Bump, _) = (kernel(gpu, "bump")?, DeviceArray::filled(a, 1, 5)?);
        let start_service = services(gpu)?;
        let graph = Graph::record(gpu, |g| {
            g.repeat_while(&mut left, |g, left| g.launch(&bump, 1, (left, u32::MAX)))
        })?;
        let mut service = start_service()?;
        graph.replay(a)?;
        assert_eq!((left.to_vec()?, service.call(1)?), (vec![0], 3));
        service.shutdown()
    })
}

#[test]
fn a_kept_batch_and_a_reduction_do_not_wait_for_a_held_stream() -> Result<()> {
    let rig @ Rig { a, b, add, gpu, .. } = &Rig::new()?;
    let (mut batch, x, mut y) = (Batch::new(gpu), DeviceArray::ones(a, 5000)?, DeviceArray::zeros(a, 5000)?);
    let mut run = |stream, k| {
        batch.run(stream, |steps| {
            steps.launch(add, Shape::grid(2), (&x, &mut y, k)).and_then(|()| steps.reduce(&y, reduce::Max))
        })
    };
    assert_eq!(run(a, 0)?.wait()?, 1);
    let gate = rig.hold(b)?;
    assert_eq!((run(a, 1)?.wait()?, x.reduce(a, reduce::Sum)?.wait()?), (2, 5000));
    let behind = [run(b, 2)?, run(b, 3)?];
    fails!(behind[0].try_wait(), ErrorKind::NotReady);
    gate.open()?;
    assert_eq!([behind[0].wait()?, behind[1].wait()?], [3, 4]);
    Ok(())
}

#[test]
fn old_and_new_sequences_of_a_batch_run_beside_a_spawned_kernel() -> Result<()> {
    let Rig { a, add, gpu, module, .. } = &Rig::new()?;
    // SAFETY: it has this signature, and checks every index.
    let relay =
        unsafe { module.kernel::<(In<u32>, InOut<u32>, live::FromHost<u32>, live::ToHost<u32>)>("relay") }?;
    let (mut batch, x, mut y) = (Batch::new(gpu), DeviceArray::ones(a, 5000)?, DeviceArray::zeros(a, 5000)?);
    let mut run = |launches: u32, last: &mut Slice<u32>| {
        batch.run(a, |steps| {
            (1..=launches).try_for_each(|k| steps.launch(add, Shape::grid(2), (&x, &mut y, k)))?;
            steps.fill(last, 7)?;
            steps.reduce(&y, reduce::Max)
        })
    };
    let (mut free, mut taken) = (DeviceArray::zeros(a, 1)?, DeviceArray::zeros(a, 1)?);
    run(1, &mut free)?.wait()?;
    let ((mut sender, from_host), (to_host, _receiver)) =
        (live::channel_to_device(a, 1)?, live::channel_to_host(a, 32)?);
    let running = relay.spawn(one_thread(), (x.slice(..1), &mut taken, from_host, to_host))?;
    for launches in [1, 2, 3, 1] {
        assert_eq!(run(launches, &mut free)?.wait()?, launches + 1);
    }
    // Its last step conflicts, and so not even the first runs.
    fails!(run(5, &mut taken), ErrorKind::Busy { .. });
    assert_eq!(y.reduce(a, reduce::Max)?.wait()?, 2);
    sender.send(0).and_then(|()| running.join())
}

#[test]
#[ignore = "on the simulator every `cuGraphInstantiate` waits for all kernels"]
fn recording_does_not_wait_for_other_work_to_destroy_a_few_dropped_graphs() -> Result<()> {
    let rig @ Rig { a, b, gpu, .. } = &Rig::new()?;
    let (mut two, mut other) = (DeviceArray::<u32>::zeros(a, 2)?, DeviceArray::<u32>::zeros(a, 1)?);
    let mut record =
        || Graph::record(gpu, |g| (0..2).try_for_each(|at| g.fill(&mut two.slice_mut(at..=at), 0)));
    // The driver waits once in a while to make room for more graphs.
    drop((0..10).map(|_| record()).collect::<Result<Vec<_>>>()?);
    gpu.trim()?;
    let gate = rig.hold(b)?;
    other.fill(b, 0)?;
    (0..10).try_for_each(|_| record().map(drop))?;
    assert!(!b.is_idle()?, "a recording waited for the held stream");
    gate.open()
}

/// Eight independent pairs of steps, and one that follows them all. The arrays become `0..8` and `2..10`.
fn wide_graph(Rig { a, add, gpu, .. }: &Rig) -> Result<(Graph, DeviceArray<u32>, DeviceArray<u32>)> {
    let zeros = || DeviceArray::<u32>::zeros(a, 8);
    let (mut x, mut y, mut z) = (zeros()?, zeros()?, zeros()?);
    let graph = Graph::record(gpu, |g| {
        for at in 0..8 {
            g.fill(&mut x.slice_mut(at..=at), at as u32)?;
            g.launch(add, 1, (x.slice(at..=at), y.slice_mut(at..=at), 1))?;
        }
        g.launch(add, 8, (&y, &mut z, 1))
    })?;
    Ok((graph, x, z))
}

/// Each call of the result starts one that triples, and that gives up after five seconds with no request.
fn services(gpu: &Device) -> Result<impl Fn() -> Result<Service<u32, u32>>> {
    let triple: Kernel<(Requests<u32, u32>,)> =
        crate::soundness::kernel(gpu, include_str!("../cuda/decide.ptx"), "triple")?;
    Ok(move || Service::start(&triple, one_thread(), Duration::from_secs(5), |requests| (requests,)))
}

/// The last replay gets its event only when the host asks, which is after the services have started.
#[test]
fn queued_replays_do_not_wait_for_services_that_start_after_them() -> Result<()> {
    let rig @ Rig { a, b, gpu, .. } = &Rig::new()?;
    let ((graph, _, mut z), start_service) = (wide_graph(rig)?, services(gpu)?);
    for _ in 0..4 {
        rig.stall(a).and(z.fill(a, 0))?;
        [a, a, a, b, b].into_iter().try_for_each(|stream| graph.replay(stream))?;
        let services = (0..8).map(|_| start_service()).collect::<Result<Vec<_>>>()?;
        assert!(z.to_vec()?.into_iter().eq(2..10));
        for mut service in services {
            assert_eq!(service.call(1)?, 3, "the replays waited until the service gave up");
            service.shutdown()?;
        }
    }
    Ok(())
}

/// Streams share the card's queues, so it takes many to meet the one that has the service.
#[test]
fn replays_and_batches_do_not_wait_for_a_service_on_any_stream() -> Result<()> {
    let rig @ Rig { a, b, add, gpu, .. } = &Rig::new()?;
    let ((graph, x, mut z), mut y, mut batch) =
        (wide_graph(rig)?, DeviceArray::zeros(a, 8)?, Batch::new(gpu));
    let start_service = services(gpu)?;
    let mut add_twice = |stream, z: &mut Slice<u32>, k| {
        batch
            .run(stream, |steps| steps.launch(add, 8, (&*z, &mut y, k)).and(steps.launch(add, 8, (&y, z, k))))
    };
    add_twice(a, &mut z, 0)?;
    let streams = (0..32).map(|_| gpu.stream()).collect::<Result<Vec<_>>>()?;
    let mut service = start_service()?;
    for (k, stream) in (0..).zip(&streams) {
        // They come behind nothing, behind a kernel, behind a copy, and behind another stream's work.
        for behind in 0..4 {
            if behind > 0 {
                rig.stall_for(if behind == 3 { b } else { stream }, Duration::from_millis(1))?;
            }
            match behind {
                2 => z.copy_from(stream, &x),
                3 => z.fill(b, 0),
                _ => Ok(()),
            }?;
            graph.replay(stream).and(graph.replay(stream))?;
            add_twice(stream, &mut z, k).and(add_twice(stream, &mut z, 1))?;
            assert!(z.to_vec()?.into_iter().eq((2..10).map(|value| value + 2 * k + 2)));
            assert_eq!(service.call(1)?, 3, "they waited until the service gave up");
        }
    }
    service.shutdown()
}
