//! The one way to wait: spin, then yield, then sleep. A future has a thread do that for it.

mod deadline;
#[cfg(test)]
mod interleavings;
mod watcher;

pub use deadline::Deadline;
pub(crate) use watcher::Watcher;
pub use watcher::{Alarm, pending_if_not_ready};
