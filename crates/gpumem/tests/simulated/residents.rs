//! Resident kernels on a simulator whose kernels compete for room.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use gpumem::live::{Live, LiveArray, Requests};
use gpumem::sim::Profile;

use crate::support::*;

const LIMIT: Duration = Duration::from_secs(20);

type Triple = Kernel<(Requests<u32, u32>,)>;

fn competing() -> Profile {
    Profile::default().competing_kernels(true)
}

pub fn triple(rig: &Rig) -> Result<Triple> {
    // SAFETY: it has this signature.
    unsafe { rig.gpu.load(include_str!("../device/cuda/decide.ptx"))?.kernel("triple") }
}

/// A service that has answered once.
pub fn start(triple: &Triple, shape: Shape) -> Result<Service<u32, u32>> {
    let mut service = Service::start(triple, shape, LIMIT, |requests| (requests,))?;
    service.call(1).map(|_| service)
}

fn full() -> Shape {
    Shape::grid(4).block(1024)
}

/// Launches a kernel with 48 KiB of shared memory.
fn launch_roomy(Rig { a, module, .. }: &Rig) -> Result<()> {
    // SAFETY: it has this signature, and gets one block with shared memory for every element.
    let reverse = unsafe { module.kernel::<(InOut<u32>,)>("reverse") }?;
    let shape = Shape::grid(1).block(1).shared_bytes(48 << 10);
    reverse.launch(a, shape, (&mut MappedArray::from_slice(a, &[1, 2])?,))
}

#[test]
fn a_service_leaves_its_multiprocessors_shared_memory_to_others() -> Result<()> {
    let rig = &Rig::simulated(competing())?;
    let service = start(&triple(rig)?, Shape::grid(8).block(1))?;
    launch_roomy(rig)?;
    rig.a.synchronize_timeout(LIMIT / 4).and(service.shutdown())
}

#[test]
fn small_spawned_blocks_keep_out_only_a_launch_that_needs_all_the_shared_memory() -> Result<()> {
    let rig @ Rig { a, gpu, .. } = &Rig::simulated(competing())?;
    let module = gpu.load(include_str!("../device/cuda/live.ptx"))?;
    // SAFETY: it has this signature, and checks its index.
    let wait = unsafe { module.kernel::<(Live<u32>, InOut<u32>)>("wait_for_flag") }?;
    let (flag, mut outcome) =
        (LiveArray::zeros(a, 1)?.with_wait_limit(LIMIT), MappedArray::from_slice(a, &[0])?);
    a.synchronize()?;
    let running = wait.spawn(Shape::grid(4).block(1), (&flag, &mut outcome))?;
    // This runs only once the spawned kernel has had its turn to take its places.
    (0..3).try_for_each(|_| DeviceArray::<u32>::zeros(a, 1).and_then(|_| a.synchronize()))?;
    launch_roomy(rig).and(a.synchronize())?;
    // SAFETY: it has this signature, and gets one block with shared memory for every element.
    let reverse = unsafe { rig.module.kernel::<(InOut<u32>,)>("reverse") }?;
    let whole = Shape::grid(1).block(1).shared_bytes(gpu.info().max_shared_bytes);
    reverse.launch(a, whole, (&mut MappedArray::from_slice(a, &[1])?,))?;
    fails!(a.synchronize(), ErrorKind::Busy { .. });
    running.cancel();
    a.synchronize()
}

#[test]
fn work_that_was_queued_before_a_full_service_started_is_busy() -> Result<()> {
    let rig @ Rig { a, add, .. } = &Rig::simulated(competing())?;
    let (triple, x, mut y) =
        (triple(rig)?, MappedArray::from_slice(a, &[1])?, MappedArray::from_slice(a, &[0])?);
    let hold = rig.simulator().hold(a)?;
    (0..900).try_for_each(|k| add.launch(a, Shape::grid(1).block(1), (&x, &mut y, k)))?;
    let mut service = start(&triple, full())?;
    drop(hold);
    fails!(y.host(), ErrorKind::Busy { .. });
    fails!(
        (0..200).try_for_each(|k| add.launch(a, Shape::grid(1).block(1), (&x, &mut y, k))),
        ErrorKind::Busy { .. }
    );
    assert_eq!(service.call(2)?, 6);
    service.shutdown()
}

