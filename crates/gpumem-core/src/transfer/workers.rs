//! Sharing a large host copy among threads. One core moves about a fifth of what the bus can.

use std::any::Any;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, LazyLock};
use std::thread;

use parking_lot::{Mutex, RwLock};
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
        share(helpers, self.threads - 1, &work);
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

/// Calls `work` on this thread, and on each of `count` helpers that gets to it before this thread has finished.
///
/// A rayon scope would not do. If the caller is a worker of a user's own pool, a scope runs that pool's other jobs
/// while it waits, and one of those may need a lock that the caller holds. The locks here belong to one call, so
/// they need no place in the lock order.
fn share(helpers: &ThreadPool, count: usize, work: &(dyn Fn() + Sync)) {
    struct Job {
        /// A helper holds the read lock while it works, so the write lock waits for all who have begun.
        work: RwLock<Option<&'static (dyn Fn() + Sync)>>,
        panic: Mutex<Option<Box<dyn Any + Send>>>,
    }
    impl Job {
        fn help(&self) {
            let work = self.work.read();
            if let Some(Err(panic)) = work.map(|work| catch_unwind(AssertUnwindSafe(work))) {
                // A second panic is not dropped here, since its destructor could unwind.
                std::mem::forget(self.panic.lock().replace(panic));
            }
        }
    }
    // SAFETY: the reference is used only under the read lock, and is taken back below. Nothing before that
    // can unwind.
    let work = unsafe { std::mem::transmute::<&(dyn Fn() + Sync), &'static (dyn Fn() + Sync)>(work) };
    let job = Arc::new(Job { work: RwLock::new(Some(work)), panic: Mutex::new(None) });
    for _ in 0..count {
        let job = job.clone();
        helpers.spawn(move || job.help());
    }
    job.help();
    *job.work.write() = None;
    let panic = job.panic.lock().take();
    if let Some(panic) = panic {
        resume_unwind(panic);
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
