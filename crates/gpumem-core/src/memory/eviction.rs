//! Which cached blocks a pool gives up, and when. This happens in allocations and in `trim`, never in a drop.
//!
//! Invariant: a call that waits for every kernel is made only for an allocation of at least
//! [`Policy::frees_from`](super::policy::Policy) bytes, for one that would otherwise pass the limit or fail, for
//! a unified one beside more advised blocks than the default budget, or by `trim`.

use std::sync::Arc;

use super::block::{Block, LARGE, Tenure};
use super::pool::{POLLS_PER_MISS, Pool, State};
use super::source::{Request, Source};
use crate::error::Result;
use crate::order::Timeline;
use crate::retire::Lane;

/// What an eviction does about a block that is still in use.
#[derive(Clone, Copy)]
enum IfBusy<'a> {
    /// It leaves it in the cache, unless the source can free it behind this stream's work.
    Skip(Option<&'a Arc<Timeline>>),
    Wait,
}

impl Pool {
    /// Brings the pool within its budget and its limit before it gets a new block, whose `bytes` the caller has
    /// reserved. Gives the spare bytes that the source may keep, or `None` for all.
    pub(super) fn make_room(
        &self,
        bytes: usize,
        Request { size, follower }: Request,
    ) -> Result<Option<usize>> {
        self.evict(Tenure::Brief, 0, IfBusy::Skip(None))?;
        let state = self.state.lock();
        let (budget, below_limit, cached) =
            (state.accounts.cache_budget, state.accounts.below_limit(), state.cache.bytes());
        drop(state);
        let allowed = budget.unwrap_or(self.policy.cache_budget).min(below_limit);
        let piles_up = self.policy.most_pending.is_some_and(|most| self.pending.get() > most);
        let may_free =
            size >= self.policy.frees_from || cached + self.pending.get() > below_limit || piles_up;

        // A block that is allocated behind a stream's work makes its other users wait, so that is kept for need.
        if cached > allowed {
            self.evict(Tenure::Brief, 0, IfBusy::Skip(follower))?;
        }
        // What cannot be reused goes first.
        if cached + self.pending.get() > allowed {
            self.reclaim(may_free)?;
        }
        let reusable = allowed.saturating_sub(self.pending.get());
        if self.source.splits() || may_free {
            self.evict(Tenure::Lasting, reusable / self.policy.cache_divisor, IfBusy::Skip(follower))?;
        }
        let cached = self.check_limit(bytes)?;
        let keep = if self.policy.keeps_spare && budget.is_none() {
            let has_limit = below_limit < self.context.info.total_memory;
            has_limit.then(|| below_limit.saturating_sub(self.pending.get()))
        } else {
            Some(reusable)
        };
        Ok(keep.filter(|_| may_free).map(|keep| keep.saturating_sub(cached)))
    }

    /// Gives back about `size` bytes of virtual memory, if that is a large size and the pool is over its budget by more than `slack`.
    /// So after a burst, allocations that hit the cache bring it down too, each at a cost in proportion to its own size.
    pub(super) fn shed(&self, size: usize, slack: usize) -> Result<()> {
        if size < LARGE || !matches!(*self.source, Source::Virtual(_)) {
            return Ok(());
        }
        let cached = self.state.lock().cache.bytes();
        if cached + self.source.spare()? <= self.policy.cache_budget + slack {
            return Ok(());
        }
        for tenure in [Tenure::Brief, Tenure::Lasting] {
            self.evict(tenure, cached.saturating_sub(size), IfBusy::Skip(None))?;
        }
        self.source.shrink(Some(self.source.spare()?.saturating_sub(size)))
    }

    /// Fails if the memory of dropped arrays leaves no room under the limit. Gives the bytes in the cache.
    ///
    /// Memory that only waits for its last uses counts if the user has asked to wait for room. Memory that a
    /// resident kernel keeps us from freeing always does.
    fn check_limit(&self, bytes: usize) -> Result<usize> {
        let (pending, state) = (self.pending.get(), self.state.lock());
        let State { cache, accounts, .. } = &*state;
        let (cached, waits) = (cache.bytes(), accounts.room_timeout.is_some());
        let counted = if waits || !self.source.splits() { cached } else { 0 }
            + if waits || self.policy.limits_pending { pending } else { 0 };
        if counted <= accounts.below_limit() {
            return Ok(cached);
        }
        let refusal = accounts.over_limit(bytes, accounts.in_use - bytes + counted);
        drop(state);
        if waits || self.resident.check_none().is_err() { Err(refusal) } else { Ok(cached) }
    }

