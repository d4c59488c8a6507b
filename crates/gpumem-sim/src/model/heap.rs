//! The accounts of one device's `malloc` heap.

pub(crate) struct Heap {
    pub(crate) size: usize,
    /// `None` before its first use.
    in_use: Option<usize>,
}

impl Default for Heap {
    fn default() -> Self {
        Self { size: 8 << 20, in_use: None }
    }
}

impl Heap {
    /// Fails once it has been used.
    pub(crate) fn resize(&mut self, size: usize) -> Option<()> {
        self.in_use.is_none().then(|| self.size = size)
    }

    /// Fixes its size, and says whether this is its first use.
    pub(crate) fn start(&mut self) -> bool {
        let is_first = self.in_use.is_none();
        self.in_use.get_or_insert(0);
        is_first
    }

    /// Counts the block that `allocate` gives, if there is room for it.
    pub(super) fn take(&mut self, bytes: usize, allocate: impl FnOnce() -> Option<u64>) -> Option<u64> {
        let in_use = self.in_use.get_or_insert(0);
        (bytes <= self.size && *in_use + cost(bytes) <= self.size)
            .then(allocate)?
            .inspect(|_| *in_use += cost(bytes))
    }

    pub(super) fn give_back(&mut self, bytes: usize) {
        self.in_use = self.in_use.map(|in_use| in_use - cost(bytes));
    }
}

/// A block's size with a header and padding, so that the heap is no roomier than a card's.
fn cost(bytes: usize) -> usize {
    bytes.next_multiple_of(16) + 64
}
