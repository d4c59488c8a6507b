//! Copies from a Rust slice. Every path has finished with the slice when it returns.

use std::sync::Arc;

use parking_lot::Mutex;

use super::host_view::HostBytes;
use super::side::copy_now;
use super::workers::Plan;
use super::{Transfers, copy};
use crate::context::cuda;
use crate::error::{ErrorKind, Result};
use crate::memory::Region;
use crate::order::{Mode, Point, Timeline};
use crate::wait::Deadline;

/// Up to here the driver's own path beats ours.
const DIRECT: usize = 8 << 20;
/// Up to here a copy to a busy array is staged whole, so that the host need not wait.
const QUEUED_IF_BUSY: usize = 8 << 20;
/// A stream holds at most about twice this in staged uploads.
const BACKLOG: usize = 32 << 20;

/// Bounds the pinned memory that waits in one stream's queue.
#[derive(Debug, Default)]
pub(crate) struct Backlog(Mutex<(usize, Option<Point>)>);

impl Backlog {
    fn add(&self, timeline: &Arc<Timeline>, bytes: usize) -> Result<()> {
        let mut state = self.0.lock();
        let (since_checkpoint, checkpoint) = &mut *state;
        *since_checkpoint += bytes;
        if *since_checkpoint <= BACKLOG {
            return Ok(());
        }
        *since_checkpoint = bytes;
        let previous = checkpoint.replace(Point::tail_of(timeline)?);
        drop(state);
        previous.map_or(Ok(()), |previous| previous.wait(Deadline::Forever))
    }
}

impl Transfers {
    pub(crate) fn upload(
        &self,
        timeline: &Arc<Timeline>,
        backlog: &Backlog,
        from: &[u8],
        to: Region,
    ) -> Result<()> {
        copy::check_lengths(from.len(), to.len())?;
        timeline.context.check_same(&to.tracker().context)?;
        self.context.check_usable()?;
        let deadline = if from.len() <= QUEUED_IF_BUSY { Deadline::Poll } else { Deadline::Forever };
        if from.is_empty() {
            return Ok(());
        }
        match self.upload_now(from, to, deadline) {
            Err(error) if matches!(error.kind(), ErrorKind::NotReady) => {
                self.upload_queued(timeline, backlog, from, to)
            }
            outcome => outcome,
        }
    }

    fn upload_queued(
        &self,
        timeline: &Arc<Timeline>,
        backlog: &Backlog,
        from: &[u8],
        to: Region,
    ) -> Result<()> {
        backlog.add(timeline, from.len())?;
        let staging = self.heap.staging(from.len())?;
        HostBytes::in_place(staging.region(), Mode::Write, Deadline::Forever)?.overwrite(from)?;
        self.copy(timeline, staging.region(), to)
    }

    /// Waits for the array's own operations, and not for a stream's others.
    fn upload_now(&self, from: &[u8], to: Region, deadline: Deadline) -> Result<()> {
        if to.host().is_some() {
            return HostBytes::in_place(to, Mode::Write, deadline)?.overwrite(from);
        }
        let _lock = to.lock(Mode::Write, deadline)?;
        if from.len() <= DIRECT {
            // SAFETY: the lengths agree, and we hold the slice and the lock.
            return copy_now(&*self.side_streams.lease()?, |current, stream| unsafe {
                cuda!(current, cuMemcpyHtoDAsync_v2(to.address(), from.as_ptr().cast(), from.len(), stream))
            });
        }
        // Each thread fills one pinned chunk while the bus empties its other.
        let plan = Plan::for_bytes(from.len());
        plan.run(from.chunks(plan.chunk).enumerate(), |chunks| {
            let buffers = [self.heap.staging(plan.chunk)?, self.heap.staging(plan.chunk)?];
            self.side_streams.drained_after(|side| {
                for (buffer, (index, chunk)) in
                    buffers.iter().map(|buffer| buffer.region()).cycle().zip(chunks)
                {
                    HostBytes::in_place(buffer, Mode::Write, Deadline::Forever)?.get_mut()[..chunk.len()]
                        .copy_from_slice(chunk);
                    let to = to.address() + (index * plan.chunk) as u64;
                    // SAFETY: the chunk fits the buffer, and lies within the range that we have locked.
                    unsafe { side.copy(buffer.address(), to, chunk.len(), buffer.access(Mode::Read)) }?;
                }
                Ok(())
            })
        })
    }
}
