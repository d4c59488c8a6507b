//! Locking a range of an allocation, for a host view, a copy to or from a Rust slice, or a loan.
//!
//! Invariant: when [`Tracker::lock`] returns, every operation that conflicts with the range has finished, and no
//! other will be submitted until the guard is dropped. It gets there in three steps:
//!
//! 1. Under the tracker's mutex, fail if another lock conflicts, and list the operations that do.
//! 2. If there are none, record the lock and return.
//! 3. Otherwise let go of the mutex, wait for those operations, and start again.

use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::{Arc, Weak};

use super::access::{Claim, Mode, WHOLE};
use super::lattice::Bytes;
use super::points::Points;
use super::timeline::Timeline;
use super::tracker::{State, Tracker};
use super::turns::Pause;
use crate::error::Result;
use crate::sync::AtomicU8;
use crate::wait::{Deadline, Watcher};

/// [`FREE`], or a lock's [`Mode`] plus its [`Holder`].
pub(super) type Flag = AtomicU8;
pub(super) const FREE: u8 = 0;

/// Who has a lock, which decides what becomes of an operation that conflicts with it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Holder {
    /// A user, for as long as they like. The operation fails with `Locked`, since its own thread may be that user.
    User = 0,
    /// A copy inside one of our calls, which ends by itself. The operation waits for it, so the copy also
    /// holds a [`Copying`](crate::sync::Copying), which keeps a user's code out. That is no part of the lock, whose
    /// size and drop decide what a host view costs.
    Copy = 4,
}

#[inline]
pub(super) fn encode(mode: Mode, holder: Holder) -> u8 {
    mode as u8 | holder as u8
}

pub(super) fn decode(flag: u8) -> Option<(Mode, Holder)> {
    let mode = if flag & Mode::Write as u8 != 0 { Mode::Write } else { Mode::Read };
    let holder = if flag & Holder::Copy as u8 != 0 { Holder::Copy } else { Holder::User };
    (flag != FREE).then_some((mode, holder))
}

/// Whether the lock with this flag and these bytes is held by that kind of holder, is not `own`, and conflicts with `claim`.
pub(super) fn forbids(
    (flag, bytes): (&Flag, Bytes),
    holder: Holder,
    claim: &Claim,
    own: Option<&Flag>,
) -> bool {
    let is_own = own.is_some_and(|own| std::ptr::eq(own, flag));
    decode(flag.load(SeqCst))
        .is_some_and(|(mode, its)| its == holder && !is_own && claim.conflicts(mode, bytes))
}

/// A range that the host may touch, and that operations may not, until this is dropped.
#[derive(Debug)]
pub(crate) struct HostLock<'a> {
    tracker: &'a Tracker,
    /// `None` for the tracker's `whole_lock`.
    own_flag: Option<Arc<Flag>>,
}

/// A range that nobody but a borrower may start using until this is dropped. Earlier operations may still be running.
#[derive(Debug)]
pub(crate) struct LoanLock(Arc<Flag>);

