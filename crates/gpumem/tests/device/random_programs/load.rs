//! Many threads run random programs on one device, beside a service that is called all the while.

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use gpumem::live::Requests;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::program::{self, Action, Step};
use super::{Checked, runner};
use crate::support::*;

/// How long a call, or the last program of a round, may take before it counts as stuck.
const PATIENCE: Duration = Duration::from_secs(30);
/// Caches still grow by a block whenever more work is in flight than ever before.
const CACHE_SLACK: usize = MIB / 2;
const RESIDENT_SLACK: usize = 16 * MIB;
const HEAP_SLACK: usize = MIB;
const MOST_MANAGED: usize = 64 * MIB;
/// Dropped vectors stay pinned while the service runs, up to half of this. The warm-up reaches that.
const MAPPED_BUDGET: usize = 64 << 10;
const KINDS: [&str; 4] = ["device", "mapped", "unified", "staging"];

#[test]
#[ignore = "it is sized for a card at full speed"]
fn sixteen_threads_run_for_two_minutes_beside_a_service() -> Checked {
    // Two rounds warm up, and ten are measured.
    let samples = run_rounds(16, 12, Duration::from_secs(12))?;
    let measured = &samples[1..];
    let (resident, heap) =
        (growth(measured, |sample| sample.resident), growth(measured, |sample| sample.heap));
    println!("The resident size grew by {resident} bytes, and the heap by {heap}");
    prop_assert!(resident <= RESIDENT_SLACK && heap <= HEAP_SLACK, "the host's memory grew");
    check_caches_are_flat(measured)
}

/// Other tests share this process, so its resident size says nothing here.
#[test]
fn three_threads_run_a_few_programs_beside_a_service() -> Checked {
    check_caches_are_flat(&run_rounds(3, 3, Duration::ZERO)?)
}

/// The bytes that are held between two rounds.
struct Sample {
    in_use: [usize; 4],
    cached: [usize; 4],
    resident: usize,
    /// From `malloc`, which the driver uses too.
    heap: usize,
}

impl Sample {
    fn take(gpu: &Device) -> Checked<Self> {
        let of = gpu.memory_stats()?;
        let usage = [of.device, of.mapped, of.unified, of.staging];
        prop_assert!(of.unified.peak + of.unified.cached <= MOST_MANAGED, "{:?}", of.unified);
        let status = std::fs::read_to_string("/proc/self/status")?;
        let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).expect("Linux reports it");
        let kib: usize = line.trim_end_matches("kB").trim().parse()?;
        // SAFETY: the call has no requirements.
        let malloc = unsafe { libc::mallinfo() };
        let (resident, heap) = (kib << 10, malloc.uordblks as usize + malloc.hblkhd as usize);
        Ok(Self { in_use: usage.map(|of| of.in_use), cached: usage.map(|of| of.cached), resident, heap })
    }
}

/// The most by which any sample exceeds the first.
fn growth(samples: &[Sample], of: impl Fn(&Sample) -> usize) -> usize {
    samples.iter().map(&of).max().unwrap_or(0) - of(&samples[0])
}

fn check_caches_are_flat(samples: &[Sample]) -> Checked {
    for (index, kind) in KINDS.into_iter().enumerate() {
        let growth = growth(samples, |sample| sample.cached[index]);
        println!("The {kind} cache grew by {growth} bytes");
        prop_assert!(growth <= CACHE_SLACK, "the {kind} cache grew by {growth} bytes");
    }
    Ok(())
}

