//! Device memory from a stream-ordered pool of our own, which splits and merges blocks for us.
//!
//! Its calls go to a stream that has no other work, and that therefore waits for nothing. There is one exception. A
//! block that only the allocating stream is still using is freed on that stream, and while that free is unfinished,
//! the stream's allocations are made there too. So a host that runs ahead of the card needs no more memory for that.

use std::sync::Arc;
use std::time::Duration;

use gpumem_sys::*;

use super::block::Block;
use crate::context::cuda;
use crate::error::{ErrorKind, Result};
use crate::order::{Claim, Event, Mode, Point, Points, Timeline, WHOLE, submit};
use crate::sync::Mutex;
use crate::wait::Deadline;

/// How long an allocation waits for the pool's own stream, so that the frees on it can be trimmed.
const FREES_TAKE: Duration = Duration::from_micros(200);

const OVERWRITE: Claim = Claim { range: WHOLE, mode: Mode::Write };

#[derive(Debug)]
pub(super) struct DriverPool {
    raw: CUmemoryPool,
    timeline: Arc<Timeline>,
    /// The last free on each user's stream, until it is known to have happened.
    frees: Mutex<Vec<Point>>,
}

impl DriverPool {
    pub(super) fn new(timeline: Arc<Timeline>) -> Result<Self> {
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
        let pool = Self { raw, timeline, frees: Mutex::default() };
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

    /// Gives the block its memory. That counts as a write, so that nothing touches it before it has happened.
    pub(super) fn allocate(&self, block: &mut Block, follower: Option<&Arc<Timeline>>) -> Result<()> {
        let is_freeing = |follower: &&Arc<Timeline>| {
            let is_unfinished =
                |free: &Point| Arc::ptr_eq(&free.timeline, follower) && !follower.has_passed(free.number);
            self.frees.lock().iter().any(is_unfinished)
        };
        let timeline =
            follower.filter(is_freeing).filter(|follower| takes_work(follower)).unwrap_or(&self.timeline);
        let (address, bytes) = (&mut block.address, block.capacity);
        // SAFETY: the pointer is valid, and we own the pool.
        submit(timeline, &mut [block.tracker.access(OVERWRITE)], |current, stream| unsafe {
            cuda!(current, cuMemAllocFromPoolAsync(address, bytes, self.raw, stream))
        })
        .map(drop)
    }

    /// # Safety
    /// The block is from this pool, its operations have finished, and it is not used again.
    pub(super) unsafe fn free(&self, block: &Block) -> Result<()> {
        // SAFETY: the caller's promise.
        submit(&self.timeline, &mut [], |current, stream| unsafe {
            cuda!(current, cuMemFreeAsync(block.address, stream))
        })
        .map(drop)
    }

    /// Frees a block behind the work of a stream, and says whether it could.
    ///
    /// # Safety
    /// The block is from this pool, and is not used again if this gives `true`.
    pub(super) unsafe fn free_behind(&self, block: &mut Block, follower: &Arc<Timeline>) -> Result<bool> {
        if !(block.tracker.is_clear_for(Some(follower)) && takes_work(follower)) {
            return Ok(false);
        }
        // SAFETY: the caller's promise. The block's unfinished operations are all on this stream.
        let number = submit(follower, &mut [block.tracker.access(OVERWRITE)], |current, stream| unsafe {
            cuda!(current, cuMemFreeAsync(block.address, stream))
        })?;
        self.forget_finished_frees();
        let mut frees = self.frees.lock();
        match frees.iter_mut().find(|free| Arc::ptr_eq(&free.timeline, follower)) {
            Some(free) => free.number = free.number.max(number),
            None => frees.push(Point { timeline: follower.clone(), number }),
        }
        Ok(true)
    }

    /// They are dropped outside the lock, because letting go of a timeline can call the driver.
    fn forget_finished_frees(&self) {
        let has_happened = |free: &mut Point| free.timeline.has_passed(free.number);
        let _finished: Vec<Point> = self.frees.lock().extract_if(.., has_happened).collect();
    }

    /// Makes a new stream follow every allocation so far. It would be right without this, but
    /// compute-sanitizer credits a stream with no synchronisation from before its creation.
    pub(super) fn introduce(&self, new: &Timeline) -> Result<()> {
        let (current, event) = (new.context.enter()?, Event::new(&new.context, CU_EVENT_DISABLE_TIMING)?);
        // SAFETY: we own the event and both streams.
        unsafe {
            cuda!(current, cuEventRecord(event.raw, self.timeline.raw))?;
            cuda!(current, cuStreamWaitEvent(new.raw, event.raw, 0))
        }
    }

    /// Memory from a pool ignores the peer access of contexts.
    pub(super) fn share_with(&self, guest: CUdevice) -> Result<()> {
        let location = CUmemLocation { type_: CU_MEM_LOCATION_TYPE_DEVICE, id: guest };
        let (current, access) = (
            self.timeline.context.enter()?,
            CUmemAccessDesc { location, flags: CU_MEM_ACCESS_FLAGS_PROT_READWRITE },
        );
        // SAFETY: we own the pool, and the pointer is valid.
        unsafe { cuda!(current, cuMemPoolSetAccess(self.raw, &access, 1)) }
    }

    /// Waits for the allocations on its own stream, which takes no kernel.
    pub(super) fn wait_for_allocations(&self) -> Result<()> {
        self.timeline.wait_for_all(Deadline::Forever)
    }

    /// The bytes that the driver keeps for us beyond our blocks.
    pub(super) fn spare(&self) -> Result<usize> {
        let reserved = self.get(CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT)?;
        Ok(reserved.saturating_sub(self.get(CU_MEMPOOL_ATTR_USED_MEM_CURRENT)?) as usize)
    }

    /// Gives the spare bytes beyond `keep` back to the system, as far as their frees have happened.
    pub(super) fn shrink(&self, keep: usize) -> Result<()> {
        if keep == usize::MAX || self.spare()? <= keep {
            return Ok(());
        }
        match self.timeline.wait_for_all(Deadline::at_most(FREES_TAKE)) {
            Err(error) if !matches!(error.kind(), ErrorKind::TimedOut) => Err(error),
            _ => self.trim_to(self.get(CU_MEMPOOL_ATTR_USED_MEM_CURRENT)? as usize + keep),
        }
    }

    /// Waits for the frees, and gives all the spare bytes back to the system.
    pub(super) fn trim(&self) -> Result<()> {
        let frees = self.frees.lock().clone();
        frees
            .into_iter()
            .chain([Point::last_of(&self.timeline)])
            .collect::<Points>()
            .wait_where_possible()?;
        self.forget_finished_frees();
        self.trim_to(0)
    }

    /// The pool counts a free only once the host has synchronised with it, as each of our waits does at its end.
    fn trim_to(&self, bytes: usize) -> Result<()> {
        let current = self.timeline.context.enter()?;
        // SAFETY: we own the pool.
        unsafe { cuda!(current, cuMemPoolTrimTo(self.raw, bytes)) }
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

/// A stream that somebody is capturing takes none.
fn takes_work(timeline: &Timeline) -> bool {
    timeline.context.enter().and_then(|current| timeline.check_not_captured(&current)).is_ok()
}
