//! Spawning a kernel that may wait for the host, and the handle to that kernel.

use std::sync::Arc;
use std::time::Duration;

use gpumem_core::{Buffer, Deadline, Doing, Launch, Result};

use super::control_block::ControlBlock;
use super::end::KernelEnd;

/// A kernel that may wait for the host, from [`Kernel::spawn`](crate::Kernel::spawn).
///
/// Dropping the handle leaves the kernel running.
#[derive(Debug)]
pub struct Running {
    launch: Launch,
    controls: Vec<Arc<ControlBlock>>,
}

type Spawn<'a> = Box<dyn FnOnce(&[&Buffer]) -> Result<Launch> + 'a>;

impl Running {
    /// Reserves the control blocks of `ends`, calls `spawn`, and attaches its launch to each control block.
    ///
    /// `spawn` gets every buffer that the ends point to, and must count the launch as writing them. That
    /// keeps the buffers alive while the kernel runs, whatever becomes of the ends and of this handle.
    pub(crate) fn start(
        ends: &[&KernelEnd],
        spawn: impl FnOnce(&[&Buffer]) -> Result<Launch>,
    ) -> Result<Self> {
        Self::start_boxed(ends, Box::new(spawn))
    }

    /// Compiled once, and not for each `spawn` in a user's source.
    fn start_boxed(ends: &[&KernelEnd], spawn: Spawn) -> Result<Self> {
        let controls: Vec<_> = ends.iter().flat_map(|end| end.controls.clone()).collect();
        let reserved = controls.iter().map(|control| control.prepare()).collect::<Result<Vec<_>>>()?;
        let others = ends.iter().flat_map(|end| &end.buffers).map(|buffer| &**buffer);
        let launch =
            spawn(&controls.iter().flat_map(|control| control.buffers()).chain(others).collect::<Vec<_>>())?;
        reserved.into_iter().for_each(|control| control.attach(&launch));
        Ok(Self { launch, controls })
    }

    /// Whether the kernel has ended.
    ///
    /// # Errors
    /// [`Fault`](crate::ErrorKind::Fault) if a kernel faulted.
    pub fn is_finished(&self) -> Result<bool> {
        self.launch.has_ended().doing("polling a kernel")
    }

    /// Waits for the kernel to end. If it is waiting for this thread, that takes until its deadline.
    /// A kernel that gave up there has still ended, which is no error.
    ///
    /// # Errors
    /// [`Fault`](crate::ErrorKind::Fault) if a kernel faulted.
    pub fn join(self) -> Result<()> {
        self.launch.wait(Deadline::Forever).doing("joining a kernel")
    }

    /// Like [`join`](Self::join), as a future.
    ///
    /// # Errors
    /// [`Fault`](crate::ErrorKind::Fault) if a kernel faulted.
    pub async fn join_async(self) -> Result<()> {
        self.launch.wait_async().await.doing("joining a kernel")
    }

    /// Like [`join`](Self::join), but waits for at most `timeout`, and keeps the handle.
    ///
    /// # Errors
    /// [`TimedOut`](crate::ErrorKind::TimedOut) if the time runs out, or [`Fault`](crate::ErrorKind::Fault)
    /// if a kernel faulted.
    pub fn join_timeout(&self, timeout: Duration) -> Result<()> {
        self.launch.wait(Deadline::at_most(timeout)).doing("waiting for a kernel")
    }

    /// Makes the kernel's waits fail and its `cancelled()` true, and returns at once.
    ///
    /// The kernel must then return by itself. From now on, work that conflicts with the kernel waits for it,
    /// and does not fail with [`Busy`](crate::ErrorKind::Busy). A kernel with no live parameter cannot hear a
    /// cancellation, so for such a kernel this does nothing.
    pub fn cancel(&self) {
        self.controls.iter().for_each(|control| control.cancel(&self.launch));
        if !self.controls.is_empty() {
            self.launch.release();
        }
    }
}