/// One service lasts through all rounds. No program runs between two, so what is in use is then exact.
fn run_rounds(threads: u64, rounds: u64, length: Duration) -> Checked<Vec<Sample>> {
    let rig = &Rig::new()?;
    let module = rig.gpu.load(include_str!("../cuda/decide.ptx"))?;
    // SAFETY: it has this signature, and each worker is one thread.
    let triple = unsafe { module.kernel::<(Requests<u32, u32>,)>("triple") }?;
    let service = Service::start(&triple, Shape::grid(2).block(1), PATIENCE, |requests| (requests,))?;
    let (before, mut samples) = (Sample::take(&rig.gpu)?, Vec::new());
    println!("Bytes are of {KINDS:?}");
    rig.gpu.set_cache_budget(MemoryKind::Mapped, MAPPED_BUDGET);
    let outcome = thread::scope(|scope| {
        // Owned here, so that a failure stops it and frees any thread that is stuck behind it.
        let mut service = service;
        let (report, reports) = mpsc::channel();
        // The threads last too. New ones would each fill another of glibc's arenas, which counts as resident.
        let start = |_| {
            let ((order, orders), report) = (mpsc::channel(), report.clone());
            scope.spawn(move || {
                orders.iter().for_each(|(seed, end)| _ = report.send(run_until(rig, seed, end)))
            });
            order
        };
        let workers: Vec<_> = (0..threads).map(start).collect();
        for round in 0..rounds {
            let (end, mut calls, mut counts) = (Instant::now() + length, 0_u32, Vec::new());
            (round * threads..).zip(&workers).try_for_each(|(seed, worker)| worker.send((seed, end)))?;
            while counts.len() < workers.len() {
                prop_assert!(Instant::now() < end + PATIENCE, "a program is stuck in round {round}");
                let request = fastrand::u32(..);
                let number = service.send(request)?;
                prop_assert_eq!(service.recv_timeout(PATIENCE)?, Some((number, request.wrapping_mul(3))));
                calls += 1;
                counts.extend(reports.try_recv().ok().transpose()?);
            }
            let sample @ Sample { in_use, cached, resident, heap } = Sample::take(&rig.gpu)?;
            let programs: usize = counts.iter().sum();
            println!(
                "Round {round}: {programs} programs, {calls} calls; in use {in_use:?}, cached {cached:?}, resident {resident}, heap {heap}"
            );
            // Other processes change this, so it can only be shown.
            println!("    the card has {} free", rig.gpu.free_memory()?);
            prop_assert_eq!(in_use, before.in_use, "memory is still in use");
            samples.push(sample);
        }
        service.shutdown()?;
        Ok(samples)
    });
    rig.gpu.set_cache_budget(MemoryKind::Mapped, 1024 * MIB);
    outcome
}

/// Runs at least one program, and says how many.
fn run_until(rig: &Rig, seed: u64, end: Instant) -> Checked<usize> {
    let mut source = TestRunner::new(Config { rng_seed: RngSeed::Fixed(seed), ..Config::default() });
    let (programs, mut count) = (program::steps(), 0);
    while count == 0 || Instant::now() < end {
        let steps = programs.new_tree(&mut source).map_err(TestCaseError::fail)?.current();
        let steps: Vec<_> = steps.into_iter().filter_map(beside_a_service).collect();
        runner::run_on(rig, &steps)
            .map_err(|error| TestCaseError::fail(format!("seed {seed}, program {count}: {error}")))?;
        count += 1;
    }
    Ok(count)
}

/// What becomes of a step on a device that has a service and other programs.
fn beside_a_service(step: Step) -> Option<Step> {
    let adapt = |action| match action {
        // Recording waits for every kernel, so it would be `Busy`, and there is nothing to replay.
        Action::Record { .. } | Action::Replay { .. } => None,
        // This leaves a block that cannot be reused, and that is not freed while the service runs.
        Action::ForgetView { .. } => None,
        other => Some(other),
    };
    match step {
        Step::Here(action) => adapt(action).map(Step::Here),
        Step::OnAnotherThread(action) => adapt(action).map(Step::OnAnotherThread),
        // Streams share the card's queues, so two threads could each be stuck behind the other's gate.
        Step::Hold { stream } | Step::Stall { stream, .. } => Some(Step::Stall { stream, milliseconds: 1 }),
        other => Some(other),
    }
}
