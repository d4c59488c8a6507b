//! Everything that is using one allocation: operations on the GPU, and views on the host.
//!
//! Invariant: no host lock conflicts with another lock, or with an unfinished operation other than
//! its holder's own. A reservation is a lock that does not wait for the operations. All are recorded here and not in a guard, so forgetting a guard only keeps its
//! range locked.
//!
//! A lock is a flag, which its holder clears without the mutex, so that dropping cannot block. On a
//! `quiet` tracker the whole can also be locked without the mutex: the host sets `whole_lock` and
//! then reads `quiet`, while everybody else clears `quiet` and then reads `whole_lock`, so at least
//! one of the two sees the other.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::time::{Duration, Instant};

use super::access::{Claim, Footprint, Mode, WHOLE};
use super::label::Label;
use super::points::Points;
use super::timeline::Timeline;
use super::uses::Uses;
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::sync::{AtomicBool, AtomicU8, Mutex};
use crate::wait::Deadline;

/// [`FREE`], or the holder's [`Mode`].
type Flag = AtomicU8;
const FREE: u8 = 0;
/// Unlike a wait for ever, one with a deadline does not give up on a crowded card.
const AGES: Duration = Duration::from_secs(1 << 32);

#[derive(Debug)]
pub(crate) struct Tracker {
    id: u64,
    pub(crate) context: Arc<Context>,
    pub(crate) label: Arc<Label>,
    pub(super) state: Mutex<State>,
    /// Set only while `state` has nothing in it, and changed only under its mutex.
    quiet: AtomicBool,
    whole_lock: Flag,
    /// The allocation and the first fill, which even a peek must follow.
    initialization: Points,
}

#[derive(Debug, Default)]
pub(super) struct State {
    pub(super) uses: Uses,
    other_locks: Vec<(Arc<Flag>, Claim)>,
    spare_flags: Vec<Arc<Flag>>,
    /// Why the contents cannot be used any more.
    lost: Option<Error>,
}

/// One use that an operation makes of an allocation.
#[derive(Debug, Clone)]
pub(crate) struct Access<'a> {
    pub(super) tracker: &'a Tracker,
    pub(super) footprint: Footprint,
    /// The flag of a host lock whose holder asks for this, and which therefore does not forbid it.
    holder: Option<&'a Flag>,
}

/// A range that the host may touch, and that operations may not, until this is dropped.
#[derive(Debug)]
pub(crate) struct HostLock<'a> {
    tracker: &'a Tracker,
    /// `None` for the tracker's `whole_lock`.
    own_flag: Option<Arc<Flag>>,
}

/// A range that nobody may start using until this is dropped. What was using it may still be.
#[derive(Debug)]
pub(crate) struct Reservation(Arc<Flag>);

fn new_id() -> u64 {
    static NEXT: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
    NEXT.fetch_add(1, Relaxed)
}

impl Tracker {
    pub(crate) fn new(context: &Arc<Context>) -> Self {
        Self {
            id: new_id(),
            initialization: Points::default(),
            context: context.clone(),
            label: Arc::default(),
            state: Mutex::default(),
            quiet: true.into(),
            whole_lock: FREE.into(),
        }
    }

