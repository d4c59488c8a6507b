//! An owned block, and borrowed ranges of it.

use std::any::Any;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use gpumem_sys::CUdeviceptr;

use super::block::{Block, MemoryKind};
use super::pool::Pool;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::handle::{OpenTimeline, Owner};
use crate::order::{Access, Claim, HostLock, Mode, Reservation, Timeline, Tracker, WHOLE};
use crate::retire::{Foreign, Reaper};
use crate::wait::Deadline;

#[derive(Debug)]
pub(crate) struct Allocation {
    block: ManuallyDrop<Box<Block>>,
    len: usize,
    /// What the memory really is, which for a unified array may be mapped.
    kind: MemoryKind,
    home: Home,
}

#[derive(Debug)]
enum Home {
    Pool(Arc<Pool>),
    /// Somebody else's. It is `None` only while it is dropped.
    Foreign(Arc<Reaper>, Option<Box<Foreign>>),
    /// Not ours to free. The owner, if there is any memory, outlasts the operations on it.
    Elsewhere {
        _owner: Option<Arc<dyn Any + Send + Sync>>,
        is_constant: bool,
    },
}

impl Allocation {
    pub(super) fn pooled(pool: &Arc<Pool>, block: Box<Block>, len: usize) -> Self {
        block.tracker.label.bytes.store(len, Ordering::Relaxed);
        tracing::trace!(kind = ?pool.source.kind(), bytes = len, address = block.address, "allocating");
        Self {
            block: ManuallyDrop::new(block),
            len,
            kind: pool.source.kind(),
            home: Home::Pool(pool.clone()),
        }
    }

    pub(super) fn foreign(reaper: &Arc<Reaper>, foreign: Foreign, block: Block, kind: MemoryKind) -> Self {
        let (len, home) = (block.capacity, Home::Foreign(reaper.clone(), Some(Box::new(foreign))));
        block.tracker.label.bytes.store(len, Ordering::Relaxed);
        tracing::trace!(?kind, bytes = len, address = block.address, "wrapping foreign memory");
        Self { block: ManuallyDrop::new(Box::new(block)), len, kind, home }
    }

    /// The stream that foreign memory was wrapped with.
    pub(crate) fn home_stream(&self) -> Option<&OpenTimeline> {
        let Home::Foreign(_, foreign) = &self.home else { return None };
        foreign.as_ref().map(|foreign| &foreign.stream)
    }

    /// The place of foreign memory's owner.
    pub(crate) fn owner(&mut self) -> Option<&mut Option<Owner>> {
        let Home::Foreign(_, foreign) = &mut self.home else { return None };
        foreign.as_mut().map(|foreign| &mut foreign.owner)
    }

    pub(super) fn empty(context: &Arc<Context>, kind: MemoryKind) -> Self {
        let block = ManuallyDrop::new(Box::new(Block::empty(context)));
        Self { block, len: 0, kind, home: Home::Elsewhere { _owner: None, is_constant: false } }
    }

    /// Tracks device memory that belongs to `owner`.
    ///
    /// # Safety
    /// The memory stays valid while `owner` lives and until the operations on it have finished.
    pub(crate) unsafe fn owned_by(
        owner: Arc<dyn Any + Send + Sync>,
        context: &Arc<Context>,
        address: CUdeviceptr,
        len: usize,
        is_constant: bool,
    ) -> Self {
        let block = ManuallyDrop::new(Box::new(Block::new(context, address, None, len)));
        Self {
            block,
            len,
            kind: MemoryKind::Device,
            home: Home::Elsewhere { _owner: Some(owner), is_constant },
        }
    }

    /// Whether it may be in constant memory, which only the driver's own copies and fills can write.
    pub(crate) fn is_constant(&self) -> bool {
        matches!(self.home, Home::Elsewhere { is_constant: true, .. })
    }

    pub(crate) fn end_initialization(&mut self) {
        self.block.tracker.end_initialization();
    }

    /// Whether that stream could use it with no wait, as far as is known without the driver.
    #[inline]
    pub(crate) fn is_clear_for(&mut self, follower: &Timeline) -> bool {
        self.block.tracker.is_clear_for(Some(follower))
    }

    pub(crate) fn change_hands(&mut self) {
        self.block.tracker.change_hands();
    }

