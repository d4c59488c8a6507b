//! One kind of memory: its source, its cache and its accounts.

use std::sync::Arc;

use parking_lot::Mutex;

use super::block::Block;
use super::cache::Cache;
use super::source::Source;
use crate::context::Context;
use crate::error::{ErrorKind, Result};
use crate::order::Timeline;
use crate::resident::Gate;
use crate::wait::Deadline;

/// How many old blocks a miss asks the driver about before it settles for a new one.
const POLLS_PER_MISS: usize = 2;

/// How much of one kind of memory gpumem holds, in bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryUsage {
    /// The total size of the live arrays.
    pub in_use: usize,
    /// Kept for reuse, or waiting to be freed.
    pub cached: usize,
    /// The most that has been in use at once.
    pub peak: usize,
}

#[derive(Debug)]
pub(super) struct Pool {
    pub(super) context: Arc<Context>,
    pub(super) source: Source,
    pub(super) gate: Arc<Gate>,
    /// Never held across a driver call, because `Drop` takes it.
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    cache: Cache,
    /// Includes `reserved`.
    in_use: usize,
    reserved: usize,
    peak: usize,
    limit: usize,
    cache_budget: usize,
}

/// Bytes counted as in use before their block exists, so that threads cannot pass the limit together.
pub(super) struct Reservation<'a> {
    pool: &'a Pool,
    bytes: usize,
}

impl Pool {
    pub(super) fn new(
        context: &Arc<Context>,
        gate: &Arc<Gate>,
        source: Source,
        cache_budget: usize,
    ) -> Arc<Self> {
        let state = State {
            cache: Cache::default(),
            in_use: 0,
            reserved: 0,
            peak: 0,
            limit: usize::MAX,
            cache_budget,
        };
        Arc::new(Self { context: context.clone(), gate: gate.clone(), source, state: Mutex::new(state) })
    }

    pub(super) fn set_limit(&self, bytes: usize) {
        self.state.lock().limit = bytes;
    }

    pub(super) fn set_cache_budget(&self, bytes: usize) {
        self.state.lock().cache_budget = bytes;
    }

    pub(super) fn usage(&self) -> Result<MemoryUsage> {
        let spare = self.source.spare()?;
        let state = self.state.lock();
        Ok(MemoryUsage { in_use: state.in_use, cached: state.cache.bytes() + spare, peak: state.peak })
    }

    pub(super) fn reserve(&self, bytes: usize) -> Result<Reservation<'_>> {
        let mut state = self.state.lock();
        state.in_use = state.admit(bytes)?;
        state.reserved += bytes;
        Ok(Reservation { pool: self, bytes })
    }

    /// A cached block for `bytes`, now in use. It is known to be idle or in use only by `follower`,
    /// so it adds no wait there.
    pub(super) fn take_clear(
        &self,
        bytes: usize,
        size: usize,
        follower: Option<&Timeline>,
    ) -> Result<Option<Box<Block>>> {
        let mut state = self.state.lock();
        let in_use = state.admit(bytes)?;
        Ok(state.cache.take_clear(size, follower).inspect(|_| {
            state.in_use = in_use;
            state.note_peak();
        }))
    }

    /// A cached block that the driver says has become idle.
    pub(super) fn take_finished(&self, size: usize) -> Option<Box<Block>> {
        (0..POLLS_PER_MISS).find_map(|_| self.take_oldest(size, Deadline::Poll).ok()?)
    }

    /// Takes back the block of a dropped allocation, with whatever is still using it.
    pub(super) fn retire(&self, mut block: Box<Block>, bytes: usize) {
        block.tracker.change_hands();
        let mut state = self.state.lock();
        state.in_use -= bytes;
        state.cache.put(block);
    }

    /// Before a new block is added: frees idle ones while the cache is over its budget or the limit.
    pub(super) fn make_room(&self) -> Result<()> {
        let state = self.state.lock();
        let allowed = state.cache_budget.min(state.limit.saturating_sub(state.in_use));
        drop(state);
        self.evict(allowed, Deadline::Poll)
    }

    /// Frees every cached block, waiting for those still in use.
    pub(super) fn trim(&self) -> Result<()> {
        self.evict(0, Deadline::Forever)?;
        self.gate.stop_or_put_off(|| self.source.trim())
    }

    fn evict(&self, allowed: usize, deadline: Deadline) -> Result<()> {
        let is_over = || self.state.lock().cache.bytes() > allowed;
        if !is_over() {
            return Ok(());
        }
        let evict = || self.evict_while(is_over, deadline);
        if matches!(self.source, Source::Pooled(_)) { evict() } else { self.gate.stop_or_put_off(evict) }
    }

    fn evict_while(&self, is_over: impl Fn() -> bool, deadline: Deadline) -> Result<()> {
        let sizes = self.state.lock().cache.sizes_to_evict();
        for size in sizes {
            while is_over() {
                match self.take_oldest(size, deadline) {
                    // SAFETY: the block is ours and idle.
                    Ok(Some(block)) => unsafe { self.source.release(*block) }?,
                    Err(error) if !matches!(error.kind(), ErrorKind::NotReady | ErrorKind::Busy { .. }) => {
                        return Err(error);
                    }
                    _ => break,
                }
            }
        }
        Ok(())
    }

    /// The oldest block of a size, once it is idle. If it is not, it goes to the back of the line.
    fn take_oldest(&self, size: usize, deadline: Deadline) -> Result<Option<Box<Block>>> {
        let Some(block) = self.state.lock().cache.take_oldest(size) else { return Ok(None) };
        if let Err(error) = block.tracker.wait(deadline) {
            self.state.lock().cache.put(block);
            return Err(error);
        }
        Ok(Some(block))
    }
}

impl State {
    /// What would be in use with `bytes` more.
    fn admit(&self, bytes: usize) -> Result<usize> {
        let Self { in_use, limit, .. } = *self;
        match in_use.checked_add(bytes) {
            Some(total) if total <= limit => Ok(total),
            Some(_) => Err(ErrorKind::OverLimit { bytes, in_use, limit }.into()),
            None => Err(ErrorKind::OutOfMemory { bytes }.into()),
        }
    }

    fn note_peak(&mut self) {
        self.peak = self.peak.max(self.in_use - self.reserved);
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.context.clean_up_list(|| {
            // Once a free is queued behind them, a poll would find an unused block still busy with its allocation.
            _ = self.source.wait_for_allocations(Deadline::Poll);
            self.evict(0, Deadline::Poll)
        });
    }
}

impl Reservation<'_> {
    /// Leaves the bytes in use until their block is retired.
    pub(super) fn keep(self) {
        let mut state = self.pool.state.lock();
        state.reserved -= self.bytes;
        state.note_peak();
        drop(state);
        std::mem::forget(self);
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        let mut state = self.pool.state.lock();
        state.in_use -= self.bytes;
        state.reserved -= self.bytes;
    }
}
