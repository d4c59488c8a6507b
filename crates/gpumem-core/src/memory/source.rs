//! Getting blocks from the driver and giving them back.

use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::Arc;

use bytemuck::Pod;
use gpumem_sys::*;

use super::block::{Block, MemoryKind};
use crate::context::{Context, Current, cuda};
use crate::error::Result;
use crate::order::{Claim, Event, Mode, Timeline, WHOLE, submit};
use crate::resident::ResidentKernels;
use crate::retire::Lane;
use crate::sync::outside_locks;
use crate::wait::Deadline;

#[derive(Debug)]
pub(super) enum Source {
    /// Device memory from `cuMemAllocFromPoolAsync`. Alone among these, its frees do not wait for running kernels.
    Pooled(DriverPool),
    /// Device memory from `cuMemAlloc`, on a card without pools.
    Plain,
    /// `cuMemHostAlloc`
    Pinned,
    /// `cuMemAllocManaged`
    Managed,
}

/// A stream-ordered pool of our own. The device lends it a stream that has no other work. Only idle blocks are
/// freed, so that stream waits for nothing, and no user's stream ever waits for a free.
#[derive(Debug)]
pub(super) struct DriverPool {
    raw: CUmemoryPool,
    timeline: Arc<Timeline>,
}

impl Source {
    /// `timeline` is that of the driver's pool, on a card that has pools.
    pub(super) fn for_device_memory(timeline: Option<Arc<Timeline>>) -> Result<Self> {
        timeline.map_or(Ok(Self::Plain), |timeline| DriverPool::new(timeline).map(Self::Pooled))
    }

    /// Where its blocks wait to be freed.
    pub(super) fn lane(&self) -> Lane {
        if matches!(self, Self::Pooled(_)) { Lane::Quick } else { Lane::DeviceWide }
    }

    pub(super) fn kind(&self) -> MemoryKind {
        match self {
            Self::Pooled(_) | Self::Plain => MemoryKind::Device,
            Self::Pinned => MemoryKind::Mapped,
            Self::Managed => MemoryKind::Unified,
        }
    }

    pub(super) fn obtain(&self, context: &Arc<Context>, bytes: usize) -> Result<Block> {
        let current = context.enter()?;
        let mut block = Block::new(context, 0, None, bytes);
        let address = &mut block.address;
        // SAFETY: the pointer is valid, and we own the pool. `submit` records the pool's allocation
        // as a write, so that nothing touches the memory before it has happened.
        unsafe {
            match self {
                Self::Pooled(pool) => {
                    let allocation = block.tracker.access(Claim { range: WHOLE, mode: Mode::Write });
                    submit(&pool.timeline, &mut [allocation], |current, stream| {
                        cuda!(current, cuMemAllocFromPoolAsync(address, bytes, pool.raw, stream))
                    })?;
                }
                Self::Plain => cuda!(current, cuMemAlloc_v2(address, bytes))?,
                Self::Pinned => *address = current.allocate_pinned(bytes)? as CUdeviceptr,
                Self::Managed => cuda!(current, cuMemAllocManaged(address, bytes, CU_MEM_ATTACH_GLOBAL))?,
            }
        }
        if matches!(self, Self::Pinned | Self::Managed) {
            block.host = NonNull::new(block.address as *mut u8);
        }
        Ok(block)
    }

    /// Frees a block.
    ///
    /// # Safety
    /// It came from this source or from [`register`], and all its operations have finished.
    pub(super) unsafe fn release(&self, block: Block, current: &Current) -> Result<()> {
        let (kind, bytes, address) = (self.kind(), block.capacity, block.address);
        outside_locks(move || tracing::debug!(?kind, bytes, address, "freeing a block"));
        let host = block.host.map_or(std::ptr::null_mut(), |host| host.as_ptr().cast());
        // SAFETY: the caller's promise. A registered block's owner is dropped only once it is unpinned.
        unsafe {
            match (block.registered, self) {
                (Some(owner), _) => {
                    cuda!(current, cuMemHostUnregister(host)).map(|()| drop(ManuallyDrop::into_inner(owner)))
                }
                (None, Self::Pooled(pool)) => submit(&pool.timeline, &mut [], |current, stream| {
                    cuda!(current, cuMemFreeAsync(block.address, stream))
                })
                .map(drop),
                (None, Self::Plain | Self::Managed) => cuda!(current, cuMemFree_v2(block.address)),
                (None, Self::Pinned) => cuda!(current, cuMemFreeHost(host)),
            }
        }
    }

    /// Makes a new stream follow every allocation so far. It would be right without this, but
    /// compute-sanitizer credits a stream with no synchronisation from before its creation.
    pub(super) fn introduce(&self, new: &Timeline) -> Result<()> {
        let Self::Pooled(pool) = self else { return Ok(()) };
        let (current, event) = (new.context.enter()?, Event::new(&new.context, CU_EVENT_DISABLE_TIMING)?);
        // SAFETY: we own the event and both streams.
        unsafe {
            cuda!(current, cuEventRecord(event.raw, pool.timeline.raw))?;
            cuda!(current, cuStreamWaitEvent(new.raw, event.raw, 0))
        }
    }

