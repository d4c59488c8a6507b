//! All the memory of one device, and what to do when it runs short.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytemuck::Pod;
use gpumem_sys::{CUDA_ERROR_OUT_OF_MEMORY, CUdevice};

use super::accounts::MemoryUsage;
use super::allocation::Allocation;
use super::block::{Block, MemoryKind};
use super::driver_pool::DriverPool;
use super::policy::Policy;
use super::pool::{Charge, Pool};
use super::registry::{BlockRegistry, LiveAllocation};
use super::segments::Segments;
use super::source::{self, Request, Source};
use super::subscription::Subscription;
use super::virtual_memory::VirtualMemory;
use crate::context::Context;
use crate::error::{ErrorKind, Result};
use crate::order::Timeline;
use crate::resident::ResidentKernels;
use crate::retire::RetirementQueue;
use crate::sync::outside_locks;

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
    /// Copies leave this much staging beyond its budget, or a loop with such a host view would pin it anew each time.
    largest_view: AtomicUsize,
    /// For growable arrays, if the driver has it. A failure to find out is an error only for those.
    pub(super) virtual_on_card: Result<Option<Arc<VirtualMemory>>>,
    subscription: Subscription,
    registry: BlockRegistry,
}

impl Heap {
    /// `pool_timeline` orders the allocations and frees of the driver's pool, on a card that has pools.
    pub(crate) fn new(
        context: &Arc<Context>,
        (resident, retired): (&Arc<ResidentKernels>, &Arc<RetirementQueue>),
        pool_timeline: Option<Arc<Timeline>>,
    ) -> Result<Arc<Self>> {
        let (on_host, virtual_on_card) =
            (VirtualMemory::on_host(context)?, VirtualMemory::on_device(context));
        let pinned = || {
            on_host
                .as_ref()
                .map_or(Source::Pinned, |memory| Source::Virtual(Segments::new(context, memory).into()))
        };
        let managed = if context.info.concurrent_managed_access { Source::Managed } else { pinned() };
        let on_card = pool_timeline.map(DriverPool::new).transpose()?.map_or(Source::Plain, Source::Pooled);
        let pool = |source, cache_budget, frees_from| {
            let policy = Policy::new(&source, cache_budget, frees_from);
            Pool::new(context, (resident, retired), source, policy)
        };
        Ok(Arc::new(Self {
            context: context.clone(),
            device: pool(on_card, 256 * MIB, MIB),
            mapped: pool(pinned(), 1024 * MIB, MIB),
            unified: pool(managed, 256 * MIB, MIB),
            // Only a host view takes a block this large, so no copy makes a free that waits for every kernel.
            staging: pool(pinned(), 512 * MIB, 16 * MIB + 1),
            largest_view: AtomicUsize::new(0),
            virtual_on_card,
            subscription: Subscription::default(),
            registry: BlockRegistry::default(),
        }))
    }

    /// Readies a stream for work on this heap's memory.
    pub(crate) fn introduce(&self, timeline: &Timeline) -> Result<()> {
        self.driver_pool().map_or(Ok(()), |pool| pool.introduce(timeline))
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
        follower: Option<&Arc<Timeline>>,
    ) -> Result<Allocation> {
        self.allocate_from(self.pool(kind), bytes, bytes, follower)
    }

    /// Idle pinned memory for a copy.
    pub(crate) fn staging(&self, bytes: usize) -> Result<Allocation> {
        let size = staging_room(bytes);
        let allocation = self.allocate_from(&self.staging, bytes, size, None)?;
        if size >= self.staging.policy.frees_from {
            self.largest_view.fetch_max(size, Ordering::Relaxed);
        } else {
            self.staging.shed(size, self.largest_view.load(Ordering::Relaxed))?;
        }
        Ok(allocation)
    }