#[test]
fn launches_whose_end_nobody_has_seen_do_not_make_a_stream_full() -> Result<()> {
    let rig @ Rig { a, add, .. } = &Rig::simulated(competing())?;
    let (triple, x, mut y) =
        (triple(rig)?, MappedArray::from_slice(a, &[1])?, MappedArray::from_slice(a, &[0])?);
    let sum = y.host()?.as_ptr();
    let mut launch = |k| add.launch(a, Shape::grid(1).block(1), (&x, &mut y, k));
    (0..1100).try_for_each(&mut launch)?;
    // SAFETY: the array is alive, and the simulator stores to mapped memory atomically.
    while unsafe { AtomicU32::from_ptr(sum.cast_mut()) }.load(Ordering::Acquire) != 1100 {
        std::thread::yield_now();
    }
    let service = start(&triple, full())?;
    (0..10).try_for_each(launch)?;
    service.shutdown()
}

#[test]
fn a_kernel_is_waited_for_once_the_service_that_kept_it_out_has_gone() -> Result<()> {
    let rig @ Rig { a, .. } = &Rig::simulated(competing())?;
    let triple = triple(rig)?;
    let (stays, leaves) =
        (start(&triple, Shape::grid(5).block(512))?, start(&triple, Shape::grid(3).block(512))?);
    rig.stall_for(a, Duration::from_millis(1500))?;
    leaves.shutdown()?;
    a.synchronize().and(stays.shutdown())
}

#[test]
fn launches_cost_no_more_beside_a_small_service_or_after_a_large_one() -> Result<()> {
    let rig @ Rig { a, add, .. } = &Rig::simulated(competing())?;
    let (triple, x, mut y) =
        (triple(rig)?, MappedArray::from_slice(a, &[1])?, MappedArray::from_slice(a, &[0])?);
    let mut costs_only_launches = || {
        let (outcome, calls) =
            rig.simulator().calls_during(|| (0..40).try_for_each(|k| add.launch(a, 1, (&x, &mut y, k))));
        outcome.map(|()| calls.iter().all(|&call| call == "cuLaunchKernel" || call.starts_with("cuCtx")))
    };
    let small = start(&triple, Shape::grid(3).block(1))?;
    assert!(costs_only_launches()?);
    a.synchronize().and(small.shutdown())?;
    start(&triple, full())?.shutdown()?;
    costs_only_launches()?;
    a.synchronize()?;
    costs_only_launches()?;
    assert!(costs_only_launches()?);
    Ok(())
}

#[test]
fn long_batches_cost_no_more_after_a_large_service() -> Result<()> {
    let rig @ Rig { a, b, gpu, .. } = &Rig::simulated(competing())?;
    let triple = triple(rig)?;
    // A run is two graphs, so one of these streams begins each run at an odd count of driver calls.
    for (stream, earlier) in [(a, 0), (b, 1)] {
        let (mut batch, mut x) = (Batch::new(gpu), DeviceArray::<u32>::zeros(stream, 1)?);
        (0..earlier).try_for_each(|_| x.fill(stream, 0))?;
        let mut run = |_| batch.run(stream, |steps| (0..30).try_for_each(|k| steps.fill(&mut x, k)));
        run(0)?;
        start(&triple, full())?.shutdown()?;
        (0..20).try_for_each(&mut run)?;
        let (outcome, calls) = rig.simulator().calls_during(|| (0..4).try_for_each(&mut run));
        assert!(outcome.is_ok() && !calls.contains(&"cuEventRecord"), "{calls:?}");
    }
    Ok(())
}

#[test]
fn a_service_must_fit_its_green_context() -> Result<()> {
    let rig = &Rig::simulated(competing().green_contexts(2))?;
    let triple = triple(rig)?;
    fails!(start(&triple, full()), ErrorKind::NotResident { blocks: 4, room: 2, .. });
    start(&triple, Shape::grid(2).block(1024))?.shutdown()
}