impl Tracker {
    /// Waits for the operations that conflict with `claim`, and locks it for the host.
    #[inline]
    pub(crate) fn lock(&self, claim: Claim, holder: Holder, deadline: Deadline) -> Result<HostLock<'_>> {
        self.lock_if_idle(&claim, holder).map_or_else(|| self.lock_when_clear(claim, holder, deadline), Ok)
    }

    /// Locks the whole of an idle allocation, with no mutex and no wait. `None` in every other case.
    #[inline(always)]
    pub(crate) fn lock_if_idle(&self, claim: &Claim, holder: Holder) -> Option<HostLock<'_>> {
        if !(self.context.is_usable() && self.is_idle.load(Relaxed)) {
            return None;
        }
        self.take_whole_lock(claim, holder).filter(|_| self.is_idle.load(SeqCst))
    }

    fn lock_when_clear(&self, claim: Claim, holder: Holder, deadline: Deadline) -> Result<HostLock<'_>> {
        let (mut has_waited, mut pause) = (false, Pause::default());
        loop {
            self.context.check_usable()?;
            let mut state = deadline.lock(&self.state)?;
            let mut earlier = self.operations_in_the_way(&mut state, &claim)?;
            if holder == Holder::Copy
                && let Some(operation) = state.waiting_for(&claim)
            {
                drop(state);
                deadline.wait(|| Ok(operation.strong_count() == 0))?;
                continue;
            }
            // A copy that has been overtaken once locks first and waits afterwards, or a thread that keeps
            // launching would starve it. A view cannot, since that thread's launches would fail meanwhile.
            let locks_now = earlier.is_empty() || has_waited && holder == Holder::Copy;
            let lock = locks_now.then(|| self.add_host_lock(&mut state, &claim, holder));
            drop(state);
            if lock.is_none() {
                earlier.put_turns_last(&mut pause);
            }
            earlier.wait_during(&pause, deadline).map_err(|error| self.blame(error))?;
            if let Some(lock) = lock {
                return Ok(lock);
            }
            has_waited = true;
        }
    }

    /// Like [`Self::lock`] for a user's view, as a future whose `poll` waits for no lock.
    pub(crate) async fn lock_async(&self, claim: Claim, watcher: &Watcher) -> Result<HostLock<'_>> {
        let attempt = || -> Result<_> {
            self.context.check_usable()?;
            let Some(mut state) = self.state.try_lock() else { return Ok(None) };
            let earlier = self.operations_in_the_way(&mut state, &claim)?;
            let lock = earlier.is_empty().then(|| self.add_host_lock(&mut state, &claim, Holder::User));
            Ok(Some(lock.ok_or(earlier)))
        };
        let mut pause = Pause::default();
        loop {
            match attempt()? {
                Some(Ok(lock)) => return Ok(lock),
                Some(Err(mut earlier)) => {
                    earlier.put_turns_last(&mut pause);
                    earlier.wait_async().await.map_err(|error| self.blame(error))?;
                }
                None => watcher.pause().await?,
            }
        }
    }

    /// Locks a range for a loan to that stream, without waiting for any operation.
    pub(crate) fn lock_for_loan(&self, claim: Claim, borrower: &Arc<Timeline>) -> Result<LoanLock> {
        let mut state = self.state.lock();
        if self.meets_a_copy(&mut state, &claim, None)? {
            return Err(self.locked());
        }
        state.locks.forget_released();
        Ok(LoanLock(state.locks.add(claim, Holder::User, Arc::downgrade(borrower))))
    }

    /// Like [`Self::lock`] for writing all of it, with a lock that does not borrow the tracker.
    #[cfg(all(unix, any(feature = "process", feature = "vulkan")))]
    pub(crate) fn lock_for_a_neighbour(&self, deadline: Deadline) -> Result<LoanLock> {
        let claim = Claim { range: WHOLE, mode: Mode::Write, lattice: None };
        let lock = self.lock(claim.clone(), Holder::User, deadline)?;
        let mut state = self.state.lock();
        let flag = if lock.own_flag.is_some() {
            std::mem::ManuallyDrop::new(lock).own_flag.take().expect("it has just been seen")
        } else {
            self.end_idleness(&state);
            state.locks.forget_released();
            state.locks.add(claim, Holder::User, Weak::new())
        };
        state.handed_over = Arc::downgrade(&flag);
        Ok(LoanLock(flag))
    }

    /// Step 1.
    fn operations_in_the_way(&self, state: &mut State, claim: &Claim) -> Result<Points> {
        if self.meets_a_copy(state, claim, None)? || state.is_atomic {
            return Err(self.locked());
        }
        let mut earlier = Points::default();
        state.uses.find_conflicts(claim, None, &mut earlier);
        Ok(earlier)
    }

    /// Step 2. If it leaves nothing in the tracker's state, the next lock can do without the mutex.
    fn add_host_lock(&self, state: &mut State, claim: &Claim, holder: Holder) -> HostLock<'_> {
        state.locks.forget_released();
        let Some(lock) = self.take_whole_lock(claim, holder) else {
            return HostLock {
                tracker: self,
                own_flag: Some(state.locks.add(claim.clone(), holder, Weak::new())),
            };
        };
        state.forget_ended_waits();
        let is_idle = state.uses.is_empty() && state.locks.is_empty() && state.waiting.is_empty();
        self.is_idle.store(is_idle, Release);
        lock
    }

    #[inline(always)]
    fn take_whole_lock(&self, claim: &Claim, holder: Holder) -> Option<HostLock<'_>> {
        let is_taken = claim.range == WHOLE
            && self.whole_lock.compare_exchange(FREE, encode(claim.mode, holder), SeqCst, Relaxed).is_ok();
        is_taken.then(|| HostLock { tracker: self, own_flag: None })
    }
}

impl State {
    /// Keeps copies that conflict with `claim` from starting, until the token is dropped.
    pub(super) fn add_waiting(&mut self, token: &Arc<()>, claim: &Claim) {
        if self.waiting.len() == self.waiting.capacity() {
            self.forget_ended_waits();
        }
        self.waiting.push((Arc::downgrade(token), claim.clone()));
    }

    /// The token of an operation that a copy of these bytes has to let go first.
    fn waiting_for(&mut self, claim: &Claim) -> Option<Weak<()>> {
        self.forget_ended_waits();
        self.waiting.iter().find(|(_, its)| its.conflicts_with(claim)).map(|(token, _)| token.clone())
    }

    fn forget_ended_waits(&mut self) {
        self.waiting.retain(|(token, _)| token.strong_count() > 0);
    }
}

impl HostLock<'_> {
    #[inline]
    pub(super) fn flag(&self) -> &Flag {
        self.own_flag.as_deref().unwrap_or(&self.tracker.whole_lock)
    }
}

impl Drop for HostLock<'_> {
    #[inline]
    fn drop(&mut self) {
        self.flag().store(FREE, Release);
    }
}

impl LoanLock {
    pub(super) fn flag(&self) -> &Flag {
        &self.0
    }

    /// Leaves the range locked for as long as its tracker lives. Unlike `forget`, it leaks nothing.
    #[cfg(all(unix, any(feature = "process", feature = "vulkan")))]
    pub(crate) fn keep(self) {
        let lock = std::mem::ManuallyDrop::new(self);
        // SAFETY: the lock is not dropped, so its flag is dropped only here.
        drop(unsafe { std::ptr::read(&lock.0) });
    }
}

impl Drop for LoanLock {
    fn drop(&mut self) {
        self.0.store(FREE, Release);
    }
}
