//! Work that resident kernels may be keeping off the card. Waiting for that work is waiting for them.
//!
//! The card is *crowded* while they may leave no multiprocessor empty, or no room for one more kernel. Only then
//! does any of this run:
//!
//! 1. The spawn that crowds the card tells every timeline. What those have queued by then has an unknown need.
//! 2. Each later operation notes its [`Need`], and gets a mark of its own so that its end can be seen.
//! 3. An unfinished operation is *doubtful* unless it is sure to fit beside the resident kernels of the moment.
//! 4. A wait fails with `Busy` once both it and a doubtful operation have lasted for [`GRACE`]. That operation can
//!    be on any stream, because the awaited work may follow it, or be behind it in the card's own queues.
//! 5. While there is a doubtful operation, no driver call is made on a stream that is nearly full. The driver would
//!    block it, beyond the reach of step 4.
//!
//! A cooperative grid or a cluster can be kept out by fewer blocks, so once a device has a handle for either, any
//! resident kernel crowds it. A cooperative grid is refused unless it is sure to fit. Both always take step 2, because
//! a later spawn can still take their room before they start.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::{Queue, Timeline};
use crate::context::Current;
use crate::error::Result;
use crate::order::timelines::Timelines;
use crate::resident::{Crowd, Need, Together};
use crate::wait::Deadline;

/// Doubtful work that takes this long is taken to be waiting for room.
const GRACE: Duration = Duration::from_secs(1);
/// A timeline remembers the operation of one driver call in this many.
const STRIDE: u32 = 32;
const SAMPLES: usize = 32;
/// A stream with this many unfinished calls is nearly full. With up to a [`STRIDE`] more, that is still less than
/// the 1,021 at which the driver blocks, and less than [`SAMPLES`] strides.
const NEARLY_FULL: u32 = 980;

/// What a timeline knows about its operations' room on the card and in the stream.
#[derive(Debug, Default)]
pub(super) struct Room {
    /// Whether the card was crowded when the timeline last heard.
    pub(super) is_crowded: bool,
    /// By rising number.
    notes: VecDeque<Note>,
    /// The operations of the latest calls whose counts are multiples of [`STRIDE`].
    samples: [u64; SAMPLES],
    /// Whether such a call has been made since [`Timeline::admit`], which sees only the first call of an operation.
    has_new_sample: bool,
}

#[derive(Debug, Clone, Copy)]
struct Note {
    number: u64,
    need: Need,
    since: Instant,
}

impl Room {
    #[inline]
    pub(super) fn count_call(&mut self, calls: u32, number: u64) {
        if calls.is_multiple_of(STRIDE) {
            *self.sample(calls) = number;
            self.has_new_sample = true;
        }
    }

    #[inline]
    fn sample(&mut self, calls: u32) -> &mut u64 {
        &mut self.samples[(calls / STRIDE) as usize % SAMPLES]
    }
}

impl Timelines {
    /// Step 1, for a caller who has just added a resident kernel.
    pub(crate) fn announce_crowd(&self) {
        if !self.resident.is_crowded() {
            return;
        }
        for timeline in self.all() {
            timeline.notice_crowd();
            if !timeline.has_resident_kernel() {
                // Otherwise a long run of repeats whose end nobody has seen would look like a full stream.
                _ = timeline.poll(timeline.last_number());
            }
        }
    }

    /// Step 4: fails with `Busy` if a wait that began then may never end.
    pub(crate) fn check_progress(&self, since: Instant) -> Result<()> {
        if since.elapsed() <= GRACE { Ok(()) } else { self.check_doubts() }
    }

    /// Fails with `Busy` if a doubtful operation has lasted for [`GRACE`].
    pub(crate) fn check_doubts(&self) -> Result<()> {
        match self.oldest_doubt()? {
            Some((crowd, since)) if since.elapsed() > GRACE => Err(crowd.busy()),
            _ => Ok(()),
        }
    }

    /// The resident kernels, and when the oldest doubtful operation was noted, if there is one.
    fn oldest_doubt(&self) -> Result<Option<(Crowd, Instant)>> {
        let Some(crowd) = self.resident.crowd_if_tight() else { return Ok(None) };
        let doubts = self.all().into_iter().map(|timeline| timeline.oldest_doubt(&crowd));
        let oldest = doubts.collect::<Result<Vec<_>>>()?.into_iter().flatten().min();
        Ok(oldest.map(|since| (crowd, since)))
    }
}

impl Timeline {
    /// Begins or ends the noting of needs, as the card is crowded or not.
    pub(in crate::order) fn notice_crowd(&self) {
        let mut queue = self.queue.lock();
        // Read under the lock, so that this cannot undo a later spawn's announcement.
        let is_crowded = self.siblings.resident.is_crowded();
        if !std::mem::replace(&mut queue.room.is_crowded, is_crowded) {
            self.note_need_in(&mut queue, Need::Unknown);
        }
    }

