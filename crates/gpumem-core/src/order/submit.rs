//! How every operation reaches a stream.
//!
//! 1. If the operation repeats the stream's last one, enqueue it and stop: see [`Timeline::repeat_last`].
//! 2. Lock the tracker of each allocation that it uses, by rising id.
//! 3. Fail if a host lock conflicts. If only copies do, unlock, wait for them, and go back to step 2.
//! 4. List the unfinished operations on other streams that conflict.
//! 5. Lock the timeline, make the stream wait for those (`cuStreamWaitEvent`), and number the operation. If its own
//!    stream or one of those is in the middle of a driver call, unlock, wait for that, and go back to step 2.
//! 6. Record its number in each tracker, and unlock everything.
//! 7. Enqueue it. This call can block for as long as the stream is full: see `timeline/enqueuing.rs`. On a card
//!    that resident kernels crowd, it may be refused instead: see `timeline/room.rs`.
//!
//! Invariant: the trackers stay locked from step 3 to step 6, so of two conflicting operations the later one
//! always finds the earlier. A failure before step 7 records nothing. If step 7 is refused, what remains is
//! an empty operation, which follows all that it has replaced in the trackers.

use std::collections::BTreeMap;
use std::sync::Arc;

use gpumem_sys::CUstream;

use super::host_lock::Holder;
use super::points::Points;
use super::timeline::{Blocker, Enqueuing, Timeline};
use super::tracker::{Access, State};
use crate::context::Current;
use crate::error::{Error, ErrorKind, Result};
use crate::resident::Need;
use crate::wait::Deadline;

/// More than a launch has arguments. Beyond this many, trackers are not locked by recursion.
const MANY: usize = 64;

/// Enqueues one operation behind all that conflicts with it, and returns its number.
///
/// Callers count on a failure to leave none of their work queued, so `enqueue` makes a single launch or copy. Only a batch
/// makes several: see [`Timeline::count_another_call`]. The work touches no tracked memory beyond `accesses`.
#[inline]
pub(crate) fn submit(
    timeline: &Arc<Timeline>,
    accesses: &mut [Access],
    enqueue: impl FnMut(&Current, CUstream) -> Result<()>,
) -> Result<u64> {
    submit_needing(timeline, accesses, || Ok(Need::Unknown), enqueue)
}

/// Like [`submit`], for an operation that knows what it needs of the card. `need` is called only while resident
/// kernels crowd that: see `timeline/room.rs`.
#[inline]
pub(crate) fn submit_needing(
    timeline: &Arc<Timeline>,
    accesses: &mut [Access],
    need: impl Fn() -> Result<Need>,
    enqueue: impl FnMut(&Current, CUstream) -> Result<()>,
) -> Result<u64> {
    for access in &*accesses {
        access.check_device(timeline)?;
    }
    order_and_enqueue(timeline, accesses, need, enqueue)
}

/// Like [`submit`], for a driver call that can reach the memory of other contexts.
#[inline]
pub(crate) fn submit_across(
    timeline: &Arc<Timeline>,
    accesses: &mut [Access],
    enqueue: impl FnMut(&Current, CUstream) -> Result<()>,
) -> Result<u64> {
    order_and_enqueue(timeline, accesses, || Ok(Need::Unknown), enqueue)
}

#[inline]
fn order_and_enqueue(
    timeline: &Arc<Timeline>,
    accesses: &mut [Access],
    need: impl Fn() -> Result<Need>,
    mut enqueue: impl FnMut(&Current, CUstream) -> Result<()>,
) -> Result<u64> {
    let current = &timeline.context.enter()?;
    timeline.check_not_captured(current)?;
    if !accesses.is_sorted_by_key(|access| access.footprint.place()) {
        accesses.sort_unstable_by_key(|access| access.footprint.place());
    }
    let enqueuing = match timeline.repeat_last(accesses, current) {
        Some(repeat) => repeat,
        None => {
            let mut operation = Operation::new(timeline, accesses, current);
            operation.attempt().or_else(|error| operation.wait_and_retry(error))?
        }
    };
    if enqueuing.may_fill_up {
        timeline.context.spare_events.stock(current);
    }
    if enqueuing.is_crowded {
        timeline.admit(&need, current).inspect_err(|_| timeline.release())?;
    }
    // A resident kernel that has not started waits for nobody, so others may wait for what is left of it.
    enqueue(current, timeline.raw).inspect_err(|_| timeline.release()).map(|()| enqueuing.number)
}

