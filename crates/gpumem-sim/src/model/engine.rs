//! The thread that plays the card, and how the host waits for it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use gpumem_sys::*;
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::kernel::Step;
use super::machine::Machine;
use crate::finding::FindingKind;
use crate::profile::Profile;

/// How long the engine rests while every kernel only waits, and the host after a fruitless poll.
const NAP: Duration = Duration::from_micros(100);
/// How long after the last progress the engine still expects the host to answer at once.
const ALERT: Duration = Duration::from_micros(500);
/// In a round of many streams, the host's calls get the machine after this many steps.
const MOST_STEPS_AT_ONCE: usize = 4;

pub(crate) struct Shared {
    pub(crate) machine: Mutex<Machine>,
    /// Wakes the engine, and the calls that wait.
    changed: Condvar,
}

impl Shared {
    pub(crate) fn switch_on(profile: Profile) -> Arc<Self> {
        let shared = Arc::new(Self { machine: Mutex::new(Machine::new(profile)), changed: Condvar::new() });
        let engine = shared.clone();
        std::thread::spawn(move || engine.run());
        shared
    }

    /// Abandons all work.
    pub(crate) fn switch_off(&self) {
        self.machine.lock().is_switched_off = true;
        self.notify();
    }

    /// Lets go of the machine, and shows what its kernels have printed.
    pub(crate) fn flush(mut machine: MutexGuard<Machine>) {
        let printed = std::mem::take(&mut machine.printed);
        drop(machine);
        if !printed.is_empty() {
            print!("{printed}");
        }
    }

    pub(crate) fn notify(&self) {
        self.changed.notify_all();
    }

    /// Each round gives every runnable stream one step, in a random order.
    fn run(&self) {
        let mut machine = self.machine.lock();
        while !machine.is_switched_off {
            let mut round = machine.runnable();
            if round.is_empty() {
                self.changed.wait(&mut machine);
                continue;
            }
            machine.rng.shuffle(&mut round);
            let mut all_waited = true;
            for (place, stream) in (1_usize..).zip(round) {
                // Nothing that the host does keeps a runnable stream from running.
                if place.is_multiple_of(MOST_STEPS_AT_ONCE) {
                    MutexGuard::bump(&mut machine);
                }
                // A fault earlier in the round empties queues.
                let Some(device) = machine
                    .streams
                    .get(&stream)
                    .filter(|stream| !stream.queue.is_empty())
                    .map(|stream| stream.device)
                else {
                    continue;
                };
                let step = catch_unwind(AssertUnwindSafe(|| machine.step(stream))).unwrap_or_else(|_| {
                    machine.kill(
                        device,
                        CUDA_ERROR_LAUNCH_FAILED,
                        None,
                        "the simulator itself panicked".into(),
                    );
                    Step::Ended
                });
                all_waited &= step == Step::Waited;
                if matches!(step, Step::Ended | Step::Progressed) {
                    machine.last_progress = Instant::now();
                }
                if step == Step::Ended {
                    self.notify();
                }
            }
            if all_waited && machine.last_progress.elapsed() > ALERT {
                self.nap(&mut machine);
                continue;
            }
            MutexGuard::bump(&mut machine);
            if all_waited {
                // The host may be waiting for this very core.
                MutexGuard::unlocked(&mut machine, std::thread::yield_now);
            }
        }
    }

    /// Lets go of the machine until something changes, or for a moment.
    pub(crate) fn nap(&self, machine: &mut MutexGuard<Machine>) {
        self.changed.wait_for(machine, NAP);
    }

    /// Waits until `is_done`, or until the device dies, which it does of a deadlock too.
    pub(crate) fn wait_until(
        &self,
        machine: &mut MutexGuard<Machine>,
        (waiter, device): (&str, usize),
        is_done: impl Fn(&Machine) -> bool,
    ) -> Result<(), CUresult> {
        let since = Instant::now();
        loop {
            machine.check_alive(device)?;
            if is_done(machine) {
                return Ok(());
            }
            if let Some(time_left) = machine.watch_for_deadlock(waiter, device, since) {
                self.changed.wait_for(machine, time_left);
            } else {
                self.notify();
            }
        }
    }
}

impl Machine {
    pub(crate) fn check_alive(&self, device: usize) -> Result<(), CUresult> {
        self.devices[device].fault.as_ref().map_or(Ok(()), |(result, _)| Err(*result))
    }

    /// How much longer a wait that began at `since` may see no progress. If not at all, kills the device.
    pub(crate) fn watch_for_deadlock(
        &mut self,
        waiter: &str,
        device: usize,
        since: Instant,
    ) -> Option<Duration> {
        let limit = self.profile.deadlock_after;
        let time_left = limit.checked_sub(since.max(self.last_progress).elapsed());
        if time_left.is_none() {
            let stuck = self.unfinished(device).collect::<Vec<_>>().join(", ");
            let message = format!("deadlock: {waiter} has waited {limit:?} with no progress by {stuck}");
            self.kill(device, CUDA_ERROR_LAUNCH_TIMEOUT, Some(FindingKind::Deadlock), message);
        }
        time_left
    }
}
