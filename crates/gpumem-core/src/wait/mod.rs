//! The one way to wait: spin, then yield, then sleep. A future has a thread do that for it.

#[cfg(test)]
mod interleavings;
mod patience;
mod watcher;

pub use patience::Patience;
pub(crate) use watcher::Watcher;
pub use watcher::{Alarm, pending_if_not_ready};
