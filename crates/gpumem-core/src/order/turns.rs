//! Getting between two turns of a worker.
//!
//! A worker's turns are ordinary operations on a timeline of its own, so whatever conflicts with one follows it, and
//! the next turn follows that. Three things are added to make this quick and fair:
//!
//! - Whoever must follow a turn *dismisses* those that are queued, which then end at once and not in 10 ms each.
//! - The host also *pauses* the worker while it waits to lock a range. Otherwise there would always be a next turn.
//! - Before a driver call that waits for every kernel, warm workers are asked to *stand aside*.

use std::sync::{Arc, Weak};
use std::time::Duration;

use super::points::Points;
use super::timeline::{Point, Timeline};
use super::timelines::Timelines;
use crate::error::{ErrorKind, Result};
use crate::wait::Deadline;

/// How long even a poll waits for dismissed turns to end. Without that it could never succeed beside a busy worker.
const POLL_GRACE: Duration = Duration::from_millis(1);
/// How long a call waits for the workers that have stood aside for it to launch again.
const RETURN_GRACE: Duration = Duration::from_millis(1);

/// What queues a worker's turns. No method blocks, or takes a lock.
pub(crate) trait TakesTurns: Send + Sync {
    /// Ends the turns that have been submitted, and keeps them from answering later requests.
    fn dismiss(&self);
    /// Submits no new turn until [`Self::resume`] has been called as often.
    fn pause(&self);
    fn resume(&self);
    /// If it is warm, which this says, it submits no new turn until [`Self::come_back`], and soon dismisses the queued ones.
    fn stand_aside(&self) -> bool;
    fn come_back(&self);
    /// Whether it has yet to submit a turn after standing aside.
    fn is_aside(&self) -> bool;
    /// Whether no request is waiting for the turn that this thread is submitting.
    fn is_optional(&self) -> bool;
}

/// Keeps some workers paused until it is dropped.
#[derive(Default)]
pub(super) struct Pause(Vec<Arc<dyn TakesTurns>>);

impl Timeline {
    /// Dedicates a new timeline to a worker's turns.
    pub(crate) fn reserve_for_worker(&self, worker: Weak<dyn TakesTurns>) {
        self.worker.get_or_init(|| worker);
    }

    /// Fails with `Locked` if the operation is an optional turn, and would follow unfinished work that is no turn. There
    /// it would hold up the uses of all the worker's arrays.
    pub(super) fn check_may_follow(&self, earlier: &[Point]) -> Result<()> {
        if !self.worker.get().and_then(Weak::upgrade).is_some_and(|worker| worker.is_optional()) {
            return Ok(());
        }
        let work = Points::from_iter(earlier.iter().filter(|point| !point.is_turn()).cloned());
        if work.have_ended()? { Ok(()) } else { Err(ErrorKind::Locked.into()) }
    }

    pub(super) fn dismiss_turns(&self) {
        if let Some(worker) = self.worker.get().and_then(Weak::upgrade) {
            worker.dismiss();
        }
    }
}

impl Timelines {
    /// Makes a driver call that always waits for every kernel, and that holds up all launches meanwhile. Left alone, warm
    /// workers would make that last for two turns, and a cold one could not start for as long.
    pub(crate) fn with_workers_aside<T>(&self, call: impl FnOnce() -> T) -> T {
        let mut workers =
            Vec::from_iter(self.all().iter().filter_map(|timeline| timeline.worker.get()?.upgrade()));
        workers.retain(|worker| worker.stand_aside());
        let outcome = call();
        workers.iter().for_each(|worker| worker.come_back());
        // The driver's lock is not fair, so our next calls could keep their threads out.
        _ = Deadline::at_most(RETURN_GRACE).try_wait(|_| Ok(!workers.iter().any(|worker| worker.is_aside())));
        outcome
    }
}

impl Point {
    pub(crate) fn is_turn(&self) -> bool {
        self.timeline.worker.get().is_some()
    }
}

impl Points {
    /// Prepares one round of a wait that goes on until nothing conflicts. Other operations come first, while the workers
    /// go on serving, so this leaves only those. If there are none, it pauses the workers and dismisses their turns.
    /// Those of earlier rounds stay paused, since workers that write one array hide each other in its tracker.
    pub(super) fn put_turns_last(&mut self, pause: &mut Pause) {
        if !self.0.iter().all(Point::is_turn) {
            *pause = Pause::default();
            return self.retain(|point| !point.is_turn());
        }
        for worker in self.0.iter().filter_map(|point| point.timeline.worker.get()?.upgrade()) {
            worker.pause();
            worker.dismiss();
            pause.0.push(worker);
        }
    }

    /// Like [`Self::wait`], for what [`Self::put_turns_last`] has left.
    pub(super) fn wait_during(&self, pause: &Pause, deadline: Deadline) -> Result<()> {
        if pause.0.is_empty() || !matches!(deadline, Deadline::Poll) {
            return self.wait(deadline);
        }
        self.wait(Deadline::at_most(POLL_GRACE)).map_err(|error| match error.kind() {
            ErrorKind::TimedOut => ErrorKind::NotReady.into(),
            _ => error,
        })
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        self.0.iter().for_each(|worker| worker.resume());
    }
}
