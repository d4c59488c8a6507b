//! What graphs cost in driver calls, and how they meet failing calls and other machines.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use gpumem::sim::{FindingKind, Profile, Simulator};

use crate::support::*;

#[test]
fn a_repeated_replay_is_one_call_and_dropping_is_none() -> Result<()> {
    let rig @ Rig { a, add, gpu, .. } = &Rig::simulated(Profile::default())?;
    let (x, mut y) = (DeviceArray::ones(a, 4)?, DeviceArray::zeros(a, 4)?);
    let graph = Graph::record(gpu, |g| (0..20).try_for_each(|k| g.launch(add, 4, (&x, &mut y, k))))?;
    graph.replay(a)?;
    let (outcome, mut calls) = rig.simulator().calls_during(|| (0..5).try_for_each(|_| graph.replay(a)));
    calls.retain(|call| !call.starts_with("cuCtx"));
    assert_eq!(calls, ["cuGraphLaunch"; 5]);
    assert!(rig.simulator().calls_during(|| drop(graph)).1.is_empty());
    assert!(
        rig.simulator().calls_during(|| Graph::record(gpu, |_| Ok(()))).1.contains(&"cuGraphExecDestroy")
    );
    outcome
}

#[test]
fn any_one_call_may_fail_without_a_wrong_result_or_a_leak() -> Result<()> {
    let mut errors = 0;
    for n in 0.. {
        let rig @ Rig { a, add, gpu, .. } = &Rig::simulated(Profile::default())?;
        let (x, mut y, mut flag) =
            (DeviceArray::ones(a, 1)?, DeviceArray::zeros(a, 1)?, DeviceArray::ones(a, 1)?);
        let doomed = rig.simulator().call_count() + n;
        rig.simulator().fail_call(n);
        let outcome = Graph::record(gpu, |g| {
            g.repeat_while(&mut flag, |g, flag| {
                g.launch(add, one_thread(), (&x, &mut y, 1)).and_then(|()| g.fill(flag, 0))
            })
        });
        let outcome = outcome.and_then(|graph| graph.replay(a));
        if rig.simulator().call_count() <= doomed {
            // The failure is still to come, and must not fall on the clean-up.
            while gpu.free_memory().is_ok() && rig.simulator().call_count() <= doomed {}
            break;
        }
        assert_eq!(y.to_vec()?, [if outcome.is_ok() { 2 } else { 0 }]);
        if outcome.is_err() {
            fails!(outcome, ErrorKind::Driver { .. });
            errors += 1;
        }
    }
    assert!(errors > 10);
    Ok(())
}

fn one_thread() -> Shape {
    Shape::grid(1).block(1)
}

#[test]
fn a_recording_can_go_another_way_on_an_old_driver() -> Result<()> {
    for (minor, expected) in [(2, 2), (3, 1)] {
        let Rig { a, gpu, .. } = &Rig::simulated(Profile::default().driver_version(12, minor))?;
        let (flag, mut x) = (DeviceArray::ones(a, 1)?, DeviceArray::<u32>::zeros(a, 1)?);
        let graph = Graph::record(gpu, |g| match g.when(&flag, |g| g.fill(&mut x, 1)) {
            Err(error) if matches!(error.kind(), ErrorKind::OldDriver { .. }) => g.fill(&mut x, 2),
            outcome => outcome,
        })?;
        graph.replay(a)?;
        assert_eq!(x.to_vec()?, [expected]);
    }
    Ok(())
}

#[test]
fn a_device_opens_even_if_its_steering_kernels_do_not_load() -> Result<()> {
    let dry_run = Simulator::new(Profile::default());
    let calls = dry_run.calls_during(|| dry_run.open(0)).1;
    let simulator = Simulator::new(Profile::default());
    let mut loads = (0..).zip(calls).filter(|(_, call)| *call == "cuModuleLoadDataEx");
    simulator.fail_call(loads.nth(1).unwrap().0);
    let gpu = simulator.open(0)?;
    let stream = gpu.stream()?;
    let mut x = DeviceArray::<u32>::zeros(&stream, 1)?;
    fails!(
        Graph::record(&gpu, |g| g.when(&x, |_| Ok(()))),
        ErrorKind::Driver { call: "cuModuleLoadDataEx", .. }
    );
    Graph::record(&gpu, |g| g.fill(&mut x, 3))?.replay(&stream)?;
    assert_eq!(x.to_vec()?, [3]);
    Ok(())
}

