//! Adding an operation to a timeline, behind those of others.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use smallvec::SmallVec;

use super::{Enqueuing, Mark, Point, Progress, Queue, Timeline};
use crate::context::{Current, cuda};
use crate::error::Result;
use crate::order::access::{Footprint, covers_all};
use crate::resident::Need;
use crate::sync::{MutexGuard, rank};

/// How many other streams a stream remembers having waited for. Forgetting only repeats a wait.
const REMEMBERED_WAITS: usize = 32;

/// A timeline that an operation has to reserve before it can try again.
pub(in crate::order) struct Blocker(pub(in crate::order) Arc<Timeline>);

impl Timeline {
    /// Begins a *repeat*: an operation that uses exactly what the last one did, while that one is still open.
    /// It takes the same number, and touches no tracker. `None` means that this is no repeat.
    ///
    /// That is safe because whoever has conflicted with the last operation since it was submitted has had to
    /// take its mark or see it finish, and then it is no longer open. So the trackers have no new conflict to
    /// report, and they already hold this number.
    #[inline]
    pub(in crate::order) fn repeat_last<'a>(
        &'a self,
        uses: &[impl AsRef<Footprint>],
        current: &'a Current,
    ) -> Option<Enqueuing<'a>> {
        if self.last_digest.load(Ordering::Relaxed) != digest(uses) {
            return None;
        }
        let mut queue = self.queue.lock();
        let is_repeat = self.is_free(&queue)
            && self.last_is_open(&queue)
            && !queue.is_mark_wanted
            && queue.last.len() == uses.len()
            && queue.last.iter().zip(uses).all(|(last, next)| last == next.as_ref());
        is_repeat.then(|| self.start_enqueuing(&mut queue, current))
    }

    /// Makes the stream wait for `earlier`, and numbers an operation whose driver call the caller then makes.
    /// `has_reservation` says that the caller has reserved this timeline. With a [`Blocker`], nothing has been queued.
    #[inline]
    pub(in crate::order) fn append<'a>(
        self: &'a Arc<Self>,
        uses: &[impl AsRef<Footprint>],
        earlier: &[Point],
        has_reservation: bool,
        current: &'a Current,
    ) -> Result<Result<Enqueuing<'a>, Blocker>> {
        if !earlier.is_empty() {
            self.check_may_follow(earlier)?;
        }
        let mut queue = self.queue.lock();
        let mut waits = SmallVec::new();
        if !earlier.is_empty()
            && let Some(blocker) = Queue::marks_to_follow(&mut queue, earlier, &mut waits)?
        {
            return Ok(Err(blocker));
        }
        if !has_reservation && !self.is_free(&queue) {
            return Ok(Err(Blocker(self.clone())));
        }
        // The mark goes before the waits, or it would stand for other streams' work too.
        if self.last_is_open(&queue) && (queue.is_mark_wanted || !covers_all(uses, &queue.last)) {
            self.mark_tail(&mut queue, current)?;
        }
        for (timeline, mark) in &waits {
            // SAFETY: we own the stream, and the mark keeps its event as recorded.
            unsafe { cuda!(current, cuStreamWaitEvent(self.raw, mark.event.raw, 0)) }?;
            queue.remember_wait(*timeline, mark.number);
        }
        queue.is_mark_wanted = false;
        queue.last.clear();
        queue.last.extend(uses.iter().map(|next| next.as_ref().clone()));
        self.last_digest.store(digest(uses), Ordering::Relaxed);
        self.count_one(&mut queue);
        Ok(Ok(self.start_enqueuing(&mut queue, current)))
    }

    /// Counts all that others have queued on the stream as one open operation, and gives its number. This makes
    /// no driver call, so it works while the stream is being captured.
    pub(in crate::order) fn append_foreign_work(&self) -> u64 {
        self.append_foreign_work_to(&mut self.queue.lock())
    }

    pub(super) fn append_foreign_work_to(&self, queue: &mut Queue) -> u64 {
        queue.last.clear();
        queue.last.push(Footprint::UNKNOWN);
        let number = self.count_one(queue);
        self.note_need_in(queue, Need::Unknown);
        number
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
    /// Gets a mark for each of `earlier` that this stream has not waited for yet, with its timeline's id. The
    /// queue is unlocked while another timeline is asked, so that no thread holds two. It stops at an operation
    /// that is still being enqueued.
    fn marks_to_follow(
        queue: &mut MutexGuard<Self, { rank::TIMELINE }>,
        earlier: &[Point],
        marks: &mut SmallVec<[(u64, Mark); 8]>,
    ) -> Result<Option<Blocker>> {
        for point @ Point { timeline, number } in earlier {
            if !queue.has_waited_for(point) {
                let progress = MutexGuard::unlocked(queue, || {
                    timeline.check_can_be_awaited()?;
                    // After a copy between devices, the other timeline can be in another context.
                    let current = timeline.context.enter()?;
                    timeline.mark_in(&mut timeline.queue.lock(), *number, &current)
                })?;
                // After the mark has been taken, so that it stands for no turn that is not dismissed.
                timeline.dismiss_turns();
                match progress {
                    Progress::Finished => {}
                    Progress::Marked(mark) => marks.push((timeline.id, mark)),
                    Progress::Enqueuing => return Ok(Some(Blocker(timeline.clone()))),
                }
            }
        }
        Ok(None)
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
