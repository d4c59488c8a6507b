//! The unused bytes of some segments: best fit, with splitting and merging. Nothing here calls the driver.
//!
//! Invariant: no two free extents of one segment touch, and no block is in a segment that is more than four times
//! its size, apart from the smallest segments. So a small block that lives long never keeps a large segment.

use std::collections::{BTreeMap, BTreeSet};

/// `T` is what frees a segment.
#[derive(Debug)]
pub(super) struct FreeList<T> {
    /// By first address.
    segments: BTreeMap<u64, Segment<T>>,
    /// The length of each free extent, by its address.
    extents: BTreeMap<u64, usize>,
    /// The same extents as (logarithm of the segment's length, length, address).
    by_fit: BTreeSet<(u32, usize, u64)>,
    /// The addresses of the segments that have no block, by when they lost their last.
    empty: BTreeMap<u64, u64>,
    clock: u64,
    free_bytes: usize,
    empty_bytes: usize,
    /// The length of the smallest segments.
    smallest: usize,
    /// The bytes that stay unused between two blocks.
    gap: usize,
}

#[derive(Debug)]
struct Segment<T> {
    owner: T,
    len: usize,
    /// Its key in `empty`, while it is there.
    emptied: u64,
}

impl<T> FreeList<T> {
    pub(super) fn new(smallest: usize, gap: usize) -> Self {
        let (segments, extents, by_fit, empty, clock, free_bytes, empty_bytes) = Default::default();
        Self { segments, extents, by_fit, empty, clock, free_bytes, empty_bytes, smallest, gap }
    }

    pub(super) fn free_bytes(&self) -> usize {
        self.free_bytes
    }

    /// Adds a segment whose first `size` bytes are a block.
    pub(super) fn add(&mut self, owner: T, (address, len): (u64, usize), size: usize) {
        self.segments.insert(address, Segment { owner, len, emptied: 0 });
        self.split(address, len, size);
    }

    /// The address of a new block, if one fits.
    pub(super) fn take(&mut self, size: usize) -> Option<u64> {
        let smallest = self.smallest.ilog2();
        let mut tiers = size.ilog2().max(smallest)..=(size.ilog2() + 1).max(smallest);
        let &(_, len, address) = tiers.find_map(|tier| {
            let mut large_enough = self.by_fit.range((tier, size, 0)..(tier + 1, 0, 0));
            large_enough.find(|&&(_, len, address)| self.span(address, size) <= len)
        })?;
        self.remove(address);
        self.split(address, len, size);
        Some(address)
    }

    /// Frees a block, and merges it with its free neighbours.
    pub(super) fn give_back(&mut self, mut address: u64, size: usize) {
        let (start, segment_len) = self.segment_of(address);
        let mut len = self.span(address, size);
        let end = address + len as u64;
        if end < start + segment_len as u64 && self.extents.contains_key(&end) {
            len += self.remove(end);
        }
        if let Some((&before, &before_len)) = self.extents.range(start..address).next_back()
            && before + before_len as u64 == address
        {
            (address, len) = (before, len + self.remove(before));
        }
        self.insert(address, len);
    }

    /// Gives up the segment that has been empty for longest, unless the empty ones total at most `keep` bytes.
    pub(super) fn take_excess(&mut self, keep: usize) -> Option<T> {
        let &address = self.empty.values().next().filter(|_| self.empty_bytes > keep)?;
        self.remove(address);
        self.segments.remove(&address).map(|segment| segment.owner)
    }

    /// The first address and the length of the segment that holds this address.
    fn segment_of(&self, address: u64) -> (u64, usize) {
        let (&start, segment) = self.segments.range(..=address).next_back().expect("it is in a segment");
        (start, segment.len)
    }

    /// The bytes that a block here takes. The last one in a segment needs no gap.
    fn span(&self, address: u64, size: usize) -> usize {
        let (start, len) = self.segment_of(address);
        (size + self.gap).min(len - (address - start) as usize).max(size)
    }

    /// Frees what a block at the front of these bytes leaves.
    fn split(&mut self, address: u64, len: usize, size: usize) {
        let span = self.span(address, size);
        if span < len {
            self.insert(address + span as u64, len - span);
        }
    }

    fn insert(&mut self, address: u64, len: usize) {
        self.extents.insert(address, len);
        self.by_fit.insert((self.segment_of(address).1.ilog2(), len, address));
        self.free_bytes += len;
        if let Some(segment) = self.segments.get_mut(&address).filter(|segment| segment.len == len) {
            self.clock += 1;
            segment.emptied = self.clock;
            self.empty.insert(self.clock, address);
            self.empty_bytes += len;
        }
    }

    /// Gives the extent's length.
    fn remove(&mut self, address: u64) -> usize {
        let len = self.extents.remove(&address).expect("an extent begins there");
        self.by_fit.remove(&(self.segment_of(address).1.ilog2(), len, address));
        self.free_bytes -= len;
        if let Some(segment) = self.segments.get(&address).filter(|segment| segment.len == len) {
            self.empty.remove(&segment.emptied);
            self.empty_bytes -= len;
        }
        len
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const SMALLEST: usize = 64;

    proptest! {
        /// The segments touch, as the driver's may.
        #[test]
        fn blocks_never_overlap_and_every_segment_comes_back(
            gap in 0..2_usize,
            steps in prop::collection::vec((0..10_u32, 1..=1024_usize, any::<prop::sample::Index>(), any::<bool>()), 0..300),
        ) {
            let (mut list, mut blocks, mut next) = (FreeList::new(SMALLEST, gap), Vec::<(u64, usize)>::new(), 0);
            for (shift, size, victim, frees) in steps {
                if frees && !blocks.is_empty() {
                    let (address, size) = blocks.swap_remove(victim.index(blocks.len()));
                    list.give_back(address, size);
                    continue;
                }
                let size = (size >> shift).max(1);
                let address = list.take(size).unwrap_or_else(|| {
                    let (address, len) = (next, size.next_multiple_of(SMALLEST));
                    list.add(len, (address, len), size);
                    next += len as u64;
                    address
                });
                let (start, len) = list.segment_of(address);
                prop_assert!(address + size as u64 <= start + len as u64 && len <= SMALLEST.max(4 * size));
                for &(other, other_size) in blocks.iter().filter(|(other, _)| list.segment_of(*other).0 == start) {
                    prop_assert!(other + (other_size + gap) as u64 <= address || address + (size + gap) as u64 <= other);
                }
                blocks.push((address, size));
            }
            blocks.into_iter().for_each(|(address, size)| list.give_back(address, size));
            prop_assert_eq!(std::iter::from_fn(|| list.take_excess(0)).sum::<usize>() as u64, next);
            prop_assert_eq!(list.free_bytes(), 0);
        }
    }
}
