//! What batches and reductions cost in driver calls, and how they meet failing calls and other devices.

use gpumem::reduce::Sum;
use gpumem::sim::Profile;

use crate::support::*;

fn count(calls: &[&str], name: &str) -> usize {
    calls.iter().filter(|&&call| call == name).count()
}

#[test]
fn a_run_is_one_launch_and_an_update_of_each_node_that_has_changed() -> Result<()> {
    let rig @ Rig { a, add, gpu, .. } = &Rig::simulated(Profile::default())?;
    let (mut batch, x, mut y) = (Batch::new(gpu), DeviceArray::ones(a, 4)?, DeviceArray::zeros(a, 4)?);
    let mut run = |changed: u32| {
        batch.run(a, |steps| {
            (0..20).try_for_each(|k| steps.launch(add, 4, (&x, &mut y, u32::from(k < changed))))
        })
    };
    run(0)?;
    let (outcome, mut calls) = rig.simulator().calls_during(|| run(3).and(run(3)));
    calls.retain(|call| !call.starts_with("cuCtx") && !call.starts_with("cuThread"));
    assert_eq!(calls, [&["cuGraphExecKernelNodeSetParams_v2"; 3][..], &["cuGraphLaunch"; 2]].concat());
    assert!(rig.simulator().calls_during(|| drop(batch)).1.is_empty());
    outcome
}

#[test]
fn a_long_run_starts_before_most_of_its_nodes_are_updated() -> Result<()> {
    let rig @ Rig { a, gpu, .. } = &Rig::simulated(Profile::default())?;
    let (mut batch, mut x) = (Batch::new(gpu), DeviceArray::zeros(a, 1)?);
    let mut run = |value: u32| batch.run(a, |steps| (0..100).try_for_each(|_| steps.fill(&mut x, value)));
    run(1)?;
    let (outcome, mut calls) = rig.simulator().calls_during(|| run(2));
    calls.retain(|call| call.starts_with("cuGraph"));
    let updates = calls.split(|&call| call == "cuGraphLaunch").map(<[_]>::len);
    assert_eq!(Vec::from_iter(updates), [10, 30, 60, 0]);
    outcome
}

#[test]
fn the_latest_sixteen_sequences_are_kept_and_older_ones_destroyed() -> Result<()> {
    let rig @ Rig { a, gpu, .. } = &Rig::simulated(Profile::default())?;
    let (mut batch, mut x) = (Batch::new(gpu), DeviceArray::zeros(a, 1)?);
    let mut calls_for = |lengths: Vec<u32>| {
        let mut run = |len| batch.run(a, |steps| (0..len).try_for_each(|value| steps.fill(&mut x, value)));
        let (outcome, calls) = rig.simulator().calls_during(|| lengths.into_iter().try_for_each(&mut run));
        outcome
            .map(|()| ["cuGraphInstantiateWithFlags", "cuGraphExecDestroy"].map(|name| count(&calls, name)))
    };
    assert_eq!(calls_for((2..18).cycle().take(48).collect())?, [16, 0]);
    // The sequence of two is used in between, so it stays. The last to make way waits for the next graph.
    // From 30 steps on, a sequence is two graphs.
    assert_eq!(calls_for((20..60).flat_map(|len| [2, len]).collect())?, [10 + 2 * 30, 15 + 10 + 2 * 14]);
    Ok(())
}

#[test]
fn a_reduction_is_one_launch() -> Result<()> {
    let rig @ Rig { a, .. } = &Rig::simulated(Profile::default())?;
    let x = DeviceArray::<u32>::ones(a, 20_000)?;
    x.reduce(a, Sum)?.wait()?;
    for len in [1024, 20_000] {
        let (reply, mut calls) = rig.simulator().calls_during(|| x.slice(..len).reduce(a, Sum));
        calls.retain(|call| {
            !call.starts_with("cuCtx") && !call.starts_with("cuEvent") && !call.starts_with("cuThread")
        });
        assert_eq!((reply?.wait()?, calls), (len as u64, vec!["cuLaunchKernel"]));
    }
    Ok(())
}

#[test]
fn after_any_one_failed_call_the_next_run_is_right() -> Result<()> {
    [2, 30].into_iter().try_for_each(fail_each_call_of_two_runs)
}

fn fail_each_call_of_two_runs(len: usize) -> Result<()> {
    let mut errors = 0;
    for n in 0.. {
        let rig @ Rig { a, add, gpu, .. } = &Rig::simulated(Profile::default())?;
        let (mut batch, x, mut y) = (Batch::new(gpu), DeviceArray::ones(a, 1)?, DeviceArray::zeros(a, len)?);
        let mut run = |k| {
            batch.run(a, |steps| {
                (0..len).try_for_each(|at| steps.launch(add, 1, (&x, y.slice_mut(at..=at), k)))
            })
        };
        let doomed = rig.simulator().call_count() + n;
        rig.simulator().fail_call(n);
        let outcomes = [run(1), run(2)];
        let has_failed = rig.simulator().call_count() > doomed;
        while gpu.free_memory().is_ok() && rig.simulator().call_count() <= doomed {}
        errors += outcomes.iter().filter(|outcome| outcome.is_err()).count();
        run(1)?;
        assert_eq!(y.to_vec()?, vec![2; len]);
        if !has_failed {
            break;
        }
    }
    assert!(errors > 8);
    Ok(())
}

#[test]
fn arrays_streams_and_replies_of_another_device_are_refused() -> Result<()> {
    let rig @ Rig { a, gpu, .. } = &Rig::simulated(Profile::default().devices(2))?;
    let far = rig.open(1)?.stream()?;
    let (mut near_array, mut far_array) =
        (DeviceArray::<u32>::ones(a, 5000)?, DeviceArray::<u32>::ones(&far, 5000)?);
    let (mut batch, mut queue) = (Batch::new(gpu), collect::WorkQueue::<u32>::new(&far, 1)?);
    let far_reply = Graph::record_with_reply(gpu, |g| g.reply(&far_array.slice(..1)));
    let near_reply = Graph::record_with_reply(gpu, |g| g.reply(&near_array.slice(..1)))?;
    let outcomes = [
        batch.run(a, |steps| steps.fill(&mut far_array, 0)),
        batch.run(&far, |steps| steps.fill(&mut near_array, 0)),
        batch.run(&far, |steps| steps.reduce(&near_array, Sum)).map(drop),
        batch.run(a, |steps| steps.advance(&mut queue)),
        far_array.reduce(a, Sum).map(drop),
        near_array.reduce_into(a, reduce::Max, &mut far_array.slice_mut(..1)),
        far_reply.map(drop),
        near_reply.replay(&far).map(drop),
        queue.advance(a),
        queue.grow(a, 100),
    ];
    outcomes.into_iter().for_each(|outcome| _ = fails!(outcome, ErrorKind::WrongDevice { .. }));
    assert_eq!((near_array.reduce(a, Sum)?.wait()?, queue.capacity()), (5000, 1));
    Ok(())
}
