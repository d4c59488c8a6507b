//! What a graph keeps of a live array, which may be dropped before it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use gpumem_core::{Buffer, Launch, Result};

use super::control_block::ControlBlock;
use super::end::KernelEnd;
use super::running::Running;

/// Shared by the array and its graphs.
#[derive(Debug)]
pub struct SharedEnd {
    end: KernelEnd,
    control: Arc<ControlBlock>,
    /// Each launch undoes the control block's last stop, so the array's own has to be remembered.
    is_dropped: Mutex<bool>,
}

impl SharedEnd {
    pub(crate) fn new(control: &Arc<ControlBlock>) -> Arc<Self> {
        Arc::new(Self {
            end: KernelEnd::new(control),
            control: control.clone(),
            is_dropped: Mutex::new(false),
        })
    }

    /// Ends the waits of this launch and of every later one.
    pub(crate) fn stop_for_good(&self) {
        if self.control.check_usable().is_ok() {
            *self.is_dropped() = true;
            self.control.stop();
        }
    }

    /// Like [`Running::start`].
    pub(crate) fn start(
        all: &[Arc<Self>],
        spawn: impl FnOnce(&[&Buffer]) -> Result<Launch>,
    ) -> Result<Running> {
        Running::start(&all.iter().map(|one| &one.end).collect::<Vec<_>>(), |shared| {
            all.iter().filter(|one| *one.is_dropped()).for_each(|one| one.control.stop());
            spawn(shared)
        })
    }

    fn is_dropped(&self) -> MutexGuard<'_, bool> {
        self.is_dropped.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
