//! Keeps calls that wait for every kernel apart from kernels that may wait for the host.
//!
//! Together they would deadlock, and take every other thread's launches with them.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::context::Context;
use crate::error::{ErrorKind, Result};
use crate::order::Timeline;
use crate::resident::{Occupancy, Occupants};

/// A stranger who takes longer is waiting for our caller, or is in a free, which holds the launch up anyway.
const STRANGER_GRACE: Duration = Duration::from_secs(1);

/// One for each context. Its locks come before all others in this module.
#[derive(Debug)]
pub(crate) struct Gate {
    /// And not the context, which the thread that drops foreign owners must not keep open.
    occupants: Arc<Occupants>,
    /// Held during a stopping call, and while a kernel joins the context's occupants.
    turn: Mutex<()>,
    /// Held during a stranger's call. It comes before `turn`.
    stranger: Mutex<()>,
}

impl Gate {
    pub(crate) fn new(context: &Context) -> Arc<Self> {
        Arc::new(Self {
            occupants: context.occupants.clone(),
            turn: Mutex::default(),
            stranger: Mutex::default(),
        })
    }

    /// Makes a call that waits for every kernel, or fails with `Busy` if one may be waiting for us.
    pub(crate) fn stop<T>(&self, call: impl FnOnce() -> Result<T>) -> Result<T> {
        let _turn = self.turn.lock();
        self.occupants.check_none().and_then(|()| call())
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
    pub(crate) fn admit(
        &self,
        waiter: &Arc<Timeline>,
        grids: Vec<Occupancy>,
        launch: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let _stranger = self.stranger.try_lock_for(STRANGER_GRACE);
        let _turn = self.turn.lock();
        launch().map(|()| self.occupants.add(Arc::<Timeline>::downgrade(waiter), grids))
    }
}