    /// Whether a `Vec` of this size may be pinned where it is. Unpinning waits for every kernel, so those that have
    /// been dropped can pile up, and they get at most half the budget.
    pub(super) fn may_pin_in_place(&self, bytes: usize) -> Result<bool> {
        let state = self.state.lock();
        let budget = state.accounts.cache_budget.unwrap_or(self.policy.cache_budget);
        let allowed = budget.min(state.accounts.below_limit()) / 2;
        drop(state);
        if self.pending.get().saturating_add(bytes) <= allowed {
            return Ok(true);
        }
        self.reclaim(bytes >= self.policy.frees_from)?;
        Ok(self.pending.get() <= allowed && (self.pending.get() == 0 || self.resident.check_none().is_ok()))
    }

    /// Frees every block that is not in use, waiting for those that operations are still using.
    pub(super) fn trim(&self) -> Result<()> {
        self.evict(Tenure::Brief, 0, IfBusy::Wait)?;
        self.evict(Tenure::Lasting, 0, IfBusy::Wait)?;
        self.source.trim()
    }

    /// The bytes of dropped arrays that are still held, apart from those that share a segment with a live one.
    pub(super) fn not_freed(&self) -> usize {
        self.state.lock().cache.bytes() + self.pending.get()
    }

    /// Frees what it has in the retirement queue, as far as that is idle.
    fn reclaim(&self, may_wait: bool) -> Result<()> {
        match *self.source {
            _ if self.pending.get() == 0 => Ok(()),
            Source::Pooled(_) => self.retired.reclaim(Lane::Quick),
            _ if may_wait => self.retired.reclaim(Lane::DeviceWide),
            _ => Ok(()),
        }
    }

    /// Gives up the oldest blocks of a tenure, until at most `allowed` bytes are cached.
    fn evict(&self, tenure: Tenure, allowed: usize, if_busy: IfBusy) -> Result<()> {
        let take = || {
            let cache = &mut self.state.lock().cache;
            (cache.bytes() > allowed).then(|| cache.take_oldest(tenure))?
        };
        let (count, mut busy, mut has_freed) = (self.state.lock().cache.len(), 0, false);
        // A block that cannot be freed now is better left where it can be reused.
        if !self.source.splits() && (tenure == Tenure::Brief || self.resident.check_none().is_err()) {
            return Ok(());
        }
        for block in std::iter::from_fn(take).take(count) {
            let is_gone = self.give_up(block, if_busy)?;
            (has_freed, busy) = (has_freed || is_gone, busy + usize::from(!is_gone));
            if busy == POLLS_PER_MISS && matches!(if_busy, IfBusy::Skip(_)) {
                break;
            }
        }
        self.reclaim(has_freed && !self.source.splits())
    }

    /// Frees a block, or puts it back in the cache and says so.
    fn give_up(&self, mut block: Box<Block>, if_busy: IfBusy) -> Result<bool> {
        let put_back = |block, outcome: Result<bool>| {
            self.state.lock().cache.put(block);
            outcome
        };
        if let (Source::Pooled(pool), IfBusy::Skip(follower)) = (&*self.source, if_busy) {
            // SAFETY: the block is from this pool, and is dropped once it is freed.
            match unsafe { pool.free_in_order(&mut block, follower) } {
                Ok(true) => return Ok(true),
                Ok(false) => {}
                failure => return put_back(block, failure),
            }
        }
        let uses = block.tracker.last_uses();
        let waited = if matches!(if_busy, IfBusy::Wait) { uses.wait_where_possible() } else { Ok(()) };
        let has_ended = waited.and_then(|()| uses.have_ended());
        match has_ended.and_then(|has_ended| Ok((has_ended, self.context.enter()?))) {
            Ok((true, current)) if self.source.lane(&block) == Lane::Quick => {
                // SAFETY: the block is from this source, and its uses have ended.
                unsafe { self.source.release(*block, &current) }?
            }
            Ok((true, _)) => self.retire(block),
            outcome => return put_back(block, outcome.map(|_| false)),
        }
        Ok(true)
    }
}
