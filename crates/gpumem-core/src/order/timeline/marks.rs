//! Recording a timeline's events late, and recycling them.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use gpumem_sys::CUDA_ERROR_CAPTURED_EVENT;

use super::{Mark, Progress, Queue, Timeline};
use crate::context::{Current, cuda};
use crate::error::{Error, ErrorKind, Result};
use crate::order::event::Event;

/// One query frees this many events, so that recycling adds little to each operation.
const RECYCLE_BATCH: usize = 64;
/// A timeline with this many marks may be the one that fills up, so it makes its own events.
const LONG: usize = 3 * RECYCLE_BATCH;

impl Timeline {
    /// The last operation's number. On an adopted stream, its owner's work counts as one more operation.
    pub(super) fn count_all(&self, queue: &mut Queue) -> Result<u64> {
        if !self.is_adopted() {
            return Ok(self.last_number());
        }
        self.check_not_captured(&self.context.enter()?).map(|()| self.append_foreign_work_to(queue))
    }

    /// Like [`Self::count_all`], and the operation gets a mark, so that later work cannot delay its waiters.
    pub(in crate::order) fn mark_last(&self) -> Result<u64> {
        let current = self.context.enter()?;
        let mut queue = self.queue.lock();
        let number = self.count_all(&mut queue)?;
        self.mark_in(&mut queue, number, &current).map(|_| number)
    }

    /// On success, no operation so far needs the stream again.
    pub(crate) fn mark_last_if_open(&self) -> Result<()> {
        let mut queue = self.queue.lock();
        if self.is_enqueuing(&queue) {
            return Err(ErrorKind::NotReady.into());
        }
        if self.last_is_open(&queue) { self.mark_tail(&mut queue, &self.context.enter()?) } else { Ok(()) }
    }

    /// Finds the operation's mark, and records one if it has none.
    pub(super) fn mark_in(&self, queue: &mut Queue, number: u64, current: &Current) -> Result<Progress> {
        if self.has_passed(number) {
            return Ok(Progress::Finished);
        }
        if queue.marks.back().is_none_or(|last| last.number < number) {
            if self.is_enqueuing(queue) {
                queue.is_mark_wanted = true;
                return Ok(Progress::Enqueuing);
            }
            // Otherwise the order in which threads happen to ask could make a new event at any time in a long run.
            // A launch that marks its stream asks less often, in `unused_event`, since a query would add to each launch.
            if queue.spare_events.is_empty() && (2..RECYCLE_BATCH).contains(&queue.marks.len()) {
                let oldest = &queue.marks[0];
                if !self.has_passed(oldest.number) {
                    self.observe(oldest, current)?;
                }
            }
            self.mark_tail(queue, current)?;
            self.check_last_mark(queue, current)?;
        }
        Ok(Progress::Marked(queue.marks[queue.marks.partition_point(|mark| mark.number < number)].clone()))
    }

    /// On an exposed stream, only a loan that has ended in a capture or beside a blocked launch gets its mark late.
    /// A short capture can begin and end between the two checks of [`Self::mark_tail`]. Its event would never
    /// happen, so this discards it, and fails with `Locked`.
    fn check_last_mark(&self, queue: &mut Queue, current: &Current) -> Result<()> {
        let mark = queue.marks.back().filter(|_| self.is_exposed.load(Ordering::Relaxed));
        match mark.map_or(Ok(false), |mark| mark.event.has_happened(current)) {
            Err(error) => {
                queue.marks.pop_back();
                Err(if error.is_driver(CUDA_ERROR_CAPTURED_EVENT) { ErrorKind::Locked.into() } else { error })
            }
            Ok(_) => Ok(()),
        }
    }

    /// Asks the driver whether the mark has been reached, and remembers if so.
    pub(super) fn observe(&self, mark: &Mark, current: &Current) -> Result<bool> {
        let happened = mark.event.has_happened(current)?;
        if happened {
            self.completed.fetch_max(mark.number, Ordering::AcqRel);
        }
        Ok(happened)
    }

    /// Records a mark for the last operation, whose driver call has returned. Fails with `Locked` while the stream is
    /// being captured.
    pub(super) fn mark_tail(&self, queue: &mut Queue, current: &Current) -> Result<()> {
        let refuse_a_capture =
            || if self.is_captured(current)? { Err(Error::from(ErrorKind::Locked)) } else { Ok(()) };
        refuse_a_capture()?;
        let event = self.unused_event(queue, current)?;
        // SAFETY: the stream is alive while an operation is open, and nobody else holds the event.
        unsafe { cuda!(current, cuEventRecord(event.raw, self.raw)) }?;
        // A thread of ours can be here just as a capture begins. The event does the capture no harm, unless
        // somebody then asks about it.
        refuse_a_capture()?;
        queue.marks.push_back(Mark { number: self.last_number(), event });
        Ok(())
    }

    /// An event whose mark has been passed and has no waiter, or else a new one.
    fn unused_event(&self, queue: &mut Queue, current: &Current) -> Result<Arc<Event>> {
        let marks = queue.marks.len();
        if queue.spare_events.is_empty() && marks > RECYCLE_BATCH && marks.is_multiple_of(RECYCLE_BATCH) {
            self.observe(&queue.marks[RECYCLE_BATCH - 1], current)?;
        }
        while queue.marks.front().is_some_and(|mark| self.has_passed(mark.number)) {
            let event = queue.marks.pop_front().map(|mark| mark.event);
            // Clones are made only under the queue's lock, so a count of one stays one.
            queue.spare_events.extend(event.filter(|event| Arc::strong_count(event) == 1));
        }
        match queue.spare_events.pop() {
            Some(event) => Ok(event),
            None => Event::spare_or_new(&self.context, marks >= LONG).map(Arc::new),
        }
    }
}
