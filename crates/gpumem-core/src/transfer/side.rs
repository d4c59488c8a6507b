//! Streams of our own for copies to and from the host, so that those wait for no unrelated work.

use std::ops::Deref;
use std::sync::Arc;

use gpumem_sys::CUstream;
use parking_lot::Mutex;

use crate::context::{Current, cuda, insist};
use crate::error::{ErrorKind, Result};
use crate::memory::Heap;
use crate::order::{Access, Timeline, submit};
use crate::wait::Deadline;

/// With this many busy with write-backs, the bus is the limit, and another stream would gain nothing.
const MOST_BUSY: usize = 4;

#[derive(Debug)]
pub(super) struct SideStreams {
    heap: Arc<Heap>,
    free: Mutex<Vec<Arc<Timeline>>>,
    /// Also shared by all who can get no other, so that a copy never fails for want of a stream.
    first: Arc<Timeline>,
}

/// A side stream that has only short copies, and usually only its holder's.
pub(super) struct Lease<'a> {
    /// `None` if it is shared.
    home: Option<&'a SideStreams>,
    timeline: Arc<Timeline>,
}

/// A lease that is drained before it ends. Copies of a locked range use it and leave the range's
/// tracker alone, because the copying threads would queue for that.
pub(super) struct Untracked<'a>(Lease<'a>);

impl Untracked<'_> {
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

impl SideStreams {
    pub(super) fn new(heap: &Arc<Heap>) -> Result<Self> {
        let first = heap.lasting_timeline()?;
        Ok(Self { heap: heap.clone(), free: Mutex::new(vec![first.clone()]), first })
    }

    /// Lends a stream for copies of a locked range, and returns only when they are
    /// over, on failure and on a panic too.
    pub(super) fn drained_after(&self, work: impl FnOnce(&Untracked) -> Result<()>) -> Result<()> {
        let side = Untracked(self.lease()?);
        let current = side.0.context.enter()?;
        work(&side)
            .and_then(|()| side.0.wait_for_all(Deadline::Forever))
            .inspect_err(|_| _ = drain(&side.0, &current))
    }

    /// A stream that is idle, or at worst is finishing a copy. Nothing on it waits for a kernel.
    pub(super) fn lease(&self) -> Result<Lease<'_>> {
        let mut busy = Vec::new();
        loop {
            let free = self.free.lock().pop();
            let lease = match free.map_or_else(|| self.heap.lasting_timeline(), Ok) {
                Err(error) if matches!(error.kind(), ErrorKind::NoSpareStream { .. }) => {
                    return Ok(busy
                        .pop()
                        .unwrap_or_else(|| Lease { home: None, timeline: self.first.clone() }));
                }
                timeline => Lease { home: Some(self), timeline: timeline? },
            };
            if busy.len() + 1 == MOST_BUSY || lease.wait_for_all(Deadline::Poll).is_ok() {
                return Ok(lease);
            }
            busy.push(lease);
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
    // SAFETY: the timeline owns its stream.
    insist(|| unsafe { cuda!(current, cuStreamSynchronize(side.raw)) })
}

impl Deref for Lease<'_> {
    type Target = Arc<Timeline>;

    fn deref(&self) -> &Arc<Timeline> {
        &self.timeline
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        if let Some(home) = self.home {
            home.free.lock().push(self.timeline.clone());
        }
    }
}
