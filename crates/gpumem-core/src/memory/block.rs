//! A piece of memory together with its unfinished uses.

use std::any::Any;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use gpumem_sys::CUdeviceptr;

use crate::context::Context;
use crate::order::Tracker;

/// The alignment of every allocation that gpumem makes, and so the largest that an element may have.
pub const MAX_ALIGN: usize = 256;

/// The three memories.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MemoryKind {
    /// The card's own memory: fastest for kernels, and copied for the host.
    Device,
    /// Pinned host memory, which kernels reach across the bus.
    Mapped,
    /// Managed memory, which the driver moves to whoever touches it.
    Unified,
}

impl MemoryKind {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Device => "device",
            Self::Mapped => "pinned host",
            Self::Unified => "managed",
        }
    }
}

/// Dropping a block leaks it, which is safe whatever the GPU is doing. Its `Source` frees it.
#[derive(Debug)]
pub(super) struct Block {
    /// Where kernels see it.
    pub(super) address: CUdeviceptr,
    /// Where the host sees it, if it does.
    pub(super) host: Option<NonNull<u8>>,
    pub(super) capacity: usize,
    pub(super) tracker: Tracker,
    /// Cleared once the block differs from a new one of its size.
    pub(super) reusable: AtomicBool,
    /// The owner of the user's own memory that we pinned.
    pub(super) registered: Option<ManuallyDrop<Box<dyn Any + Send + Sync>>>,
}

// SAFETY: the pointer is to memory that the block owns, and the tracker's locks guard each use of it.
unsafe impl Send for Block {}
// SAFETY: as for `Send`.
unsafe impl Sync for Block {}

impl Block {
    pub(super) fn new(
        context: &Arc<Context>,
        address: CUdeviceptr,
        host: Option<NonNull<u8>>,
        capacity: usize,
    ) -> Self {
        Self {
            address,
            host,
            capacity,
            tracker: Tracker::new(context),
            reusable: true.into(),
            registered: None,
        }
    }

    /// No memory, at a host address that is good for an empty slice of any element type.
    pub(super) fn empty(context: &Arc<Context>) -> Self {
        Self::new(context, 0, NonNull::new(std::ptr::without_provenance_mut(MAX_ALIGN)), 0)
    }
}