    /// Memory from a pool ignores the peer access of contexts.
    pub(super) fn share_with(&self, guest: CUdevice) -> Result<()> {
        let Self::Pooled(pool) = self else { return Ok(()) };
        let location = CUmemLocation { type_: CU_MEM_LOCATION_TYPE_DEVICE, id: guest };
        let (current, access) = (
            pool.timeline.context.enter()?,
            CUmemAccessDesc { location, flags: CU_MEM_ACCESS_FLAGS_PROT_READWRITE },
        );
        // SAFETY: we own the pool, and the pointer is valid.
        unsafe { cuda!(current, cuMemPoolSetAccess(pool.raw, &access, 1)) }
    }

    pub(super) fn wait_for_allocations(&self, deadline: Deadline) -> Result<()> {
        let Self::Pooled(pool) = self else { return Ok(()) };
        pool.timeline.wait_for_all(deadline)
    }

    /// The bytes that the driver keeps for us beyond our blocks.
    pub(super) fn spare(&self) -> Result<usize> {
        let Self::Pooled(pool) = self else { return Ok(0) };
        let reserved = pool.get(CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT)?;
        Ok(reserved.saturating_sub(pool.get(CU_MEMPOOL_ATTR_USED_MEM_CURRENT)?) as usize)
    }

    /// Gives the spare bytes back to the system.
    pub(super) fn trim(&self) -> Result<()> {
        let Self::Pooled(pool) = self else { return Ok(()) };
        let current = pool.timeline.context.enter()?;
        // SAFETY: we own both. The pool counts a free only once the host has synchronised with it.
        unsafe {
            cuda!(current, cuStreamSynchronize(pool.timeline.raw))?;
            cuda!(current, cuMemPoolTrimTo(pool.raw, 0))
        }
    }
}

/// Pins exactly a vector's elements. On success the block takes it.
pub(super) fn register<T: Pod + Send + Sync>(
    context: &Arc<Context>,
    resident: &ResidentKernels,
    vec: &mut Vec<T>,
) -> Result<Block> {
    let current = context.enter()?;
    let (bytes, host) = (size_of_val(vec.as_slice()), vec.as_mut_ptr().cast::<std::ffi::c_void>());
    let mut block = Block::new(context, 0, NonNull::new(host.cast()), bytes);
    // SAFETY: the elements stay where they are when the vector moves. They are unpinned before the
    // caller has them back, and if that fails the caller gets a copy.
    unsafe {
        cuda!(
            current,
            cuMemHostRegister_v2(host, bytes, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP)
        )?;
        if let Err(error) = cuda!(current, cuMemHostGetDevicePointer_v2(&mut block.address, host, 0)) {
            if resident.synchronize(|| cuda!(current, cuMemHostUnregister(host))).is_err() {
                let copy = vec.clone();
                std::mem::forget(std::mem::replace(vec, copy));
            }
            return Err(error);
        }
    }
    block.reusable = false.into();
    block.registered = Some(ManuallyDrop::new(Box::new(std::mem::take(vec))));
    Ok(block)
}

impl DriverPool {
    fn new(timeline: Arc<Timeline>) -> Result<Self> {
        let context = timeline.context.clone();
        let current = context.enter()?;
        let properties = CUmemPoolProps {
            allocType: CU_MEM_ALLOCATION_TYPE_PINNED,
            location: CUmemLocation { type_: CU_MEM_LOCATION_TYPE_DEVICE, id: context.device },
            ..Default::default()
        };
        let mut raw = CUmemoryPool::default();
        // SAFETY: the pointers are valid.
        unsafe { cuda!(current, cuMemPoolCreate(&mut raw, &properties)) }?;
        let pool = Self { raw, timeline };
        // Otherwise the pool gives its memory back at every synchronisation, and adds waits of its own.
        let (mut keep_all, mut off) = (u64::MAX, 0_i32);
        // SAFETY: each value has its attribute's type.
        unsafe {
            cuda!(
                current,
                cuMemPoolSetAttribute(raw, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, (&raw mut keep_all).cast())
            )?;
            let attribute = CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES;
            cuda!(current, cuMemPoolSetAttribute(raw, attribute, (&raw mut off).cast()))?;
        }
        Ok(pool)
    }

    fn get(&self, attribute: u32) -> Result<u64> {
        let (current, mut value) = (self.timeline.context.enter()?, 0_u64);
        // SAFETY: we ask only for 64-bit attributes.
        unsafe { cuda!(current, cuMemPoolGetAttribute(self.raw, attribute, (&raw mut value).cast())) }?;
        Ok(value)
    }
}

impl Drop for DriverPool {
    fn drop(&mut self) {
        // SAFETY: we own the pool. The driver keeps it until any outstanding block is freed.
        self.timeline.context.clean_up(|current| unsafe { cuda!(current, cuMemPoolDestroy(self.raw)) });
    }
}
