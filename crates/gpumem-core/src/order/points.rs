//! Operations on any streams of any devices, and how the host waits for them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::timeline::{Point, Timeline};
use crate::error::{ErrorKind, Result};
use crate::wait::Deadline;

/// Unlike a wait for ever, one with a deadline does not give up on a card that resident kernels fill.
const AGES: Duration = Duration::from_secs(1 << 32);

/// Some operations. Only the latest on each timeline is kept, since it finishes last.
#[derive(Debug, Default)]
pub(crate) struct Points(pub(super) SmallVec<[Point; 2]>);

impl Point {
    /// The timeline's last operation. This takes no lock and makes no driver call.
    pub(crate) fn last_of(timeline: &Arc<Timeline>) -> Self {
        Self { timeline: timeline.clone(), number: timeline.last_number() }
    }

    /// The timeline's last operation, with an event of its own so that later work cannot delay it.
    pub(crate) fn tail_of(timeline: &Arc<Timeline>) -> Result<Self> {
        Ok(Self { timeline: timeline.clone(), number: timeline.mark_last()? })
    }

    /// Like [`Self::tail_of`], but if a launch is blocked on the stream, the future takes the tail once it can.
    pub(crate) fn tail_async(timeline: &Arc<Timeline>) -> impl Future<Output = Result<Self>> + use<> {
        let (timeline, mut number) = (timeline.clone(), timeline.try_mark_last());
        async move {
            loop {
                if let Some(number) = number? {
                    return Ok(Self { timeline, number });
                }
                timeline.siblings.watcher.pause().await?;
                number = timeline.try_mark_last();
            }
        }
    }

    /// Fails with `Busy` if the operation is a resident kernel.
    pub(crate) fn wait(&self, deadline: Deadline) -> Result<()> {
        self.timeline.check_can_be_awaited()?;
        self.timeline.wait_for(self.number, deadline)
    }

    /// Like [`Self::wait`], as a future.
    pub(crate) async fn wait_async(&self) -> Result<()> {
        self.timeline.check_can_be_awaited()?;
        self.reached().await
    }

    /// Waits as a future, even for a resident kernel.
    pub(crate) async fn reached(&self) -> Result<()> {
        let (point, since) = (self.clone(), Instant::now());
        self.timeline.siblings.watcher.until(move || point.timeline.has_finished(point.number, since)).await
    }
}

impl Points {
    pub(super) fn add(&mut self, timeline: &Arc<Timeline>, number: u64) {
        match self.0.iter_mut().find(|point| Arc::ptr_eq(&point.timeline, timeline)) {
            Some(point) => point.number = point.number.max(number),
            None => self.0.push(Point { timeline: timeline.clone(), number }),
        }
    }

    pub(crate) fn extend(&mut self, more: &Self) {
        more.0.iter().for_each(|point| self.add(&point.timeline, point.number));
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Fails with `Busy` if one of them is a resident kernel.
    pub(crate) fn wait(&self, deadline: Deadline) -> Result<()> {
        self.0.iter().try_for_each(|point| point.wait(deadline))
    }

    /// Like [`Self::wait`], as a future.
    pub(crate) async fn wait_async(&self) -> Result<()> {
        for point in &self.0 {
            point.wait_async().await?;
        }
        Ok(())
    }

    /// Waits for all but resident kernels and operations on a stream that is being captured.
    pub(crate) fn wait_where_possible(&self) -> Result<()> {
        self.0.iter().try_for_each(|point| match point.wait(Deadline::Forever) {
            Err(error) if error.is_unfinished_work() => Ok(()),
            outcome => outcome,
        })
    }

    /// Waits even for resident kernels, and for captures to end. None of the operations can be repeated afterwards.
    pub(crate) fn wait_regardless(&self) -> Result<()> {
        self.0.iter().try_for_each(|point| {
            Deadline::Forever.wait(|| match point.timeline.wait_for(point.number, Deadline::at_most(AGES)) {
                Err(error) if matches!(error.kind(), ErrorKind::Locked) => Ok(false),
                outcome => outcome.map(|()| true),
            })
        })
    }

    /// One poll of a wait that began at `since`.
    pub(super) fn have_finished(&self, since: Instant) -> Result<bool> {
        self.0
            .iter()
            .try_fold(true, |all, point| Ok(all && point.timeline.has_finished(point.number, since)?))
    }

    /// Whether none of them can touch memory any more: each has finished, or its context has faulted.
    pub(crate) fn have_ended(&self) -> Result<bool> {
        let has_ended = |point: &Point| match point.timeline.poll(point.number) {
            Err(error) if matches!(error.kind(), ErrorKind::Fault { .. }) => Ok(true),
            Err(error) if error.is_unfinished_work() => Ok(false),
            outcome => outcome,
        };
        self.0.iter().try_fold(true, |all, point| Ok(all && has_ended(point)?))
    }
}

/// The points are on different timelines. Those that are known to have finished are left out.
impl FromIterator<Point> for Points {
    fn from_iter<I: IntoIterator<Item = Point>>(points: I) -> Self {
        Self(points.into_iter().filter(|point| !point.timeline.has_passed(point.number)).collect())
    }
}
