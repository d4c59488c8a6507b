//! The kernel's end of a live array, in the form that a graph keeps.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use gpumem_core::{Buffer, Launch, Result};

use super::control_block::ControlBlock;
use super::end::KernelEnd;
use super::running::Running;

/// A live array shares this with each graph that uses the array, because a graph may outlive the array.
#[derive(Debug)]
pub struct SharedEnd {
    end: KernelEnd,
    control: Arc<ControlBlock>,
    /// Whether the array has been dropped. Each launch clears the control block's STOPPED flag, so a later
    /// launch has to set that flag again.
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

    /// Ends the waits of the current launch and of every later launch.
    pub(crate) fn stop_for_good(&self) {
        if self.control.check_usable().is_ok() {
            *self.is_dropped() = true;
            self.control.stop();
        }
    }

    /// Spawns a graph that uses these arrays, through [`Running::start`]. Waits on a dropped array fail at
    /// once.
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