    #[inline]
    pub(crate) fn region(&self) -> Region<'_> {
        Region { allocation: self, start: 0, len: self.len }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let foreign = if let Home::Foreign(_, foreign) = &mut self.home { foreign.take() } else { None };
        // Only the reaper may drop an owner. If a `tracing` subscriber panics before that, it leaks.
        let foreign = ManuallyDrop::new(foreign);
        if self.block.tracker.context.is_inherited() {
            return;
        }
        // SAFETY: the field is not used again.
        let block = unsafe { ManuallyDrop::take(&mut self.block) };
        let label = &block.tracker.label;
        tracing::trace!(
            bytes = self.len,
            address = block.address,
            label = label.name().as_deref(),
            "retiring"
        );
        label.clear();
        match (&self.home, ManuallyDrop::into_inner(foreign)) {
            (Home::Pool(pool), _) => pool.retire(block, self.len),
            (Home::Foreign(reaper, _), Some(foreign)) if foreign.owner.is_some() => {
                reaper.retire(*foreign, block)
            }
            _ => {}
        }
    }
}

/// A range of bytes in an allocation. It grants nothing: each use is checked and ordered when made.
#[derive(Debug, Clone, Copy)]
pub struct Region<'a> {
    allocation: &'a Allocation,
    start: usize,
    len: usize,
}

impl<'a> Region<'a> {
    /// Its size in bytes.
    #[inline]
    pub fn len(self) -> usize {
        self.len
    }

    /// Whether it has no bytes.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// Where kernels see it.
    #[inline]
    pub fn address(self) -> u64 {
        self.allocation.block.address + self.start as u64
    }

    /// Whether both kernels and the host see it at a multiple of `align`.
    pub fn is_aligned_to(self, align: usize) -> bool {
        self.address().is_multiple_of(align as u64)
            && self.host().is_none_or(|host| host.addr().get() % align == 0)
    }

    /// Some of its bytes.
    ///
    /// # Panics
    /// If the range does not lie within it.
    #[inline]
    #[must_use]
    pub fn part(self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len);
        Self { allocation: self.allocation, start: self.start + range.start, len: range.len() }
    }

    /// The memory that it is in.
    pub fn kind(self) -> MemoryKind {
        self.allocation.kind
    }

    /// Where the host sees it, if it does. Touching it takes a lock, or a protocol with the kernel.
    #[inline]
    pub fn host(self) -> Option<NonNull<u8>> {
        // SAFETY: a region lies within its block.
        self.allocation.block.host.map(|host| unsafe { host.add(self.start) })
    }

    #[inline]
    pub(crate) fn tracker(self) -> &'a Tracker {
        &self.allocation.block.tracker
    }

    #[inline]
    pub(crate) fn access(self, mode: Mode) -> Access<'a> {
        self.tracker().access(self.claim(mode))
    }

    #[inline]
    pub(crate) fn lock(self, mode: Mode, deadline: Deadline) -> Result<HostLock<'a>> {
        self.tracker().lock(self.claim(mode), deadline)
    }

    pub(crate) fn reserve(self, mode: Mode) -> Result<Reservation> {
        self.tracker().reserve(self.claim(mode))
    }

    /// Its allocation's label.
    pub fn label(self) -> Option<Arc<str>> {
        self.tracker().label.name()
    }

    /// Sets that.
    pub fn set_label(self, label: &str) {
        self.tracker().label.set_name(label);
    }

    /// Puts that on an error which has none.
    pub fn blame(self, error: Error) -> Error {
        self.tracker().blame(error)
    }

    pub(crate) fn is_constant(self) -> bool {
        self.allocation.is_constant()
    }

    pub(crate) fn overlaps(self, other: Region) -> bool {
        std::ptr::eq(self.allocation, other.allocation)
            && self.start.max(other.start) < (self.start + self.len).min(other.start + other.len)
    }

    pub(super) fn block(self) -> &'a Block {
        &self.allocation.block
    }

    #[inline]
    pub(crate) fn claim(self, mode: Mode) -> Claim {
        let is_whole = self.len == self.allocation.len && self.len != 0;
        Claim { range: if is_whole { WHOLE } else { self.start..self.start + self.len }, mode }
    }
}
