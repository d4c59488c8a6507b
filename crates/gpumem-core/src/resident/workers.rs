//! What a device knows of its workers: how much of the card they keep, and which of their threads have yet to end.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, JoinHandle};

use super::crowd::Capacity;
use super::occupancy::Occupancy;
use crate::sync::Mutex;
use crate::wait::Deadline;

/// All that warm workers may keep: three quarters of the card's multiprocessors, and of the kernels that it can run at
/// once. Beyond the second limit each call, and everybody's launches, would wait for a turn to end.
const ALL_SEATS: usize = 1 << 24;

#[derive(Debug, Default)]
pub(crate) struct Workers {
    taken: AtomicUsize,
    /// The threads of dropped workers. Each holds the device and its worker's arrays until it ends.
    ending: Mutex<Vec<JoinHandle<()>>>,
}

/// A worker's right to stay on the card between its calls.
#[derive(Debug)]
pub(crate) struct Seat(Arc<Workers>, usize);

impl Workers {
    /// A seat for this block, unless too few are left.
    pub(crate) fn take_seat(
        self: &Arc<Self>,
        block: &Occupancy,
        Capacity { multiprocessors, most_kernels }: Capacity,
    ) -> Option<Seat> {
        let share = ALL_SEATS / (most_kernels.min(block.per_multiprocessor * multiprocessors) * 3 / 4).max(1);
        let add = |taken| Some(taken + share).filter(|&taken| taken <= ALL_SEATS);
        self.taken
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, add)
            .ok()
            .map(|_| Seat(self.clone(), share))
    }

    pub(crate) fn any_is_warm(&self) -> bool {
        self.taken.load(Ordering::Relaxed) > 0
    }

    /// Takes over the thread of a worker that has been stopped.
    pub(crate) fn add_ending(&self, thread: JoinHandle<()>) {
        let mut ending = self.ending.lock();
        ending.retain(|earlier| !earlier.is_finished());
        ending.push(thread);
    }

    /// Waits until the workers that have been dropped hold nothing. That takes each of their threads one driver call.
    pub(crate) fn wait_for_ending(&self) {
        let has_ended =
            |thread: &JoinHandle<()>| thread.is_finished() || thread.thread().id() == thread::current().id();
        _ = Deadline::Forever.wait(|| Ok(self.ending.lock().iter().all(has_ended)));
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.0.taken.fetch_sub(self.1, Ordering::Relaxed);
    }
}
