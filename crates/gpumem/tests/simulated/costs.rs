//! What operations cost in driver calls.

use gpumem::sim::Profile;

use crate::support::*;

/// The driver calls of an action, apart from those that make the context current.
fn calls(rig: &Rig, action: impl FnOnce() -> Result<()>) -> Result<Vec<&'static str>> {
    let (outcome, mut calls) = rig.simulator().calls_during(action);
    calls.retain(|call| !call.starts_with("cuCtx"));
    outcome.map(|()| calls)
}

fn count(calls: &[&str], name: &str) -> usize {
    calls.iter().filter(|call| **call == name).count()
}

#[test]
fn a_repeated_launch_is_one_call() -> Result<()> {
    let rig @ Rig { a, add, .. } = &Rig::simulated(Profile::default())?;
    let (x, mut y) = (DeviceArray::ones(a, 4)?, DeviceArray::zeros(a, 4)?);
    add.launch(a, 4, (&x, &mut y, 0))?;
    assert_eq!(
        calls(rig, || (0..100).try_for_each(|k| add.launch(a, 4, (&x, &mut y, k))))?,
        ["cuLaunchKernel"; 100]
    );
    Ok(())
}

#[test]
fn an_operation_takes_at_most_one_event_and_events_are_recycled() -> Result<()> {
    let rig @ Rig { a, add, .. } = &Rig::simulated(Profile::default())?;
    let (mut x, mut y) = (DeviceArray::ones(a, 4)?, DeviceArray::zeros(a, 4)?);
    let mut twenty_launches = || {
        for _ in 0..20 {
            add.launch(a, 4, (&x, &mut y, 1))?;
            std::mem::swap(&mut x, &mut y);
        }
        a.synchronize()
    };
    twenty_launches()?;
    let again = calls(rig, twenty_launches)?;
    assert_eq!((count(&again, "cuEventRecord"), count(&again, "cuEventCreate")), (20, 0));
    Ok(())
}

#[test]
fn another_stream_waits_once_for_one_write() -> Result<()> {
    let rig @ Rig { a, b, add, .. } = &Rig::simulated(Profile::default())?;
    let (mut x, mut y) = (DeviceArray::zeros(a, 4)?, DeviceArray::zeros(b, 8)?);
    b.synchronize()?;
    let _hold = rig.simulator().hold(a)?;
    x.fill(a, 1)?;
    let reads = calls(rig, || y.chunks_mut(1)?.try_for_each(|chunk| add.launch(b, 1, (&x, chunk, 0))))?;
    assert_eq!((count(&reads, "cuStreamWaitEvent"), count(&reads, "cuEventQuery")), (1, 0));
    Ok(())
}

#[test]
fn an_idle_host_view_makes_no_call_at_all() -> Result<()> {
    let rig @ Rig { a, .. } = &Rig::simulated(Profile::default())?;
    let (mut mapped, unified) = (MappedArray::<u8>::ones(a, 4)?, UnifiedArray::<u8>::ones(a, 4)?);
    a.synchronize()?;
    let before = rig.simulator().call_count();
    mapped.host_mut()?[0] = 2;
    assert_eq!((mapped.host()?[0], mapped.slice(1..).host()?[0], unified.try_host()?[0]), (2, 1, 1));
    assert_eq!(rig.simulator().call_count(), before);
    Ok(())
}

#[test]
fn dropping_and_reallocating_make_no_call_at_all() -> Result<()> {
    let rig @ Rig { a, .. } = &Rig::simulated(Profile::default())?;
    let _hold = rig.simulator().hold(a)?;
    let arrays =
        (DeviceArray::<u8>::ones(a, 9)?, MappedArray::<u8>::ones(a, 9)?, UnifiedArray::<u8>::ones(a, 9)?);
    let before = rig.simulator().call_count();
    drop(arrays);
    drop((
        DeviceArray::<u8>::unfilled(a, 9)?,
        MappedArray::<u8>::unfilled(a, 9)?,
        UnifiedArray::<u8>::unfilled(a, 9)?,
    ));
    assert_eq!(rig.simulator().call_count(), before);
    Ok(())
}

