//! The host's part of a copy, shared among threads: a `memcpy`, a read or a write for each piece.
//!
//! The caller allows pieces in order, as their pinned memory becomes free or is filled. Threads claim them in that
//! order, and finish them in any. So when a piece fails, all before it have been claimed, and the caller can say
//! exactly how far the copy got.
//!
//! Invariant: the work is called only for a claimed piece, and [`share`] returns or unwinds only when no piece can
//! be claimed and every claimed one has its outcome.

use std::io;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};

use super::helpers::{self, Offer};
use super::plan::{Plan, SHORT_PIECE};
use crate::error::{Error, ErrorKind, Result};
use crate::wait::Deadline;

/// With this many at work, the caller does more for a copy by keeping the bus busy than by taking a long piece.
const ENOUGH_HELPERS: usize = 4;

/// Does the host's part for one piece, given as a range of the copy's bytes.
pub(super) type Work<'a> = dyn Fn(Range<usize>) -> Result<(), Stop> + Sync + 'a;

/// Is told, on the caller's thread, how many bytes are done. An error ends the copy.
pub(super) type Report<'a> = dyn FnMut(usize) -> Result<()> + 'a;

/// Why a piece is unfinished.
#[derive(Debug, Clone)]
pub(super) struct Stop {
    /// The offset in the copy of the piece's first byte that is not done.
    pub(super) at: usize,
    pub(super) cause: Arc<io::Error>,
}

impl Stop {
    /// The error of a copy of `len` bytes, in which all before this stop are done.
    pub(super) fn into_error(self, len: usize) -> Error {
        ErrorKind::Io { done: self.at, len, cause: self.cause }.into()
    }
}

struct Job {
    plan: Plan,
    /// A helper may keep the job for longer than this is valid.
    work: NonNull<Work<'static>>,
    /// How many pieces are allowed, in the high half, and how many are claimed, in the low half.
    counts: AtomicU64,
    outcomes: Box<[OnceLock<Result<(), Stop>>]>,
    busy_helpers: AtomicUsize,
}

// SAFETY: the work is `Sync`, and is called only while it is alive, by the module's invariant.
unsafe impl Send for Job {}
// SAFETY: as for `Send`.
unsafe impl Sync for Job {}

/// The allowed pieces and the claimed ones.
fn split(counts: u64) -> (usize, usize) {
    ((counts >> 32) as usize, counts as u32 as usize)
}

impl Offer for Job {
    fn busy_helpers(&self) -> &AtomicUsize {
        &self.busy_helpers
    }

    fn has_a_piece(&self) -> bool {
        let (allowed, claimed) = split(self.counts.load(SeqCst));
        claimed < allowed
    }

    fn do_a_piece(&self) -> bool {
        let claim = |counts| (split(counts).1 < split(counts).0).then_some(counts + 1);
        let Ok((_, index)) = self.counts.fetch_update(SeqCst, SeqCst, claim).map(split) else { return false };
        let piece = self.plan.piece(index);
        // SAFETY: the piece is claimed and has no outcome yet, so `share` has not returned.
        let outcome = catch_unwind(AssertUnwindSafe(|| unsafe { self.work.as_ref() }(piece.clone())));
        let panicked = |_| Err(Stop { at: piece.start, cause: io::Error::other("gpumem panicked").into() });
        _ = self.outcomes[index].set(outcome.unwrap_or_else(panicked));
        true
    }
}

/// The caller's side of a job.
pub(super) struct Shared {
    job: Arc<Job>,
    allowed: usize,
    /// How many pieces from the start are known to have succeeded.
    finished: usize,
}

