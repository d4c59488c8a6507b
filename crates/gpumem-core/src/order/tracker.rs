//! Everything that is using one allocation: operations on the GPU, and views on the host.
//!
//! Invariant: no host lock conflicts with another lock, or with an unfinished operation other than
//! its holder's own. Both are recorded here and not in a guard, so forgetting a guard only keeps its
//! range locked.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::Mutex;

use super::access::{Claim, Mode, WHOLE};
use super::timeline::{Points, Timeline};
use super::uses::Uses;
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::wait::Patience;

const FIRST_LOCK: u64 = 0;

#[derive(Debug)]
pub(crate) struct Tracker {
    pub(super) id: u64,
    pub(crate) context: Arc<Context>,
    pub(super) state: Mutex<State>,
    /// Whether `State::first_lock` is held. It is set under the mutex but cleared without it, which
    /// halves the cost of a host view.
    first_is_held: AtomicBool,
}

#[derive(Debug)]
pub(super) struct State {
    pub(super) uses: Uses,
    first_lock: Claim,
    other_locks: Vec<(u64, Claim)>,
    last_key: u64,
    /// Why the contents are not what the user wrote.
    lost: Option<Error>,
}

/// One use that an operation makes of an allocation.
#[derive(Debug, Clone)]
pub(crate) struct Access<'a> {
    pub(super) tracker: &'a Tracker,
    pub(super) claim: Claim,
    /// The key of a host lock whose holder asks for this, and which therefore does not forbid it.
    holder: Option<u64>,
}

/// A range that the host may touch, and that operations may not, until this is dropped.
#[derive(Debug)]
pub(crate) struct HostLock<'a> {
    tracker: &'a Tracker,
    key: u64,
}

impl Tracker {
    pub(crate) fn new(context: &Arc<Context>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let first_lock = Claim { range: 0..0, mode: Mode::Read };
        let state = State {
            uses: Uses::default(),
            first_lock,
            other_locks: Vec::new(),
            last_key: FIRST_LOCK,
            lost: None,
        };
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        Self { id, context: context.clone(), state: Mutex::new(state), first_is_held: false.into() }
    }

    #[inline]
    pub(crate) fn access(&self, claim: Claim) -> Access<'_> {
        Access { tracker: self, claim, holder: None }
    }

    /// Waits for the operations that conflict with `claim`, then locks it for the host.
    #[inline]
    pub(crate) fn lock(&self, claim: Claim, patience: Patience) -> Result<HostLock<'_>> {
        loop {
            self.context.check_usable()?;
            let mut state = self.state.lock();
            self.admit(&state, &claim, None)?;
            if !state.uses.is_empty() && !claim.range.is_empty() {
                let mut earlier = Points::default();
                state.uses.find_conflicts(&claim, None, &mut earlier);
                if !earlier.0.is_empty() {
                    drop(state);
                    earlier.wait(patience)?;
                    continue;
                }
            }
            if self.first_is_held.load(Ordering::Acquire) {
                state.last_key += 1;
                let key = state.last_key;
                state.other_locks.push((key, claim));
                return Ok(HostLock { tracker: self, key });
            }
            state.first_lock = claim;
            self.first_is_held.store(true, Ordering::Relaxed);
            return Ok(HostLock { tracker: self, key: FIRST_LOCK });
        }
    }

    /// The unfinished operations that conflict with `claim`.
    pub(crate) fn conflicts(&self, claim: &Claim) -> Points {
        let mut found = Points::default();
        self.state.lock().uses.find_conflicts(claim, None, &mut found);
        found
    }

    /// Whether, as far as is known without the driver, only `follower` has unfinished operations here.
    pub(crate) fn is_clear_for(&mut self, follower: Option<&Timeline>) -> bool {
        self.state.get_mut().uses.is_clear_for(follower)
    }

    /// Waits for every operation.
    pub(crate) fn wait(&self, patience: Patience) -> Result<()> {
        self.conflicts(&Claim { range: WHOLE, mode: Mode::Write }).wait(patience)
    }

    /// Makes every later use fail, because the contents are wrong.
    pub(crate) fn mark_lost(&self, cause: Error) {
        self.state.lock().lost.get_or_insert(cause);
    }

    /// Prepares for a new owner. Unfinished operations stay; locks of forgotten guards go.
    pub(crate) fn change_hands(&mut self) {
        let state = self.state.get_mut();
        state.other_locks.clear();
        state.lost = None;
        self.first_is_held = false.into();
    }

    #[inline]
    fn admit(&self, state: &State, claim: &Claim, holder: Option<u64>) -> Result<()> {
        if let Some(cause) = &state.lost {
            return Err(ErrorKind::WriteBackFailed { cause: cause.clone() }.into());
        }
        let forbids = |key, lock: &Claim| holder != Some(key) && lock.conflicts_with(claim);
        if (self.first_is_held.load(Ordering::Acquire) && forbids(FIRST_LOCK, &state.first_lock))
            || state.other_locks.iter().any(|(key, lock)| forbids(*key, lock))
        {
            return Err(ErrorKind::Locked.into());
        }
        Ok(())
    }
}

impl Access<'_> {
    /// Makes this the holder's own use, if the lock is on the same allocation.
    pub(crate) fn under(self, lock: Option<&HostLock>) -> Self {
        Self {
            holder: lock.filter(|lock| std::ptr::eq(self.tracker, lock.tracker)).map(|lock| lock.key),
            ..self
        }
    }

    /// Fails if a host lock forbids this access, or the contents are lost.
    #[inline]
    pub(super) fn admit(&self, state: &State) -> Result<()> {
        self.tracker.admit(state, &self.claim, self.holder)
    }
}

impl Drop for HostLock<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.key == FIRST_LOCK {
            self.tracker.first_is_held.store(false, Ordering::Release);
        } else if !self.tracker.context.is_inherited() {
            self.tracker.state.lock().other_locks.retain(|(key, _)| *key != self.key);
        }
    }
}
