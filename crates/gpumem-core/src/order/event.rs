//! An owned driver event.

use std::sync::Arc;

use gpumem_sys::*;

use crate::context::{Context, Current, cuda};
use crate::error::Result;

#[derive(Debug)]
pub(crate) struct Event {
    pub(crate) context: Arc<Context>,
    pub(crate) raw: CUevent,
    has_timing: bool,
}

impl Event {
    /// An event without timing, which may have been recorded before.
    pub(crate) fn new(context: &Arc<Context>) -> Result<Self> {
        Self::spare_or_new(context, false)
    }

    /// With `leaves_stock`, it leaves the context's stock of spare events to others.
    pub(super) fn spare_or_new(context: &Arc<Context>, leaves_stock: bool) -> Result<Self> {
        let current = context.enter()?;
        let spare = context.spare_events.take(leaves_stock);
        let raw = spare.map_or_else(|| current.create_event(CU_EVENT_DISABLE_TIMING), Ok)?;
        Ok(Self { context: context.clone(), raw, has_timing: false })
    }

    pub(crate) fn with_timing(context: &Arc<Context>) -> Result<Self> {
        let current = context.enter()?;
        let raw =
            context.spare_events.take_timed().map_or_else(|| current.create_event(CU_EVENT_DEFAULT), Ok)?;
        Ok(Self { context: context.clone(), raw, has_timing: true })
    }

    pub(crate) fn has_happened(&self, current: &Current) -> Result<bool> {
        // SAFETY: we own the event.
        unsafe {
            let result = current.table_for(EntryPoint::cuEventQuery).cuEventQuery(self.raw);
            confirmed(current, (EntryPoint::cuEventQuery, result), || {
                cuda!(current, cuEventSynchronize(self.raw))
            })
        }
    }
}

/// Whether a query found its work finished. If so this also synchronises, which returns at once:
/// compute-sanitizer does not count a query, and would report later uses of pooled memory as races.
pub(super) fn confirmed(
    current: &Current,
    (query, result): (EntryPoint, CUresult),
    synchronize: impl FnOnce() -> Result<()>,
) -> Result<bool> {
    if result == CUDA_ERROR_NOT_READY {
        return Ok(false);
    }
    current.check(query, result).and_then(|()| synchronize()).map(|()| true)
}

impl Drop for Event {
    fn drop(&mut self) {
        if !self.context.is_inherited() && !self.context.spare_events.keep(self.raw, self.has_timing) {
            // SAFETY: we own the event.
            unsafe { self.context.destroy_event(self.raw) };
        }
    }
}
