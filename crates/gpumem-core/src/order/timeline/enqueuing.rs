//! Calling the driver on a stream, one thread at a time, with no lock held during the call.
//!
//! `cuLaunchKernel` blocks while its stream has about a thousand operations queued, and while another thread is in
//! a call such as `cuMemFree`. We cannot tell beforehand: the depth depends on the card and on the size of the
//! parameters, and other libraries add to the streams that they share with us. So an operation first gets its
//! number and goes into the trackers, and then lets go of every lock before it makes its driver call. Until that
//! call returns, the timeline is *enqueuing*.
//!
//! Invariant: while a timeline is enqueuing, no other operation is submitted to it, no mark is recorded on it, and
//! `cuStreamQuery` is not trusted. So nobody can take the operation for finished before it is in the stream.
//!
//! | Who finds a timeline enqueuing | What they do |
//! |---|---|
//! | somebody who asks about an operation that has a mark, or about other bytes of the same array | They do not notice. |
//! | the host, which needs the operation to finish | It learns that it has not, and goes on polling until its deadline. |
//! | an operation on the same stream, or one that must follow this one | It unlocks everything, waits for a [`Reservation`], and starts again. |

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{Queue, Timeline};
use crate::context::Current;
use crate::sync::{AsIfLocked, MutexGuard, rank};
use crate::wait::Deadline;

/// After each this many driver calls, a timeline looks whether it may be filling up.
const CHECKPOINT: u32 = 128;

/// The right to make the driver call of a timeline's last operation. Dropping it says that the call has returned.
pub(in crate::order) struct Enqueuing<'a> {
    timeline: &'a Timeline,
    current: &'a Current<'a>,
    pub(in crate::order) number: u64,
    /// Whether the stream has shown no progress since the last checkpoint.
    pub(in crate::order) may_fill_up: bool,
    /// Whether resident kernels crowd the card, so that the operation must go through [`Timeline::admit`].
    pub(in crate::order) is_crowded: bool,
    /// A user's code must not run meanwhile, because it could submit to this stream and so wait for itself.
    _as_if_locked: AsIfLocked,
}

/// While this exists, the timeline is not enqueuing, and only the holder can make it so.
///
/// A thread that keeps launching on a full stream is enqueuing nearly all the time, so whoever only waited for a gap
/// might never find one.
pub(in crate::order) struct Reservation<'a> {
    timeline: &'a Timeline,
    _first_in_line: MutexGuard<'a, (), { rank::RESERVATION }>,
}

impl Timeline {
    #[inline]
    pub(super) fn is_enqueuing(&self, _locked: &Queue) -> bool {
        self.is_enqueuing.load(Acquire)
    }

    /// Whether an operation that has no [`Reservation`] may be submitted now.
    #[inline]
    pub(super) fn is_free(&self, queue: &Queue) -> bool {
        !queue.is_reserved && !self.is_enqueuing(queue)
    }

    /// Says whether the stream may be filling up.
    #[inline]
    fn count_call(&self, queue: &mut Queue) -> bool {
        queue.calls = queue.calls.wrapping_add(1);
        queue.room.count_call(queue.calls, self.last_number());
        queue.calls.is_multiple_of(CHECKPOINT) && {
            let completed = self.completed.load(Relaxed);
            std::mem::replace(&mut queue.completed_at_checkpoint, completed) == completed
        }
    }

    /// Comes before each further launch of the operation that is being enqueued. A nearly full stream has room for 8.
    pub(crate) fn count_another_call(&self, current: &Current) {
        let may_fill_up = self.count_call(&mut self.queue.lock());
        if may_fill_up {
            self.context.spare_events.stock(current);
        }
    }

    /// The caller has found the timeline free, or has reserved it.
    #[inline]
    pub(super) fn start_enqueuing<'a>(&'a self, queue: &mut Queue, current: &'a Current) -> Enqueuing<'a> {
        self.is_enqueuing.store(true, Relaxed);
        let may_fill_up = self.count_call(queue);
        Enqueuing {
            timeline: self,
            current,
            number: self.last_number(),
            may_fill_up,
            is_crowded: queue.room.is_crowded,
            _as_if_locked: AsIfLocked::new(),
        }
    }

    /// Waits for the driver call that is under way, and keeps others from starting the next. The caller holds no
    /// tracker and no reservation of a later timeline, and gives this one up before it makes a call that can block.
    pub(in crate::order) fn reserve(&self) -> Reservation<'_> {
        let reservation = Reservation { timeline: self, _first_in_line: self.line.lock() };
        self.queue.lock().is_reserved = true;
        _ = Deadline::Forever.wait(|| Ok(!self.is_enqueuing.load(Acquire)));
        reservation
    }

    /// Waits until this operation is in the stream, so that another stream can follow it without reserving the timeline.
    pub(in crate::order) fn wait_until_enqueued(&self, number: u64) {
        _ = Deadline::Forever.wait(|| {
            let mut queue = self.queue.lock();
            let is_pending = self.is_enqueuing(&queue) && self.is_open(&queue, number);
            queue.is_mark_wanted |= is_pending;
            Ok(!is_pending)
        });
    }

    /// Gives an exposed stream's operation its mark at once. If that fails, the mark is only late.
    fn stop_enqueuing_with_a_mark(&self, current: &Current) {
        let mut queue = self.queue.lock();
        self.is_enqueuing.store(false, Release);
        _ = self.mark_tail(&mut queue, current);
    }
}

impl Drop for Enqueuing<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.timeline.is_exposed.load(Relaxed) {
            self.timeline.stop_enqueuing_with_a_mark(self.current);
        } else {
            self.timeline.is_enqueuing.store(false, Release);
        }
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.timeline.queue.lock().is_reserved = false;
    }
}