    /// Like [`Self::staging`], but gives `None` where that would have to pin or to free memory, which can block.
    pub(crate) fn cached_staging(&self, bytes: usize) -> Result<Option<Allocation>> {
        self.context.check_usable()?;
        if bytes == 0 {
            return self.staging(0).map(Some);
        }
        let request = Request { size: self.staging.block_size(staging_room(bytes)), follower: None };
        let block = self.staging.take_clear(bytes, request)?;
        Ok(block.map(|block| Allocation::pooled(&self.staging, block, bytes)))
    }

    /// Idle pinned memory for a caller that always asks for one small size.
    pub(crate) fn small_staging(&self, bytes: usize) -> Result<Allocation> {
        self.allocate_from(&self.staging, bytes, bytes, None)
    }

    /// Pins a vector's elements where they are, or copies them if it could not be unpinned. Takes it on success.
    pub(crate) fn pin<T: Pod + Send + Sync>(&self, vec: &mut Vec<T>) -> Result<Allocation> {
        let (pool, bytes) = (&self.mapped, size_of_val(vec.as_slice()));
        self.context.check_usable()?;
        if bytes > 0 && !pool.may_pin_in_place(bytes)? {
            let copy = self.allocate_from(pool, bytes, bytes, None)?;
            let to = copy.region().host().expect("the host can see mapped memory");
            // SAFETY: the block is idle, ours alone, and large enough.
            unsafe { to.as_ptr().copy_from_nonoverlapping(vec.as_ptr().cast(), bytes) };
            *vec = Vec::new();
            return Ok(copy);
        }
        self.allocate_with(pool, bytes, || {
            let (reservation, request) = (pool.reserve(bytes)?, Request { size: bytes, follower: None });
            let keep = pool.make_room(bytes, request)?;
            pool.source.shrink(keep)?;
            let block =
                self.or_trim_and_retry(bytes, || source::register(&self.context, &pool.resident, vec))?;
            reservation.keep(bytes);
            Ok(self.adopt(pool, block))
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
        let pool = &self.device;
        pool.when_there_is_room(|| {
            let reservation = pool.reserve(bytes)?;
            let keep = pool.make_room(bytes, Request { size: bytes, follower: None })?;
            pool.source.shrink(keep)?;
            self.or_trim_and_retry(bytes, &mut obtain)?;
            reservation.keep(bytes);
            Ok(Charge { pool: pool.clone(), bytes })
        })
    }

    /// Like [`Self::charge`], for memory that is waiting to be freed and so counts already.
    pub(crate) fn charge_again(&self, bytes: usize) -> Result<Charge> {
        let pool = &self.device;
        pool.when_there_is_room(|| pool.reserve(bytes))?.keep(bytes);
        Ok(Charge { pool: pool.clone(), bytes })
    }

    /// Fails unless the limit has room for this much more device memory.
    pub(crate) fn check_room(&self, bytes: usize) -> Result<()> {
        self.device.when_there_is_room(|| self.device.reserve(bytes).map(drop))
    }

    /// Waits until the allocations so far have happened, apart from those behind a stream's work. That takes no kernel.
    pub(crate) fn wait_for_allocations(&self) -> Result<()> {
        self.driver_pool().map_or(Ok(()), DriverPool::wait_for_allocations)
    }

    /// Lets another card reach the memory from our pool.
    pub(crate) fn share_with(&self, guest: CUdevice) -> Result<()> {
        self.driver_pool().map_or(Ok(()), |pool| pool.share_with(guest))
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
        follower: Option<&Arc<Timeline>>,
    ) -> Result<Allocation> {
        self.allocate_with(pool, bytes, || {
            let on_card = pool.source.kind() == MemoryKind::Device;
            if room > if on_card { self.context.info.total_memory } else { isize::MAX as usize } {
                return Err(ErrorKind::OutOfMemory { bytes }.into());
            }
            let request = Request { size: pool.block_size(room), follower };
            pool.take_clear(bytes, request)?.map_or_else(|| self.miss(pool, bytes, request), Ok)
        })
    }

    /// `get` gives a block, and counts `bytes` as in use.
    fn allocate_with(
        &self,
        pool: &Arc<Pool>,
        bytes: usize,
        get: impl FnMut() -> Result<Box<Block>>,
    ) -> Result<Allocation> {
        self.context.check_usable()?;
        Ok(if bytes == 0 {
            Allocation::empty(&self.context, pool.source.kind())
        } else {
            Allocation::pooled(pool, pool.when_there_is_room(get)?, bytes)
        })
    }

    fn miss(&self, pool: &Pool, bytes: usize, request: Request) -> Result<Box<Block>> {
        let reservation = pool.reserve(bytes)?;
        let block = match pool.take_finished(request.size) {
            Some(block) => block,
            None => {
                let keep = pool.make_room(bytes, request)?;
                let obtain = || {
                    self.check_subscription(pool)
                        .and_then(|()| pool.source.obtain(&self.context, request, keep))
                };
                let block = self.or_trim_and_retry(bytes, obtain)?;
                self.adopt(pool, Block { tenure: pool.note_miss(request.size), ..block })
            }
        };
        reservation.keep(request.size);
        Ok(block)
    }

    /// If memory is short, frees all that can be freed and tries once more.
    fn or_trim_and_retry<T>(&self, bytes: usize, mut obtain: impl FnMut() -> Result<T>) -> Result<T> {
        let mut attempt = || match obtain() {
            Err(error) if error.is_driver(CUDA_ERROR_OUT_OF_MEMORY) => {
                Err(ErrorKind::OutOfMemory { bytes }.into())
            }
            outcome => outcome,
        };
        match attempt() {
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::OutOfMemory { .. } | ErrorKind::Oversubscribed { .. }
                ) =>
            {
                self.trim().and_then(|()| attempt())
            }
            outcome => outcome,
        }
    }

    /// Lists a new block, so that it is reported while an array has it.
    fn adopt(&self, pool: &Pool, block: Block) -> Box<Block> {
        let (kind, bytes, address) = (pool.source.kind(), block.capacity, block.address);
        outside_locks(move || tracing::debug!(?kind, bytes, address, "new block from the driver"));
        if !std::ptr::eq(pool, &*self.staging) {
            self.registry.add(&block, kind);
        }
        Box::new(block)
    }

    fn check_subscription(&self, pool: &Pool) -> Result<()> {
        if matches!(*pool.source, Source::Managed) {
            self.subscription.check(pool, &self.device)
        } else {
            Ok(())
        }
    }

    /// Frees the caches, and all else that has been dropped, waiting for its last uses.
    pub(crate) fn trim(&self) -> Result<()> {
        self.context.check_usable()?;
        self.pools().try_for_each(|pool| pool.trim())?;
        self.device.retired.trim()
    }

    /// The bytes of dropped arrays that have not been freed.
    pub(crate) fn not_freed(&self) -> usize {
        self.pools().map(|pool| pool.not_freed()).sum()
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
        self.pool(kind).state.lock().accounts.limit = bytes;
    }

    pub(crate) fn set_cache_budget(&self, kind: MemoryKind, bytes: usize) {
        self.pool(kind).state.lock().accounts.cache_budget = Some(bytes);
    }

    pub(crate) fn set_room_timeout(&self, kind: MemoryKind, timeout: Option<Duration>) {
        self.pool(kind).state.lock().accounts.room_timeout = timeout;
    }

    pub(crate) fn allow_oversubscription(&self, allow: bool) {
        self.subscription.is_unchecked.store(allow, Ordering::Relaxed);
    }

    fn driver_pool(&self) -> Option<&DriverPool> {
        if let Source::Pooled(pool) = &*self.device.source { Some(pool) } else { None }
    }

    fn pools(&self) -> impl Iterator<Item = &Arc<Pool>> {
        [&self.device, &self.mapped, &self.unified, &self.staging].into_iter()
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
