//! Many threads run random programs on one device, beside a worker or a service that is called all the while.

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use gpumem::live::Requests;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::program::{self, Action, Step};
use super::watchdog::Watchdog;
use super::{Checked, containers, runner};
use crate::support::*;
use crate::workers;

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
    run_for_two_minutes(Neighbour::Service)
}

#[test]
#[ignore = "it is sized for a card at full speed"]
fn sixteen_threads_run_for_two_minutes_beside_a_worker() -> Checked {
    run_for_two_minutes(Neighbour::Worker)
}

fn run_for_two_minutes(neighbour: Neighbour) -> Checked {
    // Two rounds warm up, and ten are measured.
    let samples = run_rounds(neighbour, 16, 12, Duration::from_secs(12))?;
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
    check_caches_are_flat(&run_rounds(Neighbour::Service, 3, 3, Duration::ZERO)?)
}

#[test]
fn three_threads_run_a_few_programs_beside_a_worker() -> Checked {
    check_caches_are_flat(&run_rounds(Neighbour::Worker, 3, 3, Duration::ZERO)?)
}

/// With no other thread to get stuck behind, the programs hold their streams too.
#[test]
fn one_thread_runs_unchanged_programs_beside_a_worker() -> Checked {
    check_caches_are_flat(&run_rounds(Neighbour::Worker, 1, 64, Duration::ZERO)?)
}

#[derive(Clone, Copy, PartialEq)]
enum Neighbour {
    Service,
    Worker,
}

/// Sends a request, and gives its response.
type Call = Box<dyn FnMut(u32) -> Checked<u32>>;

impl Neighbour {
    /// Dropping the result stops it.
    fn start(self, gpu: &Device) -> Checked<Call> {
        if self == Self::Worker {
            let mut worker = workers::plain(gpu, "triple", workers::small())?;
            return Ok(Box::new(move |request| Ok(*worker.call_timeout(&request, PATIENCE)?)));
        }
        let module = gpu.load(include_str!("../cuda/decide.ptx"))?;
        // SAFETY: it has this signature, and each worker is one thread.
        let triple = unsafe { module.kernel::<(Requests<u32, u32>,)>("triple") }?;
        let mut service = Service::start(&triple, Shape::grid(2).block(1), PATIENCE, |requests| (requests,))?;
        Ok(Box::new(move |request| {
            let number = service.send(request)?;
            let (answered, response) = service.recv_timeout(PATIENCE)?.expect("one is in flight");
            prop_assert_eq!(answered, number);
            Ok(response)
        }))
    }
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

fn run_rounds(neighbour: Neighbour, threads: u64, rounds: u64, length: Duration) -> Checked<Vec<Sample>> {
    let rig = &Rig::new()?;
    let containers = &rig.gpu.load(containers::PTX)?;
    let call = neighbour.start(&rig.gpu)?;
    Watchdog::watch(Instant::now() + PATIENCE, |watchdog| {
        Load { rig, containers, neighbour, threads, watchdog }.run_rounds(call, rounds, length)
    })
}

#[derive(Clone, Copy)]
struct Load<'a> {
    rig: &'a Rig,
    containers: &'a Module,
    neighbour: Neighbour,
    threads: u64,
    watchdog: &'a Watchdog,
}

impl Load<'_> {
    /// One neighbour lasts through all rounds. No program runs between two, so what is in use is then exact.
    fn run_rounds(self, call: Call, rounds: u64, length: Duration) -> Checked<Vec<Sample>> {
        let Self { rig, threads, watchdog, .. } = self;
        let (before, mut samples) = (Sample::take(&rig.gpu)?, Vec::new());
        println!("Bytes are of {KINDS:?}");
        rig.gpu.set_cache_budget(MemoryKind::Mapped, MAPPED_BUDGET);
        let outcome = thread::scope(|scope| {
            // Owned here, so that a failure stops it and frees any thread that is stuck behind it.
            let mut call = call;
            let (report, reports) = mpsc::channel();
            // The threads last too. New ones would each fill another of glibc's arenas, which counts as resident.
            let start = |_| {
                let ((order, orders), report) = (mpsc::channel(), report.clone());
                scope.spawn(move || {
                    orders.iter().for_each(|(seed, end)| _ = report.send(self.run_until(seed, end)))
                });
                order
            };
            let workers: Vec<_> = (0..threads).map(start).collect();
            for round in 0..rounds {
                let (end, mut calls, mut counts) = (Instant::now() + length, 0_u32, Vec::new());
                watchdog.allow_until(end + PATIENCE);
                watchdog.begin(format!("the calls of round {round}"));
                (round * threads..).zip(&workers).try_for_each(|(seed, worker)| worker.send((seed, end)))?;
                while counts.len() < workers.len() {
                    let request = fastrand::u32(..);
                    let response =
                        call(request).inspect_err(|error| watchdog.begin(format!("failing: {error}")))?;
                    prop_assert_eq!(response, request.wrapping_mul(3));
                    calls += 1;
                    counts.extend(reports.try_recv().ok().transpose()?);
                }
                watchdog.begin(format!("measuring round {round}"));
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
            Ok(samples)
        });
        rig.gpu.set_cache_budget(MemoryKind::Mapped, 1024 * MIB);
        watchdog.allow_until(Instant::now() + PATIENCE);
        watchdog.begin("the last trim");
        // This waits for the neighbour to end, and reports a fault.
        outcome.and_then(|samples| Ok(rig.gpu.trim().map(|()| samples)?))
    }

    /// Runs at least one program, and says how many.
    fn run_until(self, seed: u64, end: Instant) -> Checked<usize> {
        let Self { rig, containers, watchdog, .. } = self;
        let mut source = TestRunner::new(Config { rng_seed: RngSeed::Fixed(seed), ..Config::default() });
        let (programs, mut count) = (program::steps(), 0);
        while count == 0 || Instant::now() < end {
            let steps = programs.new_tree(&mut source).map_err(TestCaseError::fail)?.current();
            let steps: Vec<_> = steps.into_iter().filter_map(|step| self.adapt(step)).collect();
            runner::run_on(rig, containers, &steps, |step| {
                watchdog.begin(format!("seed {seed}, program {count}: {step:?}"))
            })
            .map_err(|error| TestCaseError::fail(format!("seed {seed}, program {count}: {error}")))
            .inspect_err(|error| eprintln!("{error}"))?;
            count += 1;
        }
        watchdog.begin("waiting for the next round");
        Ok(count)
    }

    /// What becomes of a step beside a service, or beside other programs. A worker makes no difference.
    fn adapt(self, step: Step) -> Option<Step> {
        match step {
            Step::Here(ref action) | Step::OnAnotherThread(ref action)
                if self.neighbour == Neighbour::Service =>
            {
                // Recording waits for every kernel, so it would be `Busy`, and there is nothing to replay.
                // A forgotten view leaves a block that cannot be reused, and is not freed while the service runs.
                let is_left_out = matches!(
                    action,
                    Action::Record { .. }
                        | Action::Replay { .. }
                        | Action::ForgetView { .. }
                        | Action::ForgetTileView { .. }
                );
                (!is_left_out).then_some(step)
            }
            // Streams share the card's queues, so two threads could each be stuck behind the other's gate.
            Step::Hold { stream } | Step::Stall { stream, .. } if self.threads > 1 => {
                Some(Step::Stall { stream, milliseconds: 1 })
            }
            other => Some(other),
        }
    }
}
