//! Waiting for operations, on the host.

use std::sync::Arc;
use std::time::Instant;

use smallvec::SmallVec;

use super::timeline::{Point, Timeline};
use crate::error::Result;
use crate::wait::Deadline;

/// The latest of some operations on each timeline.
#[derive(Debug, Default)]
pub(crate) struct Points(pub(super) SmallVec<[Point; 2]>);

impl Point {
    /// The timeline's last operation, with an event of its own so that later work cannot delay it.
    pub(crate) fn tail_of(timeline: &Arc<Timeline>) -> Result<Self> {
        Ok(Self { timeline: timeline.clone(), number: timeline.mark_last()? })
    }

    pub(crate) fn wait(&self, deadline: Deadline) -> Result<()> {
        self.timeline.check_can_be_awaited()?;
        self.timeline.wait_for(self.number, deadline)
    }

    pub(crate) async fn wait_async(&self) -> Result<()> {
        self.timeline.check_can_be_awaited()?;
        self.reached().await
    }

    /// The same, even for a kernel that may be waiting for the host.
    pub(crate) async fn reached(&self) -> Result<()> {
        let (point, since) = (self.clone(), Instant::now());
        self.timeline.context.watcher.until(move || point.timeline.has_finished(point.number, since)).await
    }
}

impl Points {
    pub(super) fn add(&mut self, timeline: &Arc<Timeline>, number: u64) {
        match self.0.iter_mut().find(|point| Arc::ptr_eq(&point.timeline, timeline)) {
            Some(point) => point.number = point.number.max(number),
            None => self.0.push(Point { timeline: timeline.clone(), number }),
        }
    }

    pub(crate) fn wait(&self, deadline: Deadline) -> Result<()> {
        self.0.iter().try_for_each(|point| point.wait(deadline))
    }

    pub(crate) async fn wait_async(&self) -> Result<()> {
        for point in &self.0 {
            point.wait_async().await?;
        }
        Ok(())
    }

    /// One poll of a wait that began at `since`.
    pub(super) fn have_finished(&self, since: Instant) -> Result<bool> {
        self.0
            .iter()
            .try_fold(true, |all, point| Ok(all && point.timeline.has_finished(point.number, since)?))
    }
}
