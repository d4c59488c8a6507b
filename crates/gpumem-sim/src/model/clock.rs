//! Vector clocks: which operations are certain to come before a given moment.

/// One operation: the `count`-th of the `stream`-th stream ever made.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Tick {
    pub(crate) stream: usize,
    count: u64,
}

/// For each stream, how many of its operations are included.
#[derive(Debug, Clone, Default)]
pub(crate) struct Clock(Vec<u64>);

impl Clock {
    pub(crate) fn includes(&self, tick: Tick) -> bool {
        self.latest(tick.stream).count >= tick.count
    }

    pub(crate) fn latest(&self, stream: usize) -> Tick {
        Tick { stream, count: self.0.get(stream).copied().unwrap_or(0) }
    }

    /// Adds a stream's next operation.
    pub(crate) fn advance(&mut self, stream: usize) -> Tick {
        self.0.resize(self.0.len().max(stream + 1), 0);
        self.0[stream] += 1;
        self.latest(stream)
    }

    pub(crate) fn join(&mut self, other: &Self) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(own, other)| *own = (*own).max(*other));
    }
}
