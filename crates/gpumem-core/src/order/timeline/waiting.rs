//! How the host learns that a timeline's operations have finished.

use std::sync::atomic::Ordering;
use std::time::Instant;

use gpumem_sys::EntryPoint;

use super::{Queue, Timeline};
use crate::context::{Current, cuda};
use crate::error::{ErrorKind, Result};
use crate::order::event::confirmed;
use crate::resident::Occupant;
use crate::wait::Deadline;

impl Timeline {
    /// Fails with `Busy` while waiting for this timeline could mean waiting for ourselves.
    pub(crate) fn check_can_be_awaited(&self) -> Result<()> {
        let Some(kernel) = self.waiter.get().filter(|_| !self.is_released.load(Ordering::Acquire)) else {
            return Ok(());
        };
        if self.is_idle()? { Ok(()) } else { Err(ErrorKind::Busy { kernel: kernel.clone() }.into()) }
    }

    /// Waits for every operation submitted so far.
    pub(crate) fn wait_for_all(&self, deadline: Deadline) -> Result<()> {
        self.context.check_usable()?;
        if self.is_adopted && !matches!(deadline, Deadline::Forever) {
            // Each of these may be repeated, and an event for each would pile up.
            let current = self.context.enter()?;
            self.check_not_captured(&current)?;
            // SAFETY: the stream is alive while it is asked about.
            let query = || unsafe { current.table().cuStreamQuery(self.raw) };
            return deadline.wait(|| confirmed(&current, (EntryPoint::cuStreamQuery, query()), || Ok(())));
        }
        let last = self.count_all(&mut *deadline.lock(&self.queue)?)?;
        self.wait_for(last, deadline)
    }

    /// Whether every operation submitted so far has finished.
    pub(crate) fn is_idle(&self) -> Result<bool> {
        is_ready(self.wait_for_all(Deadline::Poll))
    }

    /// One poll of a wait that began at `since`, and that fails like a blocking one on a crowded card.
    pub(in crate::order) fn has_finished(&self, number: u64, since: Instant) -> Result<bool> {
        let has_finished = is_ready(self.wait_for(number, Deadline::Poll))?;
        if !has_finished && self.waiter.get().is_none() {
            self.context.occupants.check_progress(since)?;
        }
        Ok(has_finished)
    }

    pub(crate) fn wait_for(&self, number: u64, deadline: Deadline) -> Result<()> {
        self.context.check_usable()?;
        if self.has_passed(number) {
            return Ok(());
        }
        let current = self.context.enter()?;
        if !matches!(deadline, Deadline::Forever) {
            self.observe_tail(number, &current, deadline)?;
        }
        let Some(mark) = self.mark_for(number, &current, deadline)? else { return Ok(()) };
        let is_done = || self.observe(&mark, &current);
        if !matches!(deadline, Deadline::Poll) {
            tracing::trace!(stream = ?self.raw.0, operation = number, "waiting for the GPU");
        }
        if !matches!(deadline, Deadline::Forever) || self.waiter.get().is_some() {
            return deadline.wait(is_done);
        }
        let since = Instant::now();
        deadline.wait(|| Ok(is_done()? || self.context.occupants.check_progress(since).map(|()| false)?))
    }

    /// Asks the stream itself about an operation that has no event yet. A new event takes a moment
    /// to happen even on an idle stream, so a first poll would find finished work busy.
    fn observe_tail(&self, number: u64, current: &Current, deadline: Deadline) -> Result<()> {
        let queue = deadline.lock(&self.queue)?;
        if queue.marks.back().is_none_or(|mark| mark.number < number) && self.last_is_open(&queue) {
            self.observe_stream(&queue, current)?;
        }
        Ok(())
    }

    /// Whether our own stream is idle, by asking it.
    pub(super) fn observe_stream(&self, queue: &Queue, current: &Current) -> Result<bool> {
        // SAFETY: we own the stream.
        let is_idle = unsafe {
            confirmed(current, (EntryPoint::cuStreamQuery, current.table().cuStreamQuery(self.raw)), || {
                cuda!(current, cuStreamSynchronize(self.raw))
            })
        }?;
        self.completed.fetch_max(if is_idle { queue.submitted } else { 0 }, Ordering::AcqRel);
        Ok(is_idle)
    }
}

impl Occupant for Timeline {
    fn check_has_left(&self) -> Result<()> {
        self.check_can_be_awaited()
    }

    fn name(&self) -> &str {
        self.waiter.get().map_or("", String::as_str)
    }
}

fn is_ready(poll: Result<()>) -> Result<bool> {
    match poll {
        Err(error) if matches!(error.kind(), ErrorKind::NotReady) => Ok(false),
        outcome => outcome.map(|()| true),
    }
}
