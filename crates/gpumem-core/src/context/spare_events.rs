//! Events that are made ahead of their use, or kept after it.
//!
//! While one thread's launch is blocked on a full stream, `cuEventCreate` and `cuEventDestroy` block on every other
//! thread. So a stream that is on its way to being full first stocks this list for the others. From then on dropped
//! events come here too. A program whose streams stay short never has any.

use std::sync::atomic::{AtomicBool, Ordering};

use gpumem_sys::*;

use super::{Context, Current, cuda};
use crate::error::Result;
use crate::sync::Mutex;

/// Stocking fills the list to this length, once it has fallen below half of that.
const STOCK: usize = 512;

#[derive(Debug, Default)]
pub(crate) struct SpareEvents {
    /// Without timing.
    events: Mutex<Vec<CUevent>>,
    /// Those with timing are only kept, so that dropping one does not wait.
    timed: Mutex<Vec<CUevent>>,
    is_wanted: AtomicBool,
}

impl SpareEvents {
    /// With `leaves_stock`, it takes only what the list has beyond its stock.
    pub(crate) fn take(&self, leaves_stock: bool) -> Option<CUevent> {
        let mut events = self.events.lock();
        if leaves_stock && events.len() <= STOCK { None } else { events.pop() }
    }

    pub(crate) fn take_timed(&self) -> Option<CUevent> {
        self.timed.lock().pop()
    }

    /// Takes the event over, unless no stream has been long. It says whether it has.
    pub(crate) fn keep(&self, event: CUevent, has_timing: bool) -> bool {
        let is_wanted = self.is_wanted.load(Ordering::Relaxed);
        if is_wanted {
            if has_timing { &self.timed } else { &self.events }.lock().push(event);
        }
        is_wanted
    }

    /// A failure only leaves the list shorter.
    #[cold]
    pub(crate) fn stock(&self, current: &Current) {
        self.is_wanted.store(true, Ordering::Relaxed);
        let len = self.events.lock().len();
        if len < STOCK / 2 {
            let new = Vec::from_iter(
                (len..STOCK).map_while(|_| current.create_event(CU_EVENT_DISABLE_TIMING).ok()),
            );
            self.events.lock().extend(new);
        }
    }
}

impl Current<'_> {
    pub(crate) fn create_event(&self, flags: u32) -> Result<CUevent> {
        let mut raw = CUevent::default();
        // SAFETY: the pointer is valid.
        unsafe { cuda!(self, cuEventCreate(&mut raw, flags)) }.map(|()| raw)
    }
}

impl Context {
    /// # Safety
    /// The caller owns the event. If it is pending, the driver frees it later without waiting for it.
    pub(crate) unsafe fn destroy_event(&self, event: CUevent) {
        // SAFETY: the caller's promise.
        self.clean_up(|current| unsafe { cuda!(current, cuEventDestroy_v2(event)) });
    }

    /// For its `Drop`.
    pub(super) fn destroy_spare_events(&mut self) {
        let SpareEvents { events, timed, .. } = std::mem::take(&mut self.spare_events);
        for event in events.into_inner().into_iter().chain(timed.into_inner()) {
            // SAFETY: the list owned it.
            unsafe { self.destroy_event(event) };
        }
    }
}
