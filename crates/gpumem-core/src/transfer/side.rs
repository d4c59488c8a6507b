//! Copies on a side stream that the range's tracker does not record.
//!
//! Invariant: each is over before the call that made it returns or unwinds, and so before its range is unlocked.

use gpumem_sys::CUstream;

use crate::context::{Current, cuda, insist};
use crate::error::Result;
use crate::handle::{Lease, MayBlock, Parts};
use crate::order::{Access, Timeline, submit};
use crate::wait::Deadline;

/// A side stream for one thread's share of a large copy. The range's tracker is left alone, because the copying
/// threads would queue for its lock.
pub(super) struct Untracked<'a>(Lease<'a>);

impl Untracked<'_> {
    /// Lends a side stream to `work`, and returns only when its copies are over, after a failure or a panic too.
    pub(super) fn drained_after(device: &Parts, work: impl FnOnce(&Untracked) -> Result<()>) -> Result<()> {
        let side = Untracked(device.side_streams.lease(MayBlock::Yes)?);
        let current = side.0.context.enter()?;
        work(&side)
            .and_then(|()| side.0.wait_for_all(Deadline::Forever))
            .inspect_err(|_| _ = drain(&side.0, &current))
    }

    /// Queues a copy between `staging` and a locked range.
    ///
    /// # Safety
    /// Both have `bytes` bytes. The range stays locked during the lease.
    pub(super) unsafe fn copy(&self, from: u64, to: u64, bytes: usize, staging: Access) -> Result<()> {
        // SAFETY: the caller's promise, and the stream is drained before the lease ends.
        submit(&self.0, &mut [staging], |current, stream| unsafe {
            cuda!(current, cuMemcpyAsync(to, from, bytes, stream))
        })
        .map(drop)
    }
}

impl Drop for Untracked<'_> {
    fn drop(&mut self) {
        // A `tracing` subscriber can panic between two copies, and the range is about to be unlocked.
        if std::thread::panicking() {
            _ = self.0.context.enter().and_then(|current| drain(&self.0, &current));
        }
    }
}

/// Has the driver make one copy on a side stream, and waits. The copy is over before
/// anybody can learn of it, so it needs no number, and it may block without holding a tracker.
pub(super) fn copy_now(
    side: &Timeline,
    enqueue: impl FnOnce(&Current, CUstream) -> Result<()>,
) -> Result<()> {
    let current = side.context.enter()?;
    enqueue(&current, side.raw)?;
    drain(side, &current)
}

fn drain(side: &Timeline, current: &Current) -> Result<()> {
    // SAFETY: the timeline holds its stream.
    insist(|| unsafe { cuda!(current, cuStreamSynchronize(side.raw)) })
}