/// Offers `work` to the helpers while `lead` runs. No piece is allowed at first.
pub(super) fn share<T>(plan: Plan, work: &Work, lead: impl FnOnce(&mut Shared) -> T) -> T {
    let pieces = plan.pieces_before(plan.len);
    assert!(u32::try_from(pieces).is_ok());
    // SAFETY: only the lifetime changes. Dropping `Shared` ends every use before this function ends.
    let work = unsafe { std::mem::transmute::<NonNull<Work>, NonNull<Work<'static>>>(work.into()) };
    let outcomes = (0..pieces).map(|_| OnceLock::new()).collect();
    let job = Arc::new(Job { plan, work, counts: 0.into(), outcomes, busy_helpers: 0.into() });
    let mut shared = Shared { job, allowed: 0, finished: 0 };
    if plan.helpers > 0 {
        helpers::offer(shared.job.clone(), plan.helpers);
    }
    lead(&mut shared)
}

impl Shared {
    /// Allows the pieces that lie wholly before `offset`.
    pub(super) fn allow(&mut self, offset: usize) {
        let more = self.job.plan.pieces_before(offset).saturating_sub(self.allowed);
        if more == 0 {
            return;
        }
        self.job.counts.fetch_add((more as u64) << 32, SeqCst);
        self.allowed += more;
        if self.job.plan.helpers > 0 {
            helpers::wake(more);
        }
    }

    /// How many bytes from the start are done, and why no more will be, if a piece has failed there.
    pub(super) fn done(&mut self) -> (usize, Option<Stop>) {
        loop {
            match self.job.outcomes.get(self.finished).and_then(OnceLock::get) {
                Some(Ok(())) => self.finished += 1,
                Some(Err(stop)) => return (stop.at, Some(stop.clone())),
                None => return (self.job.plan.piece(self.finished).start, None),
            }
        }
    }

    /// Does a piece between two driver calls, unless that would keep the helpers waiting. False if it did none.
    pub(super) fn help(&self) -> bool {
        let is_short = self.job.plan.piece <= SHORT_PIECE;
        (is_short || self.job.busy_helpers.load(Relaxed) < ENOUGH_HELPERS) && self.job.do_a_piece()
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let (_, claimed) = split(self.job.counts.fetch_and(u32::MAX.into(), SeqCst));
        if self.job.plan.helpers > 0 {
            helpers::withdraw(&*self.job, self.job.plan.helpers);
        }
        for outcome in &self.job.outcomes[self.finished..claimed] {
            outcome.wait();
        }
    }
}

/// Does all the pieces, for a copy that needs no pinned buffers.
pub(super) fn run(plan: Plan, work: &Work) -> Result<()> {
    run_reporting(plan, work, plan.len, &mut |_| Ok(()))
}

/// Like [`run`], and gets no further than `lead` bytes beyond its last report. That is the whole, or at least a piece.
pub(super) fn run_reporting(plan: Plan, work: &Work, lead: usize, report: &mut Report) -> Result<()> {
    share(plan, work, |host| {
        loop {
            match host.done() {
                (_, Some(stop)) => return Err(stop.into_error(plan.len)),
                (done, None) if done == plan.len => return Ok(()),
                (done, None) => {
                    report(done)?;
                    host.allow(done + lead);
                    Deadline::Forever.wait(|| {
                        Ok(host.job.do_a_piece() || host.job.outcomes[host.finished].get().is_some())
                    })?;
                }
            }
        }
    })
}

/// A mutable slice, of which threads write different pieces.
pub(super) struct Destination<'a, T>(NonNull<[T]>, PhantomData<&'a mut [T]>);

// SAFETY: it hands each element to one thread, as `chunks_mut` would.
unsafe impl<T: Send> Sync for Destination<'_, T> {}

impl<'a, T> Destination<'a, T> {
    pub(super) fn new(all: &'a mut [T]) -> Self {
        Self(all.into(), PhantomData)
    }

    /// # Safety
    /// No element is asked for twice.
    pub(super) unsafe fn piece(&self, range: Range<usize>) -> &'a mut [T] {
        assert!(range.start <= range.end && range.end <= self.0.len());
        // SAFETY: the range is within the slice, and the caller promises that nobody else has it.
        unsafe { std::slice::from_raw_parts_mut(self.0.cast::<T>().add(range.start).as_ptr(), range.len()) }
    }
}

/// `memcpy` by as many threads as pay.
pub(super) fn copy(from: &[u8], to: &mut [MaybeUninit<u8>]) -> Result<()> {
    let plan = Plan::for_destination(to);
    if plan.helpers == 0 {
        copy_here(from, to);
        return Ok(());
    }
    let to = Destination::new(to);
    let work = |piece: Range<usize>| {
        // SAFETY: each piece is done once.
        copy_here(&from[piece.clone()], unsafe { to.piece(piece) });
        Ok(())
    };
    run(plan, &work)
}

pub(super) fn copy_here(from: &[u8], to: &mut [MaybeUninit<u8>]) {
    assert_eq!(from.len(), to.len());
    // SAFETY: the lengths agree, and an exclusive borrow overlaps nothing.
    unsafe { std::ptr::copy_nonoverlapping(from.as_ptr(), to.as_mut_ptr().cast(), to.len()) }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::super::plan::CHUNK;
    use super::*;

    #[test]
    fn one_threads_error_is_the_result_and_the_first_in_the_copy_wins() {
        let done = AtomicUsize::new(0);
        let work = |piece: Range<usize>| match piece.start / CHUNK {
            777 | 779.. => Err(Stop { at: piece.start + 5, cause: Arc::new(io::ErrorKind::TimedOut.into()) }),
            index => {
                done.fetch_add(usize::from(index < 777), Relaxed);
                Ok(())
            }
        };
        let (bytes, stop) = share(Plan::for_one_thread(1000 * CHUNK), &work, |host| {
            host.allow(1000 * CHUNK);
            thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(|| while host.job.do_a_piece() {})));
            host.done()
        });
        assert_eq!((bytes, done.into_inner()), (777 * CHUNK + 5, 777));
        assert_eq!(stop.unwrap().cause.kind(), io::ErrorKind::TimedOut);
    }

    #[test]
    fn no_piece_can_be_claimed_once_the_caller_has_left() {
        let job = share(Plan::for_one_thread(CHUNK), &|_| unreachable!(), |host| {
            host.allow(CHUNK);
            host.job.clone()
        });
        assert!(!job.do_a_piece());
    }
}
