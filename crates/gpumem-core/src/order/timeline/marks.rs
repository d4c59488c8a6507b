//! Recording a timeline's events late, and recycling them.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use gpumem_sys::CU_EVENT_DISABLE_TIMING;

use super::{Mark, Queue, Timeline};
use crate::context::{Current, cuda};
use crate::error::Result;
use crate::order::event::Event;
use crate::wait::Deadline;

/// One query frees this many events, so that recycling adds little to each operation.
const RECYCLE_BATCH: usize = 64;

impl Timeline {
    /// The last operation's number. What others have added to an adopted stream counts as one more.
    pub(super) fn count_all(&self, queue: &mut Queue) -> Result<u64> {
        if self.is_adopted {
            self.check_not_captured(&self.context.enter()?)?;
            queue.last.clear();
            queue.submitted += 1;
        }
        Ok(queue.submitted)
    }

    /// The last operation's number. It gets an event, so that later work cannot delay it.
    pub(in crate::order) fn mark_last(&self) -> Result<u64> {
        let current = self.context.enter()?;
        let number = self.count_all(&mut self.queue.lock())?;
        self.mark_for(number, &current, Deadline::Forever).map(|_| number)
    }

    /// Makes sure that nothing submitted so far needs the stream again.
    pub(crate) fn close_last(&self) -> Result<()> {
        let mut queue = self.queue.lock();
        if self.last_is_open(&queue) { self.mark_tail(&mut queue, &self.context.enter()?) } else { Ok(()) }
    }

    /// An event that follows the operation, or `None` if that is known to be complete.
    pub(super) fn mark_for(
        &self,
        number: u64,
        current: &Current,
        deadline: Deadline,
    ) -> Result<Option<Mark>> {
        let mut queue = deadline.lock(&self.queue)?;
        if self.has_passed(number) {
            return Ok(None);
        }
        if queue.marks.back().is_none_or(|last| last.number < number) {
            self.mark_tail(&mut queue, current)?;
        }
        Ok(Some(queue.marks[queue.marks.partition_point(|mark| mark.number < number)].clone()))
    }

    pub(super) fn observe(&self, mark: &Mark, current: &Current) -> Result<bool> {
        let happened = mark.event.has_happened(current)?;
        if happened {
            self.completed.fetch_max(mark.number, Ordering::AcqRel);
        }
        Ok(happened)
    }

    pub(super) fn mark_tail(&self, queue: &mut Queue, current: &Current) -> Result<()> {
        let event = self.unused_event(queue, current)?;
        // SAFETY: we own both, and nobody else holds the event.
        unsafe { cuda!(current, cuEventRecord(event.raw, self.raw)) }?;
        queue.marks.push_back(Mark { number: queue.submitted, event });
        Ok(())
    }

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
            None => Event::new(&self.context, CU_EVENT_DISABLE_TIMING).map(Arc::new),
        }
    }
}