/// Submits an operation that makes no driver call of its own, for a `Drop`. Where [`submit`] would wait, this fails
/// with `NotReady`.
pub(crate) fn try_submit_nothing(timeline: &Arc<Timeline>, access: Access) -> Result<()> {
    access.check_device(timeline)?;
    let (current, accesses) = (&timeline.context.enter()?, &[access]);
    timeline.check_not_captured(current)?;
    let attempt = || Operation::new(timeline, accesses, current).attempt();
    if timeline.repeat_last(accesses, current).map_or_else(attempt, Ok)?.is_crowded {
        timeline.note_need(Need::Unknown);
    }
    Ok(())
}

/// Counts all that others have queued on the stream as making this access. The stream must follow the access's
/// conflicts already. This makes no driver call and cannot fail, so it works while the stream is being captured.
pub(crate) fn record_foreign_work(timeline: &Arc<Timeline>, access: &Access) {
    let mut state = access.tracker.state.lock();
    access.tracker.end_idleness(&state);
    state.uses.record(&access.footprint.claim, timeline, timeline.append_foreign_work());
}

/// Waits until no operation that conflicts with these accesses is in its driver call, where a full stream can keep it.
///
/// [`submit`] does this by itself. A caller does it beforehand if it will submit under the device-wide lock.
pub(crate) fn wait_for_blocked_launches(accesses: &[Access]) {
    let mut earlier = Points::default();
    for Access { tracker, footprint, .. } in accesses {
        tracker.state.lock().uses.find_conflicts(&footprint.claim, None, &mut earlier);
    }
    earlier.0.iter().for_each(|point| point.timeline.wait_until_enqueued(point.number));
}

/// Holds back the copies to and from Rust slices that conflict with some accesses, until it is dropped.
pub(crate) struct NoCopies(Arc<()>);

/// Waits until no other thread's copy conflicts with these accesses, and keeps it so.
///
/// [`submit`] does this by itself. A caller does it beforehand if it will submit under the device-wide lock,
/// which the copy may need in order to end.
pub(crate) fn wait_for_copies(accesses: &[Access]) -> NoCopies {
    let guard = NoCopies(Arc::default());
    for Access { tracker, footprint, .. } in accesses {
        let mut state = tracker.state.lock();
        tracker.end_idleness(&state);
        state.add_waiting(&guard.0, &footprint.claim);
    }
    for Access { tracker, footprint, .. } in accesses {
        _ = Deadline::Forever.wait(|| {
            Ok(!tracker.is_in_the_way(&mut tracker.state.lock(), Holder::Copy, &footprint.claim, None))
        });
    }
    guard
}

struct Operation<'a> {
    timeline: &'a Arc<Timeline>,
    accesses: &'a [Access<'a>],
    current: &'a Current<'a>,
    /// What it must follow on other streams.
    earlier: Points,
    /// Whether it has reserved its own timeline.
    has_reservation: bool,
    /// What stopped the last attempt, unless that was a copy.
    blocker: Option<Blocker>,
}

impl<'a> Operation<'a> {
    #[inline]
    fn new(timeline: &'a Arc<Timeline>, accesses: &'a [Access<'a>], current: &'a Current<'a>) -> Self {
        Self {
            timeline,
            accesses,
            current,
            earlier: Points::default(),
            has_reservation: false,
            blocker: None,
        }
    }

    /// Steps 2 to 6. `NotReady` means that a copy or another operation's driver call is in the way.
    #[inline]
    fn attempt(&mut self) -> Result<Enqueuing<'a>> {
        if self.accesses.len() > MANY { self.pass_many() } else { self.pass(self.accesses) }
    }

