//! All the memory of one device, and what to do when it runs short.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytemuck::Pod;
use gpumem_sys::{CUDA_ERROR_OUT_OF_MEMORY, CUdevice};

use super::allocation::Allocation;
use super::block::{Block, MemoryKind};
use super::cache::size_class;
use super::pool::{Charge, MemoryUsage, Pool};
use super::registry::{BlockRegistry, LiveAllocation};
use super::source::{self, Source};
use crate::context::Context;
use crate::error::{ErrorKind, Result};
use crate::order::Timeline;
use crate::resident::ResidentKernels;
use crate::retire::RetirementQueue;
use crate::sync::outside_locks;
use crate::wait::Deadline;

const MIB: usize = 1 << 20;

/// The memory that gpumem holds for one device.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryStats {
    /// For device arrays.
    pub device: MemoryUsage,
    /// For mapped arrays.
    pub mapped: MemoryUsage,
    /// For unified arrays.
    pub unified: MemoryUsage,
    /// Pinned memory for copies to and from the host, and for host views of device arrays.
    pub staging: MemoryUsage,
}

#[derive(Debug)]
pub(crate) struct Heap {
    context: Arc<Context>,
    device: Arc<Pool>,
    mapped: Arc<Pool>,
    unified: Arc<Pool>,
    /// Apart from `mapped`, so that a user's limit cannot stop a copy.
    staging: Arc<Pool>,
    oversubscribe: AtomicBool,
    registry: BlockRegistry,
}

impl Heap {
    /// `pool_timeline` orders the allocations and frees of the driver's pool, on a card that has pools.
    pub(crate) fn new(
        context: &Arc<Context>,
        (resident, retired): (&Arc<ResidentKernels>, &Arc<RetirementQueue>),
        pool_timeline: Option<Arc<Timeline>>,
    ) -> Result<Arc<Self>> {
        let managed = if context.info.concurrent_managed_access { Source::Managed } else { Source::Pinned };
        let pool = |source, cache_budget| Pool::new((resident, retired), source, cache_budget);
        Ok(Arc::new(Self {
            context: context.clone(),
            device: pool(Source::for_device_memory(pool_timeline)?, 256 * MIB),
            mapped: pool(Source::Pinned, 1024 * MIB),
            unified: pool(managed, 256 * MIB),
            staging: pool(Source::Pinned, 512 * MIB),
            oversubscribe: false.into(),
            registry: BlockRegistry::default(),
        }))
    }

    /// Readies a stream for work on this heap's memory.
    pub(crate) fn introduce(&self, timeline: &Timeline) -> Result<()> {
        self.device.source.introduce(timeline)
    }

    /// What an array of this kind really gets.
    pub(crate) fn actual_kind(&self, kind: MemoryKind) -> MemoryKind {
        self.pool(kind).source.kind()
    }

    /// Memory with unspecified contents. It is idle, or in use only by `follower`.
    pub(crate) fn allocate(
        &self,
        kind: MemoryKind,
        bytes: usize,
        follower: Option<&Timeline>,
    ) -> Result<Allocation> {
        self.allocate_from(self.pool(kind), bytes, bytes, follower)
    }

    /// Idle pinned memory for a copy.
    pub(crate) fn staging(&self, bytes: usize) -> Result<Allocation> {
        self.allocate_from(&self.staging, bytes, staging_room(bytes), None)
    }

    /// Like [`Self::staging`], but gives `None` where that would have to pin or to free memory, which can block.
    pub(crate) fn cached_staging(&self, bytes: usize) -> Result<Option<Allocation>> {
        self.context.check_usable()?;
        if bytes == 0 {
            return self.staging(0).map(Some);
        }
        let block = self.staging.take_clear(bytes, self.block_size(staging_room(bytes)), None)?;
        Ok(block.map(|block| Allocation::pooled(&self.staging, block, bytes)))
    }

    /// Idle pinned memory for a caller that always asks for one small size.
    pub(crate) fn small_staging(&self, bytes: usize) -> Result<Allocation> {
        self.allocate_from(&self.staging, bytes, bytes, None)
    }

    /// Pins a vector's elements where they are, and takes it on success.
    pub(crate) fn pin<T: Pod + Send + Sync>(&self, vec: &mut Vec<T>) -> Result<Allocation> {
        let (pool, bytes) = (&self.mapped, size_of_val(vec.as_slice()));
        self.allocate_with(pool, bytes, || {
            let reservation = pool.reserve(bytes)?;
            self.grow(pool, bytes, || source::register(&self.context, &pool.resident, vec))
                .inspect(|_| reservation.keep())
        })
    }

    /// Lists another library's memory among the live allocations, until its allocation is dropped.
    pub(crate) fn register(&self, allocation: &Allocation) {
        let region = allocation.region();
        region.tracker().label.bytes.store(region.len(), Ordering::Relaxed);
        self.registry.add(region.block(), region.kind());
    }

    /// Counts device memory that the caller gets from the driver itself, through `obtain`. If the card is full, this
    /// frees the caches and calls `obtain` once more.
    pub(crate) fn charge(&self, bytes: usize, mut obtain: impl FnMut() -> Result<()>) -> Result<Charge> {
        let charge = Charge::new(&self.device, bytes)?;
        let is_full = |error: &crate::Error| error.is_driver(CUDA_ERROR_OUT_OF_MEMORY);
        match obtain()
            .or_else(|error| if is_full(&error) { self.trim().and_then(|()| obtain()) } else { Err(error) })
        {
            Err(error) if is_full(&error) => Err(ErrorKind::OutOfMemory { bytes }.into()),
            outcome => outcome.map(|()| charge),
        }
    }

