//! A kernel that may wait for the host, on a stream of its own.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::device::Device;
use crate::error::Result;
use crate::order::Timeline;
use crate::wait::Patience;

/// How often a wait for memory also asks whether the kernel is still there.
const LOOK_AT_STREAM: Duration = Duration::from_micros(50);

/// A shared handle to such a kernel. Until it ends or is released, nothing may queue behind it.
#[derive(Debug, Clone)]
pub struct Launch(pub(crate) Arc<Timeline>);

impl Launch {
    /// Has `enqueue` put one operation on a new stream. `share` is how much of the card it holds.
    pub(crate) fn start(
        device: &Device,
        name: &str,
        share: f64,
        enqueue: impl FnOnce(&Arc<Timeline>) -> Result<()>,
    ) -> Result<Self> {
        let timeline = device.0.heap.new_timeline()?;
        timeline.reserve_for_waiter(name);
        device.0.gate.admit(&timeline, || enqueue(&timeline))?;
        device.0.context.occupants.add(Arc::<Timeline>::downgrade(&timeline), share);
        Ok(Self(timeline))
    }

    /// Waits for the kernel to end.
    pub fn wait(&self, patience: Patience) -> Result<()> {
        self.0.wait_for_all(patience)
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

    /// Waits until `look` finds something in memory, or gives `None` once the kernel has ended without
    /// it.
    pub fn watch<T>(
        patience: Patience,
        mut has_ended: impl FnMut() -> Result<bool>,
        mut look: impl FnMut() -> Option<T>,
    ) -> Result<Option<T>> {
        let (mut found, mut asked) = (None, None::<Instant>);
        patience.wait(|| {
            found = look();
            if found.is_some() || asked.is_some_and(|at| at.elapsed() < LOOK_AT_STREAM) {
                return Ok(found.is_some());
            }
            let ended = has_ended()?;
            asked = Some(Instant::now());
            // Its last stores may have come between the two looks.
            found = if ended { look() } else { None };
            Ok(ended)
        })?;
        Ok(found)
    }
}

impl PartialEq for Launch {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