    /// Waits for what was in the way, and keeps all that has been so from coming back during the next attempt.
    /// Otherwise two obstacles could alternate for ever.
    #[cold]
    fn wait_and_retry(&mut self, mut error: Error) -> Result<Enqueuing<'a>> {
        let (mut blockers, mut _no_copies) = (BTreeMap::new(), None);
        while matches!(error.kind(), ErrorKind::NotReady) {
            match self.blocker.take() {
                Some(Blocker(timeline)) => _ = blockers.insert(timeline.id, timeline),
                None => _no_copies = Some(wait_for_copies(self.accesses)),
            }
            let _reservations: Vec<_> = blockers.values().map(|timeline| timeline.reserve()).collect();
            self.has_reservation = blockers.contains_key(&self.timeline.id);
            self.earlier = Points::default();
            match self.attempt() {
                Err(again) => error = again,
                enqueuing => return enqueuing,
            }
        }
        Err(error)
    }

    /// Locks and checks one tracker on the way in, and records in it on the way out. The operation
    /// is numbered at the bottom, with every tracker locked.
    fn pass(&mut self, unlocked: &[Access]) -> Result<Enqueuing<'a>> {
        let Some(first) = unlocked.first() else {
            let appended =
                self.timeline.append(self.accesses, &self.earlier.0, self.has_reservation, self.current)?;
            return appended.map_err(|blocker| {
                self.blocker = Some(blocker);
                ErrorKind::NotReady.into()
            });
        };
        let count =
            unlocked.iter().take_while(|access| access.footprint.tracker == first.footprint.tracker).count();
        let (own, rest) = unlocked.split_at(count);
        let mut state = first.tracker.state.lock();
        self.check(own, &mut state)?;
        let enqueuing = self.pass(rest).map_err(|error| blame(error, own, &mut state))?;
        self.record(own, &mut state, enqueuing.number);
        Ok(enqueuing)
    }

    /// Like [`Self::pass`] with the guards on the heap, because a graph can have more arrays than a stack has room for.
    #[cold]
    fn pass_many(&mut self) -> Result<Enqueuing<'a>> {
        let mut locked = Vec::new();
        for own in self.accesses.chunk_by(|a, b| a.footprint.tracker == b.footprint.tracker) {
            let mut state = own[0].tracker.state.lock();
            self.check(own, &mut state)?;
            locked.push((own, state));
        }
        let enqueuing = self
            .pass(&[])
            .map_err(|error| locked.iter_mut().fold(error, |error, (own, state)| blame(error, own, state)))?;
        locked.iter_mut().for_each(|(own, state)| self.record(own, state, enqueuing.number));
        Ok(enqueuing)
    }

    #[inline(always)]
    fn check(&mut self, own: &[Access], state: &mut State) -> Result<()> {
        for access in own {
            access.admit(state)?;
            if !state.uses.is_only_whole_on(self.timeline) {
                state.uses.sweep_if_due();
                state.uses.find_conflicts(&access.footprint.claim, Some(self.timeline), &mut self.earlier);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn record(&self, own: &[Access], state: &mut State, number: u64) {
        for access in own {
            state.uses.record(&access.footprint.claim, self.timeline, number);
        }
    }
}

/// Puts the array's label on a `Busy` error, if a resident kernel is using these accesses' bytes.
#[cold]
fn blame(error: Error, own: &[Access], state: &mut State) -> Error {
    if !matches!(error.kind(), ErrorKind::Busy { .. }) {
        return error;
    }
    let mut earlier = Points::default();
    own.iter().for_each(|access| state.uses.find_conflicts(&access.footprint.claim, None, &mut earlier));
    let is_taken = earlier.0.iter().any(|point| point.timeline.has_resident_kernel());
    if is_taken { own[0].tracker.blame(error) } else { error }
}
