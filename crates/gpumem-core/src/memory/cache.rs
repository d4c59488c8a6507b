//! The blocks of dropped allocations, by size. Nothing here calls the driver.

use std::collections::{BTreeMap, VecDeque};

use super::block::{Block, MAX_ALIGN};
use crate::order::Timeline;

/// How many of a size's latest blocks are examined, so that a miss takes constant time.
const LOOK_BACK: usize = 8;

/// The size of block that serves a request: at most a sixteenth, and at most 2 MiB, larger.
pub(super) fn size_class(bytes: usize) -> usize {
    let step = ((1 << bytes.ilog2()) / 16).clamp(MAX_ALIGN, 2 << 20);
    bytes.next_multiple_of(step)
}

#[derive(Debug, Default)]
pub(super) struct Cache {
    /// Oldest first.
    by_size: BTreeMap<usize, VecDeque<Box<Block>>>,
    bytes: usize,
}

impl Cache {
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn put(&mut self, block: Box<Block>) {
        self.bytes += block.capacity;
        self.by_size.entry(block.capacity).or_default().push_back(block);
    }

    /// A recent block that is known to be idle, or to be in use only by `follower`.
    pub(super) fn take_clear(&mut self, size: usize, follower: Option<&Timeline>) -> Option<Box<Block>> {
        let blocks = self.by_size.get_mut(&size)?;
        let age =
            blocks.iter_mut().rev().take(LOOK_BACK).position(|block| block.tracker.is_clear_for(follower))?;
        blocks.remove(blocks.len() - 1 - age).inspect(|block| self.bytes -= block.capacity)
    }

    /// The block of this size that is likeliest to have become idle.
    pub(super) fn take_oldest(&mut self, size: usize) -> Option<Box<Block>> {
        self.by_size.get_mut(&size)?.pop_front().inspect(|block| self.bytes -= block.capacity)
    }

    /// The sizes that have blocks, in the order in which to give them up: the largest first.
    pub(super) fn sizes_to_evict(&mut self) -> Vec<usize> {
        self.by_size.retain(|_, blocks| !blocks.is_empty());
        self.by_size.keys().rev().copied().collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_class_fits_its_request_with_little_waste(shift in 0..63_u32, bytes in 1..=isize::MAX as usize) {
            let bytes = (bytes >> shift).max(1);
            let class = size_class(bytes);
            prop_assert!(class >= bytes && class.is_multiple_of(MAX_ALIGN));
            prop_assert!(class - bytes <= (bytes / 16).clamp(MAX_ALIGN, 2 << 20));
        }
    }
}
