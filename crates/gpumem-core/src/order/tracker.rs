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

#[derive(Debug)]
pub(crate) struct Tracker {
    pub(super) id: u64,
    pub(crate) context: Arc<Context>,
    pub(super) state: Mutex<State>,
    /// Whether `State::first_lock` is held. Most views are alone, and this spares them an allocation.
    first_is_held: AtomicBool,
}

#[derive(Debug)]
pub(super) struct State {
    pub(super) uses: Uses,
    first_lock: Claim,
    other_locks: Vec<(Arc<AtomicBool>, Claim)>,
    /// Why the contents are not what the user wrote.
    lost: Option<Error>,
}

/// One use that an operation makes of an allocation.
#[derive(Debug, Clone)]
pub(crate) struct Access<'a> {
    pub(super) tracker: &'a Tracker,
    pub(super) claim: Claim,
    /// The flag of a host lock whose holder asks for this, and which therefore does not forbid it.
    holder: Option<&'a AtomicBool>,
}

/// A range that the host may touch, and that operations may not, until this is dropped.
///
/// Its flag is set under the tracker's mutex but cleared without it, so dropping cannot block.
#[derive(Debug)]
pub(crate) struct HostLock<'a> {
    tracker: &'a Tracker,
    /// `None` for the tracker's first lock.
    own_flag: Option<Arc<AtomicBool>>,
}

impl Tracker {
    pub(crate) fn new(context: &Arc<Context>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let first_lock = Claim { range: 0..0, mode: Mode::Read };
        let state = State { uses: Uses::default(), first_lock, other_locks: Vec::new(), lost: None };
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
            let mut state = patience.lock(&self.state)?;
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
                let flag = Arc::new(AtomicBool::new(true));
                state.other_locks.retain(|(held, _)| held.load(Ordering::Acquire));
                state.other_locks.push((flag.clone(), claim));
                return Ok(HostLock { tracker: self, own_flag: Some(flag) });
            }
            state.first_lock = claim;
            self.first_is_held.store(true, Ordering::Relaxed);
            return Ok(HostLock { tracker: self, own_flag: None });
        }
    }

    /// Whether, as far as is known without the driver, only `follower` has unfinished operations here.
    pub(crate) fn is_clear_for(&mut self, follower: Option<&Timeline>) -> bool {
        self.state.get_mut().uses.is_clear_for(follower)
    }

    /// Waits for every operation.
    pub(crate) fn wait(&self, patience: Patience) -> Result<()> {
        let mut all = Points::default();
        self.state.lock().uses.find_conflicts(&Claim { range: WHOLE, mode: Mode::Write }, None, &mut all);
        all.wait(patience)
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
    fn admit(&self, state: &State, claim: &Claim, holder: Option<&AtomicBool>) -> Result<()> {
        if let Some(cause) = &state.lost {
            return Err(ErrorKind::WriteBackFailed { cause: cause.clone() }.into());
        }
        let forbids = |held: &AtomicBool, lock: &Claim| {
            held.load(Ordering::Acquire)
                && lock.conflicts_with(claim)
                && !holder.is_some_and(|own| std::ptr::eq(own, held))
        };
        if forbids(&self.first_is_held, &state.first_lock)
            || state.other_locks.iter().any(|(held, lock)| forbids(held, lock))
        {
            return Err(ErrorKind::Locked.into());
        }
        Ok(())
    }
}

impl<'a> Access<'a> {
    /// Makes this the own use of that lock's holder.
    pub(crate) fn under(self, lock: Option<&'a HostLock>) -> Self {
        Self { holder: lock.map(HostLock::flag), ..self }
    }

    /// Fails if a host lock forbids this access, or the contents are lost.
    #[inline]
    pub(super) fn admit(&self, state: &State) -> Result<()> {
        self.tracker.admit(state, &self.claim, self.holder)
    }
}

impl HostLock<'_> {
    #[inline]
    fn flag(&self) -> &AtomicBool {
        self.own_flag.as_deref().unwrap_or(&self.tracker.first_is_held)
    }
}

impl Drop for HostLock<'_> {
    #[inline]
    fn drop(&mut self) {
        self.flag().store(false, Ordering::Release);
    }
}
