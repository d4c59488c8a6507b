//! How the host learns that a timeline's operations have finished.
//!
//! It polls with `cuEventQuery`, and never blocks in the driver, so that it can keep a deadline and can notice a
//! card that resident kernels have filled.

use std::sync::atomic::Ordering;
use std::time::Instant;

use gpumem_sys::EntryPoint::cuStreamQuery;

use super::{Progress, Queue, Timeline};
use crate::context::{Current, cuda};
use crate::error::{ErrorKind, Result};
use crate::order::event::confirmed;
use crate::sync::outside_locks;
use crate::wait::Deadline;

impl Timeline {
    /// Fails with `Busy` while its operation is a resident kernel, which may be waiting for the caller.
    pub(crate) fn check_can_be_awaited(&self) -> Result<()> {
        let Some(kernel) = self.resident_kernel.get().filter(|_| !self.is_cancelled.load(Ordering::Acquire))
        else {
            return Ok(());
        };
        if self.is_idle()? { Ok(()) } else { Err(ErrorKind::Busy { kernel: kernel.clone() }.into()) }
    }

    /// Waits for every operation submitted so far, and on an adopted stream for its owner's work too.
    pub(crate) fn wait_for_all(&self, deadline: Deadline) -> Result<()> {
        self.context.check_usable()?;
        if self.is_adopted() && !matches!(deadline, Deadline::Forever) {
            // The caller may ask again and again, and an event for each time would pile up.
            let current = self.context.enter()?;
            self.check_not_captured(&current)?;
            // SAFETY: the stream is alive while its handle can be asked about it.
            let query = || unsafe { current.table_for(cuStreamQuery).cuStreamQuery(self.raw) };
            return deadline.wait(|| confirmed(&current, (cuStreamQuery, query()), || Ok(())));
        }
        let last = self.count_all(&mut *deadline.lock(&self.queue)?)?;
        self.wait_for(last, deadline)
    }

    /// Whether every operation submitted so far has finished.
    pub(crate) fn is_idle(&self) -> Result<bool> {
        match self.wait_for_all(Deadline::Poll) {
            Err(error) if matches!(error.kind(), ErrorKind::NotReady) => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    /// Like [`Self::is_idle`], with no event, for a stream of ours that nobody else has the handle of.
    pub(crate) fn has_drained(&self) -> Result<bool> {
        let (current, queue) = (self.context.enter()?, self.queue.lock());
        self.observe_stream(&queue, &current).map(|()| self.has_passed(self.last_number()))
    }

    /// Waits for one operation, even if it is a resident kernel.
    pub(crate) fn wait_for(&self, number: u64, deadline: Deadline) -> Result<()> {
        self.context.check_usable()?;
        if self.has_passed(number) {
            return Ok(());
        }
        let (current, is_forever) = (self.context.enter()?, matches!(deadline, Deadline::Forever));
        let ask = || {
            let mut queue = deadline.lock(&self.queue)?;
            if !is_forever && self.is_open(&queue, number) && !self.is_captured(&current)? {
                self.observe_stream(&queue, &current)?;
            }
            self.mark_in(&mut queue, number, &current)
        };
        let mut progress = ask()?;
        if matches!(progress, Progress::Finished) {
            return Ok(());
        }
        self.dismiss_turns();
        let mut is_done = || {
            if matches!(progress, Progress::Enqueuing) {
                progress = ask()?;
            }
            self.is_reached(&mut progress, &current)
        };
        if !matches!(deadline, Deadline::Poll) {
            let stream = self.raw.0;
            outside_locks(move || tracing::trace!(?stream, operation = number, "waiting for the GPU"));
        }
        if !is_forever || self.has_resident_kernel() {
            return deadline.wait(is_done);
        }
        let since = Instant::now();
        deadline.wait(|| Ok(is_done()? || self.siblings.check_progress(since).map(|()| false)?))
    }

    /// One poll of a wait that began at `since`. Like a blocking wait, it fails on a card that resident kernels fill.
    pub(in crate::order) fn has_finished(&self, number: u64, since: Instant) -> Result<bool> {
        let has_finished = self.poll(number)?;
        if !has_finished && !self.has_resident_kernel() {
            self.siblings.check_progress(since)?;
        }
        Ok(has_finished)
    }

    /// Whether the operation has finished, for a caller that will ask again: a future, or the retirement queue.
    /// It waits for no lock, and so may say no of an operation that has.
    pub(in crate::order) fn poll(&self, number: u64) -> Result<bool> {
        self.context.check_usable()?;
        if self.has_passed(number) {
            return Ok(true);
        }
        let current = self.context.enter()?;
        let Some(mut queue) = self.queue.try_lock() else { return Ok(false) };
        // On a thread of ours this can run just as a capture of an exposed stream begins.
        if self.is_open(&queue, number) && !self.is_exposed.load(Ordering::Relaxed) {
            self.observe_stream(&queue, &current)?;
        }
        let mut progress = self.mark_in(&mut queue, number, &current)?;
        drop(queue);
        self.is_reached(&mut progress, &current)
    }

    fn is_reached(&self, progress: &mut Progress, current: &Current) -> Result<bool> {
        if let Progress::Marked(mark) = progress
            && mark.event.has_happened(current)?
        {
            // The mark goes first. Whoever found it passed and still held could not recycle its event.
            let number = mark.number;
            *progress = Progress::Finished;
            self.completed.fetch_max(number, Ordering::AcqRel);
        }
        Ok(matches!(progress, Progress::Finished))
    }

    /// Asks the stream itself whether it is idle, and remembers if so. A new event takes a moment to be reached
    /// even on an idle stream, so a first poll of that would find finished work busy.
    fn observe_stream(&self, queue: &Queue, current: &Current) -> Result<()> {
        if self.is_enqueuing(queue) {
            // The stream can be idle only because the last operation has not reached it yet.
            return Ok(());
        }
        // SAFETY: the stream is alive while an operation is open.
        let is_idle = unsafe {
            let result = current.table_for(cuStreamQuery).cuStreamQuery(self.raw);
            confirmed(current, (cuStreamQuery, result), || cuda!(current, cuStreamSynchronize(self.raw)))
        }?;
        self.completed.fetch_max(if is_idle { self.last_number() } else { 0 }, Ordering::AcqRel);
        Ok(())
    }
}
