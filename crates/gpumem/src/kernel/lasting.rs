//! What a graph keeps of a live array, which may be dropped before it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use gpumem_core::{Buffer, Launch, Result};

use super::end::KernelEnd;
use super::port::Port;
use super::running::Running;

/// Shared by the array and its graphs.
#[derive(Debug)]
pub struct Lasting {
    end: KernelEnd,
    port: Arc<Port>,
    /// Each launch undoes the port's last stop, so the array's own has to be remembered.
    is_dropped: Mutex<bool>,
}

impl Lasting {
    pub(crate) fn new(port: &Arc<Port>) -> Arc<Self> {
        Arc::new(Self { end: KernelEnd::new(port), port: port.clone(), is_dropped: Mutex::new(false) })
    }

    /// Ends the waits of this launch and of every later one.
    pub(crate) fn stop_for_good(&self) {
        if self.port.check_usable().is_ok() {
            *self.is_dropped() = true;
            self.port.stop();
        }
    }

    /// Like [`Running::start`].
    pub(crate) fn start(
        all: &[Arc<Self>],
        spawn: impl FnOnce(&[&Buffer]) -> Result<Launch>,
    ) -> Result<Running> {
        Running::start(&all.iter().map(|one| &one.end).collect::<Vec<_>>(), |shared| {
            all.iter().filter(|one| *one.is_dropped()).for_each(|one| one.port.stop());
            spawn(shared)
        })
    }

    fn is_dropped(&self) -> MutexGuard<'_, bool> {
        self.is_dropped.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
