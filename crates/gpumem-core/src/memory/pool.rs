//! One kind of memory: its source, its cache and its accounts.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::block::Block;
use super::cache::Cache;
use super::source::Source;
use crate::error::{ErrorKind, Result};
use crate::order::Timeline;
use crate::resident::ResidentKernels;
use crate::retire::{Lane, RetirementQueue};
use crate::sync::Mutex;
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
    pub(super) source: Arc<Source>,
    pub(super) resident: Arc<ResidentKernels>,
    retired: Arc<RetirementQueue>,
    /// The bytes of its blocks that are in that queue.
    retiring: Arc<AtomicUsize>,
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
        (resident, retired): (&Arc<ResidentKernels>, &Arc<RetirementQueue>),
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
        Arc::new(Self {
            source: Arc::new(source),
            resident: resident.clone(),
            retired: retired.clone(),
            retiring: Arc::default(),
            state: Mutex::new(state),
        })
    }

    pub(super) fn set_limit(&self, bytes: usize) {
        self.state.lock().limit = bytes;
    }

    pub(super) fn set_cache_budget(&self, bytes: usize) {
        self.state.lock().cache_budget = bytes;
    }

    pub(super) fn usage(&self) -> Result<MemoryUsage> {
        let uncached = self.source.spare()? + self.retiring();
        let state = self.state.lock();
        Ok(MemoryUsage { in_use: state.in_use, cached: state.cache.bytes() + uncached, peak: state.peak })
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
    pub(super) fn take_back(&self, mut block: Box<Block>, bytes: usize) {
        block.tracker.change_hands();
        let is_reusable = *block.reusable.get_mut();
        let mut state = self.state.lock();
        state.in_use -= bytes;
        if is_reusable {
            return state.cache.put(block);
        }
        drop(state);
        self.retire(block);
    }

    /// Hands a block to the retirement queue, to be freed after its last use.
    fn retire(&self, mut block: Box<Block>) {
        let (source, retiring) = (self.source.clone(), self.retiring.clone());
        retiring.fetch_add(block.capacity, Ordering::Relaxed);
        self.retired.push(source.lane(), block.tracker.last_uses(), move |current| {
            retiring.fetch_sub(block.capacity, Ordering::Relaxed);
            // SAFETY: the block is from this source, and the queue has seen its uses end.
            unsafe { source.release(*block, current) }
        });
    }

    fn retiring(&self) -> usize {
        self.retiring.load(Ordering::Relaxed)
    }

    /// Before a new block is added: frees idle ones while the cache is over its budget or the limit.
    pub(super) fn make_room(&self) -> Result<()> {
        let state = self.state.lock();
        let allowed = state.cache_budget.min(state.limit.saturating_sub(state.in_use));
        drop(state);
        // Those that cannot be reused go first.
        if self.retiring() > 0 && self.state.lock().cache.bytes() + self.retiring() > allowed {
            self.retired.reclaim(self.source.lane())?;
        }
        self.evict(allowed.saturating_sub(self.retiring()), Deadline::Poll)
    }

    /// Frees every block that is not in use, waiting for those that operations are still using.
    pub(super) fn trim(&self) -> Result<()> {
        self.evict(0, Deadline::Forever)?;
        if self.retiring() > 0 {
            self.retired.trim()?;
        }
        self.resident.synchronize_or_put_off(|| self.source.trim())
    }

    /// Frees cached blocks until at most `allowed` bytes are left, apart from those that are busy at the deadline.
    fn evict(&self, allowed: usize, deadline: Deadline) -> Result<()> {
        let is_over = || self.state.lock().cache.bytes() > allowed;
        if !is_over() {
            return Ok(());
        }
        // A block that cannot be freed now is better left where it can be reused.
        if self.source.lane() == Lane::DeviceWide
            && let Err(error) = self.resident.check_none()
        {
            return ResidentKernels::or_put_off(Err(error));
        }
        let sizes = self.state.lock().cache.sizes_to_evict();
        for size in sizes {
            while is_over() {
                match self.take_oldest(size, deadline) {
                    Ok(Some(block)) => self.retire(block),
                    Err(error) if !error.is_unfinished_work() => return Err(error),
                    _ => break,
                }
            }
        }
        if self.retiring() > 0 { self.retired.reclaim(self.source.lane()) } else { Ok(()) }
    }

    /// The oldest block of a size, once it is idle. If it is not, it goes to the back of the line.
    fn take_oldest(&self, size: usize, deadline: Deadline) -> Result<Option<Box<Block>>> {
        let Some(block) = self.state.lock().cache.take_oldest(size) else { return Ok(None) };
        if let Err(error) = block.tracker.unfinished().wait(deadline) {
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
        let mut cache = std::mem::take(&mut self.state.get_mut().cache);
        for size in cache.sizes_to_evict() {
            std::iter::from_fn(|| cache.take_oldest(size)).for_each(|block| self.retire(block));
        }
    }
}

impl Reservation<'_> {
    /// Leaves the bytes in use until their block is taken back.
    pub(super) fn keep(self) {
        let mut state = self.pool.state.lock();
        state.reserved -= self.bytes;
        state.note_peak();
        drop(state);
        std::mem::forget(self);
    }
}

/// Device memory that is not a block of the pool, but counts in its accounts and against its limit.
#[derive(Debug)]
pub(crate) struct Charge {
    pool: Arc<Pool>,
    bytes: usize,
}

impl Charge {
    pub(super) fn new(pool: &Arc<Pool>, bytes: usize) -> Result<Self> {
        pool.reserve(bytes)?.keep();
        Ok(Self { pool: pool.clone(), bytes })
    }

    /// Says that no array has the memory any more. It counts as waiting to be freed until the result is dropped.
    pub(crate) fn into_pending(self) -> impl Send + 'static {
        struct Pending(Arc<AtomicUsize>, usize);
        impl Drop for Pending {
            fn drop(&mut self) {
                self.0.fetch_sub(self.1, Ordering::Relaxed);
            }
        }
        self.pool.retiring.fetch_add(self.bytes, Ordering::Relaxed);
        Pending(self.pool.retiring.clone(), self.bytes)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.pool.state.lock().in_use -= self.bytes;
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        let mut state = self.pool.state.lock();
        state.in_use -= self.bytes;
        state.reserved -= self.bytes;
    }
}