    /// Waits until every allocation so far has happened, which takes no kernel.
    pub(crate) fn wait_for_allocations(&self) -> Result<()> {
        self.device.source.wait_for_allocations(Deadline::Forever)
    }

    /// Lets another card reach the memory from our pool.
    pub(crate) fn share_with(&self, guest: CUdevice) -> Result<()> {
        self.device.source.share_with(guest)
    }

    pub(crate) fn live_allocations(&self) -> Vec<LiveAllocation> {
        self.registry.report()
    }

    /// Takes `bytes` from a block of at least `room`.
    fn allocate_from(
        &self,
        pool: &Arc<Pool>,
        bytes: usize,
        room: usize,
        follower: Option<&Timeline>,
    ) -> Result<Allocation> {
        self.allocate_with(pool, bytes, || {
            let on_card = pool.source.kind() == MemoryKind::Device;
            if room > if on_card { self.context.info.total_memory } else { isize::MAX as usize } {
                return Err(ErrorKind::OutOfMemory { bytes }.into());
            }
            let size = self.block_size(room);
            if let Some(block) = pool.take_clear(bytes, size, follower)? {
                return Ok(block);
            }
            let reservation = pool.reserve(bytes)?;
            let obtain =
                || self.check_subscription(pool).and_then(|()| pool.source.obtain(&self.context, size));
            pool.take_finished(size)
                .map_or_else(|| self.grow(pool, bytes, obtain), Ok)
                .inspect(|_| reservation.keep())
        })
    }

    /// A driver that checks bounds gets exact sizes, since padding would hide an overrun.
    fn block_size(&self, room: usize) -> usize {
        if self.context.checks_bounds() { room } else { size_class(room) }
    }

    /// `get` gives a block, and counts `bytes` as in use.
    fn allocate_with(
        &self,
        pool: &Arc<Pool>,
        bytes: usize,
        get: impl FnOnce() -> Result<Box<Block>>,
    ) -> Result<Allocation> {
        self.context.check_usable()?;
        Ok(if bytes == 0 {
            Allocation::empty(&self.context, pool.source.kind())
        } else {
            Allocation::pooled(pool, get()?, bytes)
        })
    }

    /// Gets a new block. If memory is short, empties every cache and tries once more.
    fn grow(
        &self,
        pool: &Pool,
        bytes: usize,
        mut obtain: impl FnMut() -> Result<Block>,
    ) -> Result<Box<Block>> {
        pool.make_room()?;
        let mut attempt = || match obtain() {
            Err(error) if error.is_driver(CUDA_ERROR_OUT_OF_MEMORY) => {
                Err(ErrorKind::OutOfMemory { bytes }.into())
            }
            outcome => outcome.map(Box::new),
        };
        let block = match attempt() {
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::OutOfMemory { .. } | ErrorKind::Oversubscribed { .. }
                ) =>
            {
                self.trim()?;
                attempt()
            }
            outcome => outcome,
        }?;
        let (kind, bytes, address) = (pool.source.kind(), block.capacity, block.address);
        outside_locks(move || tracing::debug!(?kind, bytes, address, "new block from the driver"));
        if !std::ptr::eq(pool, &*self.staging) {
            self.registry.add(&block, kind);
        }
        Ok(block)
    }

    /// Managed memory takes nothing from the card until it is touched, and the driver does not say
    /// how much of it has been. So all of it counts as still to come.
    fn check_subscription(&self, pool: &Pool) -> Result<()> {
        if !matches!(*pool.source, Source::Managed) || self.oversubscribe.load(Ordering::Relaxed) {
            return Ok(());
        }
        let usage = pool.usage()?;
        let (total, free) = (usage.in_use.saturating_add(usage.cached), self.context.enter()?.free_memory()?);
        if total > free { Err(ErrorKind::Oversubscribed { total, free }.into()) } else { Ok(()) }
    }

    pub(crate) fn trim(&self) -> Result<()> {
        self.context.check_usable()?;
        [&self.device, &self.mapped, &self.unified, &self.staging]
            .into_iter()
            .try_for_each(|pool| pool.trim())
    }

    pub(crate) fn stats(&self) -> Result<MemoryStats> {
        self.context.check_usable()?;
        Ok(MemoryStats {
            device: self.device.usage()?,
            mapped: self.mapped.usage()?,
            unified: self.unified.usage()?,
            staging: self.staging.usage()?,
        })
    }

    pub(crate) fn set_limit(&self, kind: MemoryKind, bytes: usize) {
        self.pool(kind).set_limit(bytes);
    }

    pub(crate) fn set_cache_budget(&self, kind: MemoryKind, bytes: usize) {
        self.pool(kind).set_cache_budget(bytes);
    }

    pub(crate) fn allow_oversubscription(&self, allow: bool) {
        self.oversubscribe.store(allow, Ordering::Relaxed);
    }

    fn pool(&self, kind: MemoryKind) -> &Arc<Pool> {
        match kind {
            MemoryKind::Device => &self.device,
            MemoryKind::Mapped => &self.mapped,
            MemoryKind::Unified => &self.unified,
        }
    }
}

/// Copies come in all sizes, and coarse classes let them share blocks.
fn staging_room(bytes: usize) -> usize {
    if bytes <= 16 * MIB { bytes.next_power_of_two().max(4096) } else { bytes }
}