#[test]
fn what_belongs_to_another_device_is_refused() -> Result<()> {
    let rig @ Rig { a, add, gpu, .. } = &Rig::simulated(Profile::default().devices(2))?;
    let other = rig.open(1)?;
    let far = other.stream()?;
    let (mut here, mut there) = (DeviceArray::<u32>::ones(a, 1)?, DeviceArray::<u32>::ones(&far, 1)?);
    let outcomes = [
        Graph::record(gpu, |g| g.fill(&mut there, 0)),
        Graph::record(gpu, |g| g.copy(&mut here, &there)),
        Graph::record(gpu, |g| g.when(&there, |_| Ok(()))),
        Graph::record(gpu, |g| g.launch(add, 1, (&there, &mut here, 0))),
        Graph::record(&other, |g| g.launch(add, 0, (&there.try_clone(&far)?, &mut there, 0))),
    ];
    for outcome in outcomes {
        fails!(outcome, ErrorKind::WrongDevice { .. });
    }
    fails!(Graph::record(gpu, |_| Ok(()))?.replay(&far), ErrorKind::WrongDevice { .. });
    Ok(())
}

#[test]
fn steps_that_share_an_address_behind_the_graphs_back_are_a_race() -> Result<()> {
    let simulator = Simulator::new(Profile::default());
    {
        let gpu = simulator.open(0)?;
        let (stream, store) = (gpu.stream()?, gpu.load(include_str!("cuda/bugs.ptx"))?.raw_kernel("store")?);
        let mut x = DeviceArray::<u32>::zeros(&stream, 4)?;
        let graph = Graph::record(&gpu, |g| {
            // SAFETY: the address is the array's, and a race does the simulator no harm.
            unsafe { g.launch_raw(&store, one_thread(), (x.device_address(), 8_i64)) }?;
            g.fill(&mut x, 2)
        })?;
        let message =
            fails!(graph.replay(&stream).and_then(|()| stream.synchronize()), ErrorKind::Fault { .. });
        assert!(["`store`", "`fill`", "offset 8"].iter().all(|part| message.contains(part)), "{message}");
    }
    assert_eq!(
        simulator.finish().iter().map(|finding| finding.kind).collect::<Vec<_>>(),
        [FindingKind::Race]
    );
    Ok(())
}

#[test]
fn beside_a_service_or_a_warm_worker_such_steps_run_in_order() -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::simulated(Profile::default())?;
    let (store, mut x) =
        (gpu.load(include_str!("cuda/bugs.ptx"))?.raw_kernel("store")?, DeviceArray::<u32>::zeros(a, 4)?);
    let graph = Graph::record_with_reply(gpu, |g| {
        // SAFETY: the address is the array's, and a race does the simulator no harm.
        unsafe { g.launch_raw(&store, one_thread(), (x.device_address(), 8_i64)) }?;
        g.fill(&mut x, 2)?;
        g.reply(&x.slice(2..3))
    })?;
    // SAFETY: they have these signatures.
    let (serve, work) = unsafe {
        (
            gpu.load(include_str!("../device/cuda/decide.ptx"))?
                .kernel::<(live::Requests<u32, u32>,)>("triple")?,
            gpu.load(include_str!("../device/cuda/workers.ptx"))?.kernel::<(Calls<u32, u32>,)>("triple")?,
        )
    };
    let service = Service::start(&serve, one_thread(), Duration::from_secs(20), |requests| (requests,))?;
    assert_eq!(graph.replay(a)?.wait()?, 2);
    service.shutdown()?;
    let options = WorkerOptions::default().block(32).stay_warm(Duration::MAX);
    let mut worker = Worker::<u32, u32>::start(&work, options, |calls| (calls,))?;
    // The first may be answered before the worker's thread has made it warm.
    (0..2).try_for_each(|request| worker.call(&request).map(drop))?;
    assert_eq!(graph.replay(a)?.wait()?, 2);
    worker.shutdown()
}