    #[inline]
    pub(crate) fn access(&self, claim: Claim) -> Access<'_> {
        Access {
            tracker: self,
            footprint: Footprint { tracker: self.id, claim, is_held: false },
            holder: None,
        }
    }

    /// Waits for the operations that conflict with `claim`, then locks it for the host.
    #[inline]
    pub(crate) fn lock(&self, claim: Claim, deadline: Deadline) -> Result<HostLock<'_>> {
        self.lock_if_quiet(&claim).map_or_else(|| self.lock_when_clear(claim, deadline), Ok)
    }

    /// The same, if it takes no mutex and no wait.
    #[inline]
    pub(crate) fn lock_if_quiet(&self, claim: &Claim) -> Option<HostLock<'_>> {
        if !(self.context.is_usable() && self.quiet.load(Relaxed)) {
            return None;
        }
        self.take_whole_lock(claim).filter(|_| self.quiet.load(SeqCst))
    }

    #[inline]
    fn take_whole_lock(&self, claim: &Claim) -> Option<HostLock<'_>> {
        let taken = claim.range == WHOLE
            && self.whole_lock.compare_exchange(FREE, claim.mode as u8, SeqCst, Relaxed).is_ok();
        taken.then(|| HostLock { tracker: self, own_flag: None })
    }

    fn lock_when_clear(&self, claim: Claim, deadline: Deadline) -> Result<HostLock<'_>> {
        loop {
            match self.lock_if_clear(claim.clone(), deadline)? {
                Break(lock) => return Ok(lock),
                Continue(earlier) => earlier.wait(deadline).map_err(|error| self.blame(error))?,
            }
        }
    }

    /// Like [`Self::lock`], as a future.
    pub(crate) async fn lock_async(&self, claim: Claim) -> Result<HostLock<'_>> {
        loop {
            match self.lock_if_clear(claim.clone(), Deadline::Forever)? {
                Break(lock) => return Ok(lock),
                Continue(earlier) => earlier.wait_async().await.map_err(|error| self.blame(error))?,
            }
        }
    }

    /// Gives the lock, or else the operations that are in its way.
    fn lock_if_clear(&self, claim: Claim, deadline: Deadline) -> Result<ControlFlow<HostLock<'_>, Points>> {
        self.context.check_usable()?;
        let mut state = deadline.lock(&self.state)?;
        self.admit(&state, &claim, None)?;
        let mut earlier = Points::default();
        state.uses.find_conflicts(&claim, None, &mut earlier);
        if !earlier.0.is_empty() {
            return Ok(Continue(earlier));
        }
        state.forget_released();
        if let Some(lock) = self.take_whole_lock(&claim) {
            self.quiet.store(state.uses.is_empty() && state.other_locks.is_empty(), Release);
            return Ok(Break(lock));
        }
        Ok(Break(HostLock { tracker: self, own_flag: Some(state.add_lock(claim)) }))
    }

    pub(crate) fn reserve(&self, claim: Claim) -> Result<Reservation> {
        let mut state = self.state.lock();
        self.admit(&state, &claim, None)?;
        state.forget_released();
        Ok(Reservation(state.add_lock(claim)))
    }

    /// Puts its label on an error.
    #[cold]
    pub(crate) fn blame(&self, error: Error) -> Error {
        if self.context.is_inherited() { error } else { error.about(self.label.name()) }
    }

    /// Whether, as far as is known without the driver, only `follower` has unfinished operations here.
    pub(crate) fn is_clear_for(&mut self, follower: Option<&Timeline>) -> bool {
        self.state.get_mut().uses.is_clear_for(follower)
    }

    /// Waits for every operation.
    pub(crate) fn wait(&self, deadline: Deadline) -> Result<()> {
        let all = self.state.lock().uses.unfinished();
        all.wait(deadline)
    }

    /// The same, even for a kernel that may be waiting for the host. None of them can be repeated afterwards.
    pub(crate) fn wait_regardless(&self) -> Result<()> {
        let all = self.state.lock().uses.unfinished();
        all.0.iter().try_for_each(|point| {
            point.timeline.wait_for(point.number, Deadline::Until(Instant::now() + AGES))
        })
    }

    /// Whether all its unfinished operations are in contexts that have faulted.
    pub(crate) fn is_used_only_by_the_dead(&self) -> bool {
        let all = self.state.lock().uses.unfinished();
        all.0.iter().all(|point| !point.timeline.context.is_usable())
    }

    /// Whether every operation has finished, for a wait that began at `since`.
    pub(crate) fn has_finished(&self, since: Instant) -> Result<bool> {
        let Some(all) = self.state.try_lock().map(|mut state| state.uses.unfinished()) else {
            return Ok(false);
        };
        all.have_finished(since)
    }

    /// Counts the operations so far as the allocation's initialization.
    pub(crate) fn end_initialization(&mut self) {
        self.initialization = self.state.get_mut().uses.unfinished();
        if !self.initialization.0.is_empty() {
            // Under a new id the next operation neither repeats nor covers these, so they keep an event.
            self.id = new_id();
        }
    }

    pub(crate) fn wait_for_initialization(&self) -> Result<()> {
        self.context.check_usable().and_then(|()| self.initialization.wait(Deadline::Forever))
    }

    /// Makes every later use fail.
    pub(crate) fn mark_lost(&self, cause: ErrorKind) {
        let mut state = self.state.lock();
        self.quiet.store(false, SeqCst);
        state.lost.get_or_insert(cause.into());
    }

    /// Prepares for a new owner. Unfinished operations stay; locks of forgotten guards go.
    pub(crate) fn change_hands(&mut self) {
        let state = self.state.get_mut();
        state.other_locks.clear();
        state.lost = None;
        self.whole_lock = FREE.into();
    }

    /// Ends the quiet, and fails if a host lock forbids the claim or the contents are lost.
    #[inline]
    fn admit(&self, state: &State, claim: &Claim, holder: Option<&Flag>) -> Result<()> {
        if self.quiet.load(Relaxed) {
            self.quiet.store(false, SeqCst);
        }
        if self.whole_lock.load(SeqCst) == FREE && state.other_locks.is_empty() && state.lost.is_none() {
            return Ok(());
        }
        self.admit_beside_others(state, claim, holder).map_err(|error| self.blame(error))
    }

    fn admit_beside_others(&self, state: &State, claim: &Claim, holder: Option<&Flag>) -> Result<()> {
        if let Some(cause) = &state.lost {
            return Err(cause.clone());
        }
        let others = state.other_locks.iter().map(|(flag, lock)| (&**flag, lock.range.clone()));
        for (flag, range) in others.chain([(&self.whole_lock, WHOLE)]) {
            let held = flag.load(SeqCst);
            let lock = Claim { range, mode: if held == Mode::Read as u8 { Mode::Read } else { Mode::Write } };
            if held != FREE
                && lock.conflicts_with(claim)
                && !holder.is_some_and(|own| std::ptr::eq(own, flag))
            {
                return Err(ErrorKind::Locked.into());
            }
        }
        Ok(())
    }
}