    /// Step 2, for the last operation. It does nothing unless the card is crowded.
    pub(crate) fn note_need(&self, need: Need) {
        self.note_need_in(&mut self.queue.lock(), need);
    }

    /// How many multiprocessors its kernels can use.
    pub(crate) fn multiprocessors(&self) -> usize {
        self.siblings.resident.capacity().multiprocessors
    }

    /// Fails with `Busy` unless each cooperative grid among these is sure to fit beside the resident kernels.
    pub(crate) fn check_room_for(&self, grids: &[Together]) -> Result<()> {
        grids.iter().filter(|grid| grid.is_cooperative).try_for_each(|&grid| {
            match self.siblings.resident.crowd_if_tight() {
                Some(crowd) if crowd.may_keep_out(&Need::Together(grid)) => Err(crowd.busy()),
                _ => Ok(()),
            }
        })
    }

    /// Step 2, whether or not the card is crowded, for an operation that is about to make its driver call.
    pub(crate) fn note_together(&self, grids: &[Together]) {
        grids.iter().for_each(|&grid| self.push_note(&mut self.queue.lock(), Need::Together(grid)));
    }

    pub(super) fn note_need_in(&self, queue: &mut Queue, need: Need) {
        if queue.room.is_crowded {
            self.push_note(queue, need);
        }
    }

    fn push_note(&self, queue: &mut Queue, need: Need) {
        let notes = &mut queue.room.notes;
        notes.drain(..notes.partition_point(|note| self.has_passed(note.number)));
        notes.push_back(Note { number: self.last_number(), need, since: Instant::now() });
        queue.is_mark_wanted = true;
    }

    /// Steps 5 and 2, for an operation that has its number and is about to make its driver call.
    #[cold]
    pub(in crate::order) fn admit(&self, need: &dyn Fn() -> Result<Need>, current: &Current) -> Result<()> {
        let (is_time_to_ask, long_ago) = {
            let queue = &mut *self.queue.lock();
            (
                std::mem::take(&mut queue.room.has_new_sample),
                *queue.room.sample(queue.calls.wrapping_sub(NEARLY_FULL)),
            )
        };
        if is_time_to_ask {
            // Nobody else may ever ask whether the resident kernels have left.
            drop(self.siblings.resident.crowd_if_tight());
        }
        if !self.siblings.resident.is_crowded() {
            self.notice_crowd();
        }
        self.wait_outside_driver(long_ago, current)?;
        self.note_need(need()?);
        if self.is_exposed.load(Relaxed) {
            // Whoever else has the handle may have queued anything ahead of it.
            self.note_need(Need::Unknown);
        }
        Ok(())
    }

    /// Waits until that operation has finished, or none is doubtful. Each one that ends renews the grace.
    fn wait_outside_driver(&self, number: u64, current: &Current) -> Result<()> {
        let mut since = Instant::now();
        Deadline::Forever.wait(|| {
            while !self.has_passed(number) {
                let next = self.queue.lock().marks.iter().find(|mark| !self.has_passed(mark.number)).cloned();
                let Some(next) = next else { break };
                if !self.observe(&next, current)? {
                    return match self.siblings.oldest_doubt()? {
                        None => Ok(true),
                        Some((crowd, _)) if crowd.is_full_of_services() => Err(crowd.busy()),
                        Some(_) => self.siblings.check_progress(since).map(|()| false),
                    };
                }
                since = Instant::now();
            }
            Ok(true)
        })
    }

    /// When its oldest doubtful operation was noted.
    fn oldest_doubt(&self, crowd: &Crowd) -> Result<Option<Instant>> {
        // A resident kernel is part of the crowd, and nothing follows it.
        if self.has_resident_kernel() && !self.is_cancelled.load(Relaxed) {
            return Ok(None);
        }
        let is_doubtful = |note: &&Note| !self.has_passed(note.number) && crowd.may_keep_out(&note.need);
        loop {
            let oldest = self.queue.lock().room.notes.iter().find(is_doubtful).copied();
            match oldest {
                Some(note) if self.is_seen_to_finish(note.number)? => {}
                _ => return Ok(oldest.map(|note| note.since)),
            }
        }
    }

    fn is_seen_to_finish(&self, number: u64) -> Result<bool> {
        // `poll` says no whenever another thread has the lock, but only it is safe just as a capture begins.
        let outcome = if self.is_exposed.load(Relaxed) {
            self.poll(number)
        } else {
            self.wait_for(number, Deadline::Poll).map(|()| true)
        };
        outcome.or_else(|error| if error.is_unfinished_work() { Ok(false) } else { Err(error) })
    }
}