#[test]
fn bad_input_is_refused_before_any_call() -> Result<()> {
    let rig @ Rig { a, add, module, .. } = &Rig::simulated(Profile::default().devices(2))?;
    let (x, mut y) = (DeviceArray::ones(a, 4)?, DeviceArray::<u32>::zeros(a, 3)?);
    let elsewhere = rig.open(1)?.stream()?;
    let foreign = DeviceArray::<u32>::ones(&elsewhere, 3)?;
    let before = rig.simulator().call_count();

    fails!(DeviceArray::<u64>::zeros(a, (1 << 61) + 1), ErrorKind::TooLarge { .. });
    fails!(DeviceArray::<u8>::zeros(a, 1 << 60), ErrorKind::OutOfMemory { .. });
    fails!(y.copy_from(a, &x), ErrorKind::LengthMismatch { .. });
    fails!(add.launch(a, Shape::grid(0), (&x, &mut y, 0)), ErrorKind::InvalidShape { .. });
    // SAFETY: it is refused.
    fails!(unsafe { module.raw_kernel("saxpy")?.launch(a, 1, (1,)) }, ErrorKind::SignatureMismatch { .. });
    for outcome in [
        y.slice_mut(..2).copy_from(&elsewhere, &x.slice(..2)),
        y.fill(&elsewhere, 1),
        y.copy_from_slice(&elsewhere, &[1; 3]),
        add.launch(a, 3, (&foreign, &mut y, 0)),
        add.launch(a, 0, (&foreign, &mut y, 0)),
        add.launch(&elsewhere, 3, (&x, &mut y, 0)),
        foreign.lend(a).map(drop),
    ] {
        fails!(outcome, ErrorKind::WrongDevice { .. });
    }
    assert_eq!(rig.simulator().call_count(), before);
    assert_eq!(y.to_vec()?, [0; 3]);
    Ok(())
}

#[test]
fn an_array_lets_go_of_streams_that_have_finished_with_it() -> Result<()> {
    let rig @ Rig { a, add, gpu, .. } = &Rig::simulated(Profile::default())?;
    let (weights, mut output) = (DeviceArray::ones(a, 1)?, DeviceArray::zeros(a, 1)?);
    let one = Shape::grid(1).block(1);
    let requests = calls(rig, || {
        (0..400).try_for_each(|_| {
            add.launch(&gpu.stream()?, one, (&weights, &mut output, 0))?;
            output.fill(a, 0).and_then(|()| a.synchronize())
        })
    })?;
    // Each stream has had two events, of which the last goes when the arrays let go of it.
    assert!(count(&requests, "cuEventDestroy_v2") > 400 + 250, "{}", count(&requests, "cuEventDestroy_v2"));
    assert_eq!(count(&requests, "cuEventCreate") / 400, 2);
    assert_eq!(count(&requests, "cuStreamCreate"), 0);
    Ok(())
}

#[test]
fn bound_globals_add_no_allocation_to_a_launch() -> Result<()> {
    let rig @ Rig { a, add, module, .. } = &Rig::simulated(Profile::default())?;
    let (x, mut y) = (DeviceArray::ones(a, 4)?, DeviceArray::zeros(a, 4)?);
    // The simulator's own queues grow now and then.
    let mut fewest_allocations = || {
        let _hold = rig.simulator().hold(a)?;
        (0..20).try_fold(u64::MAX, |fewest, _| {
            let before = allocations_so_far();
            add.launch(a, 4, (&x, &mut y, 0)).map(|()| fewest.min(allocations_so_far() - before))
        })
    };
    let without = fewest_allocations()?;
    // SAFETY: `add` uses neither.
    let _bound = unsafe { (module.constant::<u32>("weights")?, module.global::<u32>("total")?) };
    assert_eq!(fewest_allocations()?, without);
    Ok(())
}

/// Which of two threads comes first can change at any time in a long run.
#[test]
fn following_a_stream_before_the_host_has_waited_for_it_makes_no_new_event() -> Result<()> {
    let rig @ Rig { a, b, c, add, .. } = &Rig::simulated(Profile::default())?;
    let (mut passed, mut own) = (DeviceArray::zeros(c, 1)?, MappedArray::zeros(c, 1)?);
    let ones = MappedArray::ones(c, 1)?;
    let mut round = |host_is_first: bool| {
        add.launch(a, 1, (&passed, &mut own, 0)).and(add.launch(a, 1, (&ones, &mut passed, 0)))?;
        if host_is_first {
            own.host()?;
        }
        passed.fill(b, 0).and(own.host().map(drop)).and(b.synchronize())
    };
    (0..4).try_for_each(|_| round(true))?;
    let (outcome, calls) = rig.simulator().calls_during(|| round(false));
    assert_eq!(count(&calls, "cuEventCreate"), 0);
    outcome
}
