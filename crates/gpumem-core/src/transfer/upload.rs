//! Copies from a Rust slice. Every path has finished with the slice when it returns.

use std::sync::Arc;

use parking_lot::Mutex;

use super::host_view::HostBytes;
use super::workers::Plan;
use super::{Transfers, copy};
use crate::context::cuda;
use crate::error::{ErrorKind, Result};
use crate::memory::{Allocation, Region};
use crate::order::{HostLock, Mode, Point, Timeline, submit};
use crate::wait::Patience;

/// Up to here staging is as fast as the driver's own path, and unlike it never waits.
const ALWAYS_QUEUED: usize = 16 << 10;
/// Up to here the driver's own path beats ours.
const DIRECT: usize = 2 << 20;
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
        previous.map_or(Ok(()), |previous| previous.wait(Patience::Forever))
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
        let patience = if from.len() <= QUEUED_IF_BUSY { Patience::Poll } else { Patience::Forever };
        if to.host().is_none() && (1..=ALWAYS_QUEUED).contains(&from.len()) {
            return self.upload_queued(timeline, backlog, from, to);
        }
        match self.upload_now(from, to, patience) {
            Err(error) if matches!(error.kind(), ErrorKind::Busy { .. }) => {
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
        HostBytes::in_place(staging.region(), Mode::Write, Patience::Forever)?.overwrite(from)?;
        self.copy(timeline, staging.region().part(0..from.len()), to)
    }

    /// Waits for the array's own operations, and not for a stream's others.
    fn upload_now(&self, from: &[u8], to: Region, patience: Patience) -> Result<()> {
        if to.host().is_some() {
            return HostBytes::in_place(to, Mode::Write, patience)?.overwrite(from);
        }
        let lock = to.lock(Mode::Write, patience)?;
        match from.len() {
            0 => Ok(()),
            1..=DIRECT => self.upload_direct(from, to, &lock),
            _ => self.upload_staged(from, to, &lock),
        }
    }

    fn upload_direct(&self, from: &[u8], to: Region, _held: &HostLock) -> Result<()> {
        let side = self.side_streams.lease()?;
        let current = self.context.enter()?;
        // The call may wait for the copy, so it holds no tracker; the lock stands in for one.
        // SAFETY: the lengths agree, and we hold the slice and the lock until the stream is idle.
        let number = submit(&side, &[], |current, stream| unsafe {
            cuda!(current, cuMemcpyHtoDAsync_v2(to.address(), from.as_ptr().cast(), from.len(), stream))
        })?;
        side.wait_for(number, Patience::Forever).inspect_err(|_| {
            // SAFETY: we hold the stream. If this fails too, the context is dead and runs nothing.
            let _ = unsafe { current.table().cuStreamSynchronize(side.raw) };
        })
    }

    /// Each thread fills one pinned chunk while the bus empties its other.
    fn upload_staged(&self, from: &[u8], to: Region, lock: &HostLock) -> Result<()> {
        let plan = Plan::for_bytes(from.len());
        plan.run(from.chunks(plan.chunk).enumerate(), |chunks| {
            let side = self.side_streams.lease()?;
            let buffers: [Allocation; 2] = [self.heap.staging(plan.chunk)?, self.heap.staging(plan.chunk)?];
            for (buffer, (index, chunk)) in buffers.iter().cycle().zip(chunks) {
                let (buffer, start) = (buffer.region(), index * plan.chunk);
                HostBytes::in_place(buffer, Mode::Write, Patience::Forever)?.get_mut()[..chunk.len()]
                    .copy_from_slice(chunk);
                copy::enqueue(
                    &side,
                    buffer.part(0..chunk.len()),
                    to.part(start..start + chunk.len()),
                    Some(lock),
                )?;
            }
            side.wait_for_all(Patience::Forever)
        })
    }
}
