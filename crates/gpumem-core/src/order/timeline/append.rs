//! Adding an operation to a timeline, behind those of others.

use std::sync::atomic::Ordering;

use smallvec::SmallVec;

use super::{Mark, Point, Queue, Timeline};
use crate::context::{Current, cuda};
use crate::error::Result;
use crate::order::access::Footprint;
use crate::sync::{MutexGuard, rank};
use crate::wait::Deadline;

/// How many other streams a stream remembers having waited for. Forgetting only repeats a wait.
const REMEMBERED_WAITS: usize = 32;

impl Timeline {
    /// Enqueues a *repeat*: an operation that uses exactly what the last one did, while that one is still open.
    /// It takes the same number, and touches no tracker. `None` means that this is no repeat.
    ///
    /// That is safe because whoever has conflicted with the last operation since it was submitted has had to
    /// take its mark or see it finish, and then it is no longer open. So the trackers have no new conflict to
    /// report, and they already hold this number.
    #[inline]
    pub(in crate::order) fn repeat_last(
        &self,
        uses: &[impl AsRef<Footprint>],
        enqueue: &mut impl FnMut() -> Result<()>,
    ) -> Result<Option<u64>> {
        if self.last_digest.load(Ordering::Relaxed) != digest(uses) {
            return Ok(None);
        }
        let queue = self.queue.lock();
        if self.last_is_open(&queue)
            && queue.last.len() == uses.len()
            && queue.last.iter().zip(uses).all(|(last, next)| last == next.as_ref())
        {
            return enqueue().map(|()| Some(self.last_number()));
        }
        Ok(None)
    }

    /// Enqueues an operation that must follow `earlier`, and numbers it.
    #[inline]
    pub(in crate::order) fn append(
        &self,
        uses: &[impl AsRef<Footprint>],
        earlier: &[Point],
        current: &Current,
        enqueue: &mut dyn FnMut() -> Result<()>,
    ) -> Result<u64> {
        let mut queue = self.queue.lock();
        let mut waits = SmallVec::new();
        if !earlier.is_empty() {
            Queue::marks_to_follow(&mut queue, earlier, &mut waits)?;
        }
        // The mark goes before the waits, or it would stand for other streams' work too.
        if self.last_is_open(&queue) && !queue.last_is_covered_by(uses) {
            self.mark_tail(&mut queue, current)?;
        }
        for (timeline, mark) in &waits {
            // SAFETY: we own the stream, and the mark keeps its event as recorded.
            unsafe { cuda!(current, cuStreamWaitEvent(self.raw, mark.event.raw, 0)) }?;
            queue.remember_wait(*timeline, mark.number);
        }
        enqueue()?;
        queue.last.clear();
        queue.last.extend(uses.iter().map(|next| next.as_ref().clone()));
        self.last_digest.store(digest(uses), Ordering::Relaxed);
        let number = self.count_one(&mut queue);
        if self.is_adopted() {
            // The operation is queued, so it must reach the trackers. If this fails, its mark is only late.
            _ = self.mark_tail(&mut queue, current);
        }
        Ok(number)
    }

    /// Counts all that others have queued on the stream as one open operation, and gives its number. This makes
    /// no driver call, so it works while the stream is being captured.
    pub(in crate::order) fn append_foreign_work(&self) -> u64 {
        self.append_foreign_work_to(&mut self.queue.lock())
    }

    pub(super) fn append_foreign_work_to(&self, queue: &mut Queue) -> u64 {
        queue.last.clear();
        queue.last.push(Footprint::UNKNOWN);
        self.count_one(queue)
    }

    /// Taking the queue shows that its lock is held, so no atomic addition is needed.
    #[inline]
    fn count_one(&self, _locked: &mut Queue) -> u64 {
        let number = self.last_number() + 1;
        self.submitted.store(number, Ordering::Relaxed);
        number
    }
}

#[inline]
fn digest(uses: &[impl AsRef<Footprint>]) -> u64 {
    uses.iter().fold(0, |sum, next| sum.wrapping_add(next.as_ref().tracker))
}

impl Queue {
    #[inline]
    fn last_is_covered_by(&self, uses: &[impl AsRef<Footprint>]) -> bool {
        let covers = |next: &Footprint, last: &Footprint| {
            next.tracker == last.tracker && next.claim.covers(&last.claim)
        };
        self.last.iter().all(|last| uses.iter().any(|next| covers(next.as_ref(), last)))
    }

    /// Gets a mark for each of `earlier` that this stream has not waited for yet, with its timeline's id. The
    /// queue is unlocked while another timeline is asked, so that no thread holds two.
    fn marks_to_follow(
        queue: &mut MutexGuard<Self, { rank::TIMELINE }>,
        earlier: &[Point],
        marks: &mut SmallVec<[(u64, Mark); 8]>,
    ) -> Result<()> {
        for point in earlier {
            if !queue.has_waited_for(point) {
                let mark = MutexGuard::unlocked(queue, || {
                    point.timeline.check_can_be_awaited()?;
                    // After a copy between devices, the other timeline can be in another context.
                    point.timeline.mark_for(point.number, &point.timeline.context.enter()?, Deadline::Forever)
                })?;
                marks.extend(mark.map(|mark| (point.timeline.id, mark)));
            }
        }
        Ok(())
    }

    fn has_waited_for(&self, point: &Point) -> bool {
        self.waited_for.iter().any(|&(id, number)| id == point.timeline.id && number >= point.number)
    }

    fn remember_wait(&mut self, timeline: u64, number: u64) {
        self.waited_for.retain(|&(id, _)| id != timeline);
        self.waited_for.truncate(REMEMBERED_WAITS - 1);
        self.waited_for.push_front((timeline, number));
    }
}