#[test]
fn kernels_that_may_share_an_unbound_variable_stay_in_order() -> Result<()> {
    const COUNTER: &str = ".version 8.0\n.target sm_70\n.address_size 64
        .global .u32 count;
        .entry next(.param .u64 out) {
            .reg .b32 %r; .reg .b64 %rd;
            ld.global.u32 %r, [count]; add.u32 %r, %r, 1; st.global.u32 [count], %r;
            ld.param.u64 %rd, [out]; st.global.u32 [%rd], %r; ret;
        }";
    let Rig { a, gpu, .. } = &Rig::simulated(Profile::default())?;
    let (next, mut x) = (gpu.load(COUNTER)?.raw_kernel("next")?, DeviceArray::<u32>::zeros(a, 4)?);
    let graph = Graph::record(gpu, |g| {
        // SAFETY: its one thread writes one element.
        x.chunks_mut(1)?.try_for_each(|one| unsafe { g.launch_raw(&next, one_thread(), (one,)) })
    })?;
    graph.replay(a)?;
    assert_eq!(x.to_vec()?, [1, 2, 3, 4]);
    Ok(())
}

#[test]
fn a_forgotten_graph_is_a_leak() -> Result<()> {
    let simulator = Simulator::new(Profile::default());
    std::mem::forget(Graph::record(&simulator.open(0)?, |_| Ok(()))?);
    let leaks: Vec<_> = simulator.finish().into_iter().map(|finding| finding.message).collect();
    for what in ["a graph", "an instantiated graph"] {
        assert!(leaks.contains(&format!("{what} was never freed")), "{leaks:?}");
    }
    Ok(())
}

#[test]
fn destroying_a_loop_waits_for_other_work_outside_the_driver() -> Result<()> {
    destroying_waits_outside_the_driver(|gpu, flag| {
        Graph::record(gpu, |g| g.repeat_while(&mut flag.slice_mut(..1), |g, flag| g.fill(flag, 0)))
    })
}

#[test]
fn destroying_independent_steps_waits_for_other_work_outside_the_driver() -> Result<()> {
    destroying_waits_outside_the_driver(|gpu, two| {
        Graph::record(gpu, |g| (0..2).try_for_each(|at| g.fill(&mut two.slice_mut(at..=at), 0)))
    })
}

#[test]
fn destroying_a_branch_waits_for_other_work_outside_the_driver() -> Result<()> {
    destroying_waits_outside_the_driver(|gpu, two| {
        let (flag, mut other) = two.split_at_mut(1)?;
        Graph::record(gpu, |g| g.when(&flag, |g| g.fill(&mut other, 0)))
    })
}

fn destroying_waits_outside_the_driver(
    record: fn(&Device, &mut MappedArray<u32>) -> Result<Graph>,
) -> Result<()> {
    let rig @ Rig { a, b, gpu, .. } = &Rig::simulated(Profile::default())?;
    let mut flag = MappedArray::ones(a, 2)?;
    drop(record(gpu, &mut flag)?);
    let hold = rig.simulator().hold(b)?;
    flag.fill(b, 0)?;
    let (mut other, is_released) = (MappedArray::<u32>::zeros(a, 1)?, AtomicBool::new(false));
    thread::scope(|scope| {
        let (trim, (done, is_done)) = (scope.spawn(|| gpu.trim()), mpsc::channel::<()>());
        let is_released = &is_released;
        scope.spawn(move || {
            _ = is_done.recv_timeout(Duration::from_secs(5));
            is_released.store(true, Ordering::SeqCst);
            drop(hold);
        });
        for value in 0..50 {
            thread::sleep(Duration::from_millis(2));
            assert_eq!(*other.fill(a, value).and_then(|()| other.host())?, [value]);
        }
        assert!(!is_released.load(Ordering::SeqCst), "a fill waited for the trim");
        drop(done);
        trim.join().unwrap()
    })
}
