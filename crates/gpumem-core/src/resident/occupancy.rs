//! How much of the card a grid holds.

/// However a multiprocessor has split its cache, it has this much shared memory for each block.
const ALWAYS_SHARED: usize = 1024;

/// What a grid needs of the card.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Occupancy {
    pub(crate) blocks: usize,
    /// How many of them an empty multiprocessor holds: at least one.
    pub(crate) per_multiprocessor: usize,
    /// Of each block, static and dynamic together.
    pub(crate) shared_bytes: usize,
}

impl Default for Occupancy {
    fn default() -> Self {
        Self { blocks: 0, per_multiprocessor: 1, shared_bytes: 0 }
    }
}

impl Occupancy {
    /// How many multiprocessors it would fill.
    pub(crate) fn load(&self) -> f64 {
        self.blocks as f64 / self.per_multiprocessor as f64
    }

    /// The most places for `other`'s blocks that ours can spoil, wherever the card has put them.
    pub(super) fn displaces(&self, other: &Self) -> usize {
        // A multiprocessor cannot turn more of its cache into shared memory while any block is on it.
        let sharers = if other.shared_bytes > self.shared_bytes.max(ALWAYS_SHARED) {
            1
        } else {
            self.per_multiprocessor
        };
        self.blocks.saturating_mul(other.per_multiprocessor.div_ceil(sharers))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grid(blocks: usize, per_multiprocessor: usize, shared_bytes: usize) -> Occupancy {
        Occupancy { blocks, per_multiprocessor, shared_bytes }
    }

    #[test]
    fn a_small_block_can_keep_out_a_large_one() {
        assert_eq!(grid(10, 32, 0).displaces(&grid(1, 1, 0)), 10);
        assert_eq!(grid(10, 2, 0).displaces(&grid(1, 32, 0)), 160);
        assert_eq!(grid(10, 32, 0).displaces(&grid(1, 32, 0)), 10);
    }

    #[test]
    fn a_block_with_less_shared_memory_spoils_its_whole_multiprocessor() {
        assert_eq!(grid(10, 32, 0).displaces(&grid(1, 4, 50_000)), 40);
        assert_eq!(grid(10, 4, 50_000).displaces(&grid(1, 4, 50_000)), 10);
    }
}
