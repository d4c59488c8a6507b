//! Kernels that may wait for the host, and how much of the card they hold while they do.
//!
//! Work that shares no memory with them still needs a multiprocessor. If they leave none, waiting for
//! that work is waiting for them.

use std::fmt::Debug;
use std::sync::Weak;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::error::{ErrorKind, Result};

/// Above this share, a block of the largest size has no room.
const CROWDED: f64 = 0.5;
/// Work that takes this long beside kernels that crowd the card is taken to be waiting for them.
const STARVED_AFTER: Duration = Duration::from_secs(1);
/// However a multiprocessor has split its cache, it has this much shared memory for each block.
const ALWAYS_SHARED: usize = 1024;

pub(crate) trait Occupant: Debug + Send + Sync {
    /// Fails unless it is known to have ended, or has been cancelled.
    fn check_has_left(&self) -> Result<()>;

    fn name(&self) -> &str;
}

/// What a grid needs of the card.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Occupancy {
    pub(crate) blocks: usize,
    /// How many of them an empty multiprocessor holds: at least one.
    pub(crate) per_multiprocessor: usize,
    /// Of each block, static and dynamic together.
    pub(crate) shared_bytes: usize,
}

/// With the grids that it may have on the card at once. It holds the context, so it is held weakly here.
type Entry = (Weak<dyn Occupant>, Vec<Occupancy>);

#[derive(Debug)]
pub(crate) struct Occupants {
    multiprocessors: usize,
    all: Mutex<Vec<Entry>>,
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
    fn displaces(&self, other: &Self) -> usize {
        // A multiprocessor cannot turn more of its cache into shared memory while any block is on it.
        let sharers = if other.shared_bytes > self.shared_bytes.max(ALWAYS_SHARED) {
            1
        } else {
            self.per_multiprocessor
        };
        self.blocks.saturating_mul(other.per_multiprocessor.div_ceil(sharers))
    }
}

impl Occupants {
    pub(crate) fn new(multiprocessors: usize) -> Self {
        Self { multiprocessors, all: Mutex::default() }
    }

    pub(crate) fn add(&self, occupant: Weak<dyn Occupant>, grids: Vec<Occupancy>) {
        let mut all = self.all.lock();
        all.retain(|(earlier, _)| earlier.upgrade().is_some_and(|earlier| earlier.check_has_left().is_err()));
        all.push((occupant, grids));
    }

    /// Fails, usually with `Busy`, unless all have left.
    pub(crate) fn check_none(&self) -> Result<()> {
        let mut all = self.all.lock();
        all.iter().filter_map(|(occupant, _)| occupant.upgrade()).try_for_each(|one| one.check_has_left())?;
        all.clear();
        Ok(())
    }

    /// Fails with `Busy`, naming the largest, if work that has been waited for since then may be kept from
    /// starting by them.
    pub(crate) fn check_progress(&self, since: Instant) -> Result<()> {
        if since.elapsed() <= STARVED_AFTER {
            return Ok(());
        }
        let waiting = self.waiting();
        let is_crowded =
            waiting.iter().map(|(_, grid)| grid.load()).sum::<f64>() > CROWDED * self.multiprocessors as f64;
        let largest = waiting.into_iter().max_by(|a, b| a.1.load().total_cmp(&b.1.load()));
        largest.filter(|_| is_crowded).map_or(Ok(()), |(kernel, _)| Err(ErrorKind::Busy { kernel }.into()))
    }

    /// Fails unless all of a grid is sure to be on the card at once beside them.
    pub(crate) fn check_resident(&self, grid: &Occupancy) -> Result<()> {
        let empty = grid.per_multiprocessor * self.multiprocessors;
        let room =
            self.waiting().iter().fold(empty, |room, (_, other)| room.saturating_sub(other.displaces(grid)));
        if grid.blocks <= room {
            Ok(())
        } else {
            Err(ErrorKind::NotResident { blocks: grid.blocks, room }.into())
        }
    }

    fn waiting(&self) -> Vec<(String, Occupancy)> {
        let all = self.all.lock().clone();
        let mut waiting = Vec::new();
        for (occupant, grids) in all {
            if let Some(occupant) = occupant.upgrade().filter(|occupant| occupant.check_has_left().is_err()) {
                waiting.extend(grids.into_iter().map(|grid| (occupant.name().into(), grid)));
            }
        }
        waiting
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
