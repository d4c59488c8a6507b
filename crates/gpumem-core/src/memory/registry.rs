//! The report of live allocations.

use std::fmt;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use super::block::{Block, MemoryKind};
use crate::order::Label;
use crate::sync::Mutex;

/// One array that is alive, or the memory of a live object, an arena or the like.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct LiveAllocation {
    /// The label that it was given.
    pub label: Option<String>,
    /// The memory that it is in.
    pub kind: MemoryKind,
    /// Where kernels see it.
    pub address: u64,
    /// Its size.
    pub bytes: usize,
}

/// Every block that has been made. Only new blocks take its lock.
#[derive(Debug, Default)]
pub(super) struct BlockRegistry(Mutex<Vec<(Weak<Label>, MemoryKind, u64)>>);

impl BlockRegistry {
    pub(super) fn add(&self, block: &Block, kind: MemoryKind) {
        let mut blocks = self.0.lock();
        // Pruning only when the list is full costs a constant for each block.
        if blocks.len() == blocks.capacity() {
            blocks.retain(|(label, ..)| label.strong_count() > 0);
            let kept = blocks.len();
            blocks.reserve(kept);
        }
        blocks.push((Arc::downgrade(&block.tracker.label), kind, block.address));
    }

    /// Largest first.
    pub(super) fn report(&self) -> Vec<LiveAllocation> {
        let describe = |&(ref label, kind, address): &(Weak<Label>, _, _)| {
            let label = label.upgrade()?;
            let bytes = label.bytes.load(Ordering::Relaxed);
            (bytes > 0).then(|| LiveAllocation {
                label: label.name().as_deref().map(Into::into),
                kind,
                address,
                bytes,
            })
        };
        let blocks = self.0.lock().clone();
        let mut live: Vec<_> = blocks.iter().filter_map(describe).collect();
        live.sort_by_key(|allocation| std::cmp::Reverse(allocation.bytes));
        live
    }
}

impl fmt::Display for LiveAllocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { label, kind, address, bytes } = self;
        write!(
            f,
            "{}: {bytes} bytes of {kind:?} memory at {address:#x}",
            label.as_deref().unwrap_or("no label")
        )
    }
}
