//! Keeps calls that wait for every kernel apart from kernels that may wait for the host.
//!
//! Together they would deadlock, and take every other thread's launches with them.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::timeline::Timeline;
use crate::error::{ErrorKind, Result};

/// A stranger who takes longer is waiting for our caller, or is in a free, which holds the launch up anyway.
const STRANGER_GRACE: Duration = Duration::from_secs(1);

/// One for each context. Its locks come before all others in this module.
#[derive(Debug, Default)]
pub(crate) struct Gate {
    waiters: Mutex<Vec<Arc<Timeline>>>,
    /// Held during a stranger's call. It comes before `waiters`.
    stranger: Mutex<()>,
}

impl Gate {
    /// Makes a call that waits for every kernel, or fails with `Busy` if one may be waiting for us.
    pub(crate) fn stop<T>(&self, call: impl FnOnce() -> Result<T>) -> Result<T> {
        let mut waiters = self.waiters.lock();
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

    /// The same for somebody else's code, which may use the gate itself, or need a lock of one who does.
    pub(crate) fn stop_for_stranger(&self, call: impl FnOnce()) -> Result<()> {
        let _stranger = self.stranger.lock();
        self.stop(|| Ok(())).map(|()| call())
    }

    /// Launches on a waiter's timeline, with no stopping call in between.
    pub(crate) fn admit(&self, waiter: &Arc<Timeline>, launch: impl FnOnce() -> Result<()>) -> Result<()> {
        let _stranger = self.stranger.try_lock_for(STRANGER_GRACE);
        let mut waiters = self.waiters.lock();
        waiters.retain(|earlier| earlier.check_can_be_awaited().is_err());
        launch().map(|()| waiters.push(waiter.clone()))
    }
}
