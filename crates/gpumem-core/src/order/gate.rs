//! Keeps calls that wait for every kernel apart from kernels that may wait for the host.
//!
//! Together they would deadlock, and take every other thread's launches with them.

use std::sync::Arc;

use parking_lot::Mutex;

use super::timeline::Timeline;
use crate::error::{ErrorKind, Result};

/// One for each context. Its lock comes before all others in this module.
#[derive(Debug, Default)]
pub(crate) struct Gate(Mutex<Vec<Arc<Timeline>>>);

impl Gate {
    /// Makes a call that waits for every kernel, or fails with `Busy` if one may be waiting for us.
    pub(crate) fn stop<T>(&self, call: impl FnOnce() -> Result<T>) -> Result<T> {
        let mut waiters = self.0.lock();
        waiters.iter().try_for_each(|waiter| waiter.check_can_be_awaited())?;
        waiters.clear();
        call()
    }

    /// The same for a call that can be left until another time.
    pub(crate) fn stop_or_put_off(&self, call: impl FnOnce() -> Result<()>) -> Result<()> {
        match self.stop(call) {
            Err(error) if matches!(error.kind(), ErrorKind::Busy { .. }) => {
                tracing::debug!(because = %error.kind(), "putting off a call that waits for every kernel");
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// Launches on a waiter's timeline, with no stopping call in between.
    pub(crate) fn admit(&self, waiter: &Arc<Timeline>, launch: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut waiters = self.0.lock();
        waiters.retain(|earlier| earlier.check_can_be_awaited().is_err());
        launch().map(|()| waiters.push(waiter.clone()))
    }
}
