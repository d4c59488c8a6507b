//! Sharing a large host copy among threads. One core moves about a fifth of what the bus can.

use std::mem::MaybeUninit;
use std::sync::LazyLock;
use std::thread;

use parking_lot::Mutex;
use rayon_core::{ThreadPool, ThreadPoolBuilder};

use crate::error::Result;

pub(super) const HUGE_PAGE: usize = 2 << 20;
/// Less than this is not worth waking a thread for.
const BYTES_PER_THREAD: usize = 1 << 20;
/// Beyond this the host's memory is the limit.
const MOST_THREADS: usize = 12;

static THREADS: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS));

/// Started by the first large copy, and asleep between copies. Starting threads for each copy would
/// cost about a millisecond. If they cannot be started, the caller does it all.
static HELPERS: LazyLock<Option<ThreadPool>> = LazyLock::new(|| {
    ThreadPoolBuilder::new()
        .num_threads(*THREADS - 1)
        .thread_name(|index| format!("gpumem-copy-{index}"))
        .build()
        .ok()
});

/// How to cut up a copy.
#[derive(Debug, Clone, Copy)]
pub(super) struct Plan {
    threads: usize,
    /// A power of two.
    pub(super) chunk: usize,
}

impl Plan {
    pub(super) fn for_bytes(bytes: usize) -> Self {
        // Each further thread saves less than the one before, and costs the same.
        let threads = (2 * bytes / BYTES_PER_THREAD).isqrt().clamp(1, *THREADS);
        // Several chunks each, so that a thread's own copying overlaps the bus's.
        let chunk = (bytes / threads / 4).next_power_of_two().clamp(256 << 10, HUGE_PAGE);
        Self { threads, chunk }
    }

    /// Runs `work` on each thread, this one too, with an iterator from which they share the chunks.
    pub(super) fn run<C>(
        self,
        mut chunks: impl Iterator<Item = C> + Send,
        work: impl Fn(&mut dyn Iterator<Item = C>) -> Result<()> + Sync,
    ) -> Result<()> {
        let Some(helpers) = (self.threads > 1).then(|| HELPERS.as_ref()).flatten() else {
            return work(&mut chunks);
        };
        let chunks = Mutex::new(chunks);
        let work = || work(&mut std::iter::from_fn(|| chunks.lock().next()));
        let outcome = Mutex::new(Ok(()));
        let work = || _ = work().inspect_err(|error| *outcome.lock() = Err(error.clone()));
        helpers.in_place_scope(|scope| {
            (1..self.threads).for_each(|_| scope.spawn(|_| work()));
            work();
        });
        outcome.into_inner()
    }

    /// Cuts a destination at multiples of the chunk size, so that no two threads fault in one huge
    /// page. Each piece comes with its offset.
    pub(super) fn cut(
        self,
        to: &mut [MaybeUninit<u8>],
    ) -> impl Iterator<Item = (usize, &mut [MaybeUninit<u8>])> + Send {
        let head_len = if self.threads == 1 { 0 } else { to.as_ptr().align_offset(self.chunk).min(to.len()) };
        let (head, rest) = to.split_at_mut(head_len);
        let rest = rest
            .chunks_mut(self.chunk)
            .enumerate()
            .map(move |(index, piece)| (head_len + index * self.chunk, piece));
        (head_len > 0).then_some((0, head)).into_iter().chain(rest)
    }
}

/// `memcpy` by as many threads as pay.
pub(super) fn copy(from: &[u8], to: &mut [MaybeUninit<u8>]) -> Result<()> {
    let plan = Plan::for_bytes(to.len());
    plan.run(plan.cut(to), |pieces| {
        pieces.for_each(|(offset, piece)| copy_here(&from[offset..][..piece.len()], piece));
        Ok(())
    })
}

pub(super) fn copy_here(from: &[u8], to: &mut [MaybeUninit<u8>]) {
    assert_eq!(from.len(), to.len());
    // SAFETY: the lengths agree, and an exclusive borrow overlaps nothing.
    unsafe { std::ptr::copy_nonoverlapping(from.as_ptr(), to.as_mut_ptr().cast(), to.len()) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::ErrorKind;

    #[test]
    fn pieces_tile_the_destination_at_any_alignment() {
        let plan = Plan { threads: 2, chunk: 64 };
        let mut buffer = [MaybeUninit::uninit(); 400];
        for start in 0..130 {
            let mut end = 0;
            for (offset, piece) in plan.cut(&mut buffer[start..]) {
                assert_eq!(offset, end);
                assert!((1..=64).contains(&piece.len()) && (offset == 0 || piece.as_ptr().addr() % 64 == 0));
                end += piece.len();
            }
            assert_eq!(end, 400 - start);
        }
    }

    #[test]
    fn one_threads_error_is_the_result() {
        let outcome = Plan { threads: 4, chunk: 1 }.run(0..1000, |chunks| {
            if chunks.filter(|&chunk| chunk == 777).count() == 1 {
                Err(ErrorKind::TimedOut.into())
            } else {
                Ok(())
            }
        });
        assert!(matches!(outcome.unwrap_err().kind(), ErrorKind::TimedOut));
    }
}