impl State {
    fn forget_released(&mut self) {
        let released = self.other_locks.extract_if(.., |(flag, _)| flag.load(Acquire) == FREE);
        self.spare_flags.extend(released.map(|(flag, _)| flag));
    }

    fn add_lock(&mut self, claim: Claim) -> Arc<Flag> {
        let flag = self.spare_flags.pop().unwrap_or_else(|| Arc::new(Flag::new(FREE)));
        flag.store(claim.mode as u8, Relaxed);
        self.other_locks.push((flag.clone(), claim));
        flag
    }
}

impl<'a> Access<'a> {
    #[inline]
    pub(crate) fn check_device(&self, timeline: &Timeline) -> Result<()> {
        timeline.context.check_same(&self.tracker.context).map_err(|error| self.tracker.blame(error))
    }

    /// Makes this the own use of that lock's holder.
    pub(crate) fn under(self, lock: Option<&'a HostLock>) -> Self {
        self.held_by(lock.map(HostLock::flag))
    }

    /// The same for a reservation.
    pub(crate) fn reserved_by(self, reservation: &'a Reservation) -> Self {
        self.held_by(Some(&reservation.0))
    }

    fn held_by(self, holder: Option<&'a Flag>) -> Self {
        Self { holder, footprint: Footprint { is_held: holder.is_some(), ..self.footprint }, ..self }
    }

    #[inline]
    pub(super) fn admit(&self, state: &State) -> Result<()> {
        self.tracker.admit(state, &self.footprint.claim, self.holder)
    }
}

impl AsRef<Footprint> for Access<'_> {
    #[inline]
    fn as_ref(&self) -> &Footprint {
        &self.footprint
    }
}

impl HostLock<'_> {
    #[inline]
    fn flag(&self) -> &Flag {
        self.own_flag.as_deref().unwrap_or(&self.tracker.whole_lock)
    }
}

impl Drop for HostLock<'_> {
    #[inline]
    fn drop(&mut self) {
        self.flag().store(FREE, Release);
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.0.store(FREE, Release);
    }
}
