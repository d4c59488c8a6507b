//! A kernel that may wait for the host, on a stream of its own.

use std::sync::Arc;

use crate::error::Result;
use crate::handle::Device;
use crate::order::{Point, Timeline};
use crate::resident::Occupancy;
use crate::wait::Deadline;

/// Whether a grid needs all its blocks on the card at once, for as long as the host likes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Residency {
    /// Its blocks may take turns.
    Optional,
    /// It is refused unless that is certain.
    Required,
}

/// A shared handle to such a kernel. Until it ends or is released, nothing may queue behind it.
#[derive(Debug, Clone)]
pub struct Launch(Arc<Timeline>);

impl Launch {
    /// Has `enqueue` put one operation on a new stream. `grids` are what it may hold of the card at once.
    pub(crate) fn start<'a>(
        device: &Device,
        name: &str,
        grids: impl IntoIterator<Item = &'a Occupancy>,
        enqueue: impl FnOnce(&Arc<Timeline>) -> Result<()>,
    ) -> Result<Self> {
        let open = device.0.heap.open_timeline()?;
        let timeline = &open.timeline;
        timeline.reserve_for_waiter(name);
        device.0.gate.admit(timeline, grids.into_iter().copied().collect(), || enqueue(timeline))?;
        if device.batches_launches() {
            // Only to send it off. A fault is kept for the next caller.
            _ = timeline.is_idle();
        }
        // Nothing more is submitted, so the stream is a spare one again as soon as the kernel ends.
        Ok(Self(open.timeline))
    }

    /// Waits for the kernel to end.
    pub fn wait(&self, deadline: Deadline) -> Result<()> {
        self.0.wait_for_all(deadline)
    }

    /// Whether it has ended.
    pub fn has_ended(&self) -> Result<bool> {
        self.0.is_idle()
    }

    /// Says that it no longer waits for the host, so that other work may wait for it.
    pub fn release(&self) {
        self.0.release();
    }

    /// Fails with `Busy` unless it has ended or been released.
    pub fn check_can_be_followed(&self) -> Result<()> {
        self.0.check_can_be_awaited()
    }

    /// Waits for the kernel to end, as a future.
    pub async fn wait_async(&self) -> Result<()> {
        Point::tail_of(&self.0)?.reached().await
    }
}

impl PartialEq for Launch {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
