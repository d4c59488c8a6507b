//! One driver call in progress: the checks and the waits that many entry points share.

use std::thread;
use std::time::{Duration, Instant};

use gpumem_sys::*;
use parking_lot::{Mutex, MutexGuard};

use crate::finding::FindingKind;
use crate::model::{Handle, Machine, Shared, Tick, Work};

/// A launch waits while its stream holds this many.
const QUEUE_DEPTH: usize = 1021;
/// Polls that are further apart than this are not one wait.
const POLL_GAP: Duration = Duration::from_millis(250);

pub(super) type Outcome<T = ()> = Result<T, CUresult>;

/// When the current run of fruitless polls began, and when its last one was.
pub(super) type Polling = Option<(Instant, Instant)>;

pub(super) struct Call<'a> {
    pub(super) shared: &'a Shared,
    pub(super) polling: &'a Mutex<Polling>,
    pub(super) machine: MutexGuard<'a, Machine>,
    pub(super) name: &'static str,
}

impl Call<'_> {
    pub(super) fn refuse<T>(&mut self, result: CUresult, kind: FindingKind, why: &str) -> Outcome<T> {
        self.machine.report(kind, format!("{} {why}", self.name));
        Err(result)
    }

    pub(super) fn misuse<T>(&mut self, why: &str) -> Outcome<T> {
        self.refuse(CUDA_ERROR_INVALID_VALUE, FindingKind::Misuse, why)
    }

    pub(super) fn context_stack(&mut self) -> &mut Vec<usize> {
        self.machine.contexts.entry(thread::current().id()).or_default()
    }

    /// Keeps nothing for a thread that is as it began, since it may never call again.
    pub(super) fn forget_idle_thread(&mut self) {
        let (thread, machine) = (thread::current().id(), &mut *self.machine);
        if machine.contexts.get(&thread).is_some_and(Vec::is_empty) {
            machine.contexts.remove(&thread);
        }
        if machine.capture_modes.get(&thread) == Some(&gpumem_sys::CU_STREAM_CAPTURE_MODE_GLOBAL) {
            machine.capture_modes.remove(&thread);
        }
    }

    /// The device whose context is current, if it is still alive.
    pub(super) fn current(&mut self) -> Outcome<usize> {
        match self.context_stack().last().copied() {
            Some(device) if self.machine.devices[device].retained > 0 => {
                self.machine.check_alive(device).map(|()| device)
            }
            Some(_) => self.refuse(
                CUDA_ERROR_CONTEXT_IS_DESTROYED,
                FindingKind::Misuse,
                "was called in a released context",
            ),
            None => self.refuse(
                CUDA_ERROR_INVALID_CONTEXT,
                FindingKind::Misuse,
                "was called with no context current",
            ),
        }
    }

    /// Checks that an object is alive and belongs to the current context, whose device it gives.
    pub(super) fn own(&mut self, what: &str, owner: Option<usize>) -> Outcome<usize> {
        let device = self.current()?;
        match owner {
            Some(owner) if owner == device => Ok(device),
            Some(owner) => {
                let why =
                    format!("was given {what} of device {owner} while device {device}'s context is current");
                self.refuse(CUDA_ERROR_INVALID_CONTEXT, FindingKind::Misuse, &why)
            }
            None => self.refuse(
                CUDA_ERROR_INVALID_HANDLE,
                FindingKind::Misuse,
                &format!("was given {what} that is not alive"),
            ),
        }
    }

    pub(super) fn own_stream(&mut self, stream: Handle) -> Outcome<usize> {
        let owner = self
            .machine
            .streams
            .get(&stream)
            .filter(|stream| !stream.is_destroyed)
            .map(|stream| stream.device);
        self.own("a stream", owner)
    }

    /// Adds to a stream, first waiting wherever the real driver would.
    pub(super) fn enqueue(&mut self, stream: Handle, name: &str, work: Work) -> Outcome<Tick> {
        let device = self.own_stream(stream)?;
        if work.is_launch() {
            if self.machine.captures.contains_key(&stream) {
                return Err(CUDA_ERROR_NOT_SUPPORTED);
            }
            let has_room = |machine: &Machine| {
                machine.streams.get(&stream).is_none_or(|stream| stream.launches < QUEUE_DEPTH)
            };
            let is_blocked = u64::from(!has_room(&self.machine));
            self.machine.devices[device].launches_blocked += is_blocked;
            let outcome =
                self.wait_until(device, |machine| machine.devices[device].stoppers == 0 && has_room(machine));
            self.machine.devices[device].launches_unblocked += is_blocked;
            outcome?;
            self.own_stream(stream)?;
        }
        self.shared.notify();
        let blocks = self.machine.launches_block && matches!(work, Work::Kernel(_) | Work::Graph(_));
        let tick = self.machine.enqueue(stream, name, work);
        if blocks {
            self.wait_until(device, |machine| machine.executed.includes(tick))?;
        }
        Ok(tick)
    }

    pub(super) fn wait_until(&mut self, device: usize, is_done: impl Fn(&Machine) -> bool) -> Outcome {
        self.shared.wait_until(&mut self.machine, (self.name, device), is_done)
    }

    /// Waits for the launches that a full stream is blocking now, as making or destroying an event does on a card.
    pub(super) fn wait_for_blocked_launches(&mut self, device: usize) -> Outcome {
        let blocked = self.machine.devices[device].launches_blocked;
        if self.machine.devices[device].launches_unblocked == blocked {
            return Ok(());
        }
        self.wait_until(device, |machine| machine.devices[device].launches_unblocked >= blocked)
    }

    /// Waits for all work on a device, and meanwhile lets no thread launch more.
    pub(super) fn stop_device(&mut self, device: usize) -> Outcome {
        self.machine.devices[device].stoppers += 1;
        let outcome = self.wait_until(device, |machine| machine.unfinished(device).next().is_none());
        self.machine.devices[device].stoppers -= 1;
        self.shared.notify();
        outcome
    }

    /// Whether an operation has run. A host that polls without end is watched like one that blocks.
    pub(super) fn poll(&mut self, device: usize, tick: Tick) -> Outcome {
        if self.machine.executed.includes(tick) {
            return Ok(());
        }
        let (mut polling, now) = (self.polling.lock(), Instant::now());
        let since = polling.filter(|&(_, last)| now - last < POLL_GAP).map_or(now, |(since, _)| since);
        *polling = Some((since, now));
        drop(polling);
        self.machine.watch_for_deadlock(self.name, device, since);
        self.machine.check_alive(device)?;
        // A spinning host would otherwise keep the engine from the machine.
        self.shared.nap(&mut self.machine);
        Err(CUDA_ERROR_NOT_READY)
    }
}

/// An object that [`Call::own`] has found, and that no wait has since let anybody remove.
pub(super) fn checked<T>(object: Option<&mut T>) -> &mut T {
    object.expect("the handle has been checked")
}
