//! The blocks of dropped allocations, by size and by age. Nothing here calls the driver.

use std::collections::{BTreeMap, VecDeque};

use super::block::{Block, MAX_ALIGN, Tenure};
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
    /// Oldest first, each with the time at which it came.
    by_size: BTreeMap<usize, VecDeque<(u64, Box<Block>)>>,
    /// The size of each block, by its tenure and that time.
    by_age: BTreeMap<(Tenure, u64), usize>,
    clock: u64,
    bytes: usize,
}

impl Cache {
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn len(&self) -> usize {
        self.by_age.len()
    }

    pub(super) fn put(&mut self, block: Box<Block>) {
        self.clock += 1;
        self.bytes += block.capacity;
        self.by_age.insert((block.tenure, self.clock), block.capacity);
        self.by_size.entry(block.capacity).or_default().push_back((self.clock, block));
    }

    /// A recent block that is known to be idle, or to be in use only by `follower`.
    pub(super) fn take_clear(&mut self, size: usize, follower: Option<&Timeline>) -> Option<Box<Block>> {
        let blocks = self.by_size.get_mut(&size)?;
        let mut latest = blocks.iter_mut().rev().take(LOOK_BACK);
        let age = latest.position(|(_, block)| block.tracker.is_clear_for(follower))?;
        blocks.remove(blocks.len() - 1 - age).map(|entry| self.forget(entry))
    }

    /// The block of this size that is likeliest to have become idle.
    pub(super) fn take_oldest_of_size(&mut self, size: usize) -> Option<Box<Block>> {
        self.by_size.get_mut(&size)?.pop_front().map(|entry| self.forget(entry))
    }

    /// The block with this tenure that has been here for longest.
    pub(super) fn take_oldest(&mut self, tenure: Tenure) -> Option<Box<Block>> {
        let (&(_, time), &size) = self.by_age.range((tenure, 0)..=(tenure, u64::MAX)).next()?;
        let blocks = self.by_size.get_mut(&size)?;
        let entry = blocks.remove(blocks.partition_point(|(other, _)| *other < time))?;
        if blocks.is_empty() {
            self.by_size.remove(&size);
        }
        Some(self.forget(entry))
    }

    fn forget(&mut self, (time, block): (u64, Box<Block>)) -> Box<Block> {
        self.by_age.remove(&(block.tenure, time));
        self.bytes -= block.capacity;
        block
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
