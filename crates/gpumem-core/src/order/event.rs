//! An owned driver event.

use std::sync::Arc;

use gpumem_sys::*;

use crate::context::{Context, Current, cuda};
use crate::error::Result;

#[derive(Debug)]
pub(crate) struct Event {
    pub(crate) context: Arc<Context>,
    pub(crate) raw: CUevent,
}

impl Event {
    pub(crate) fn new(context: &Arc<Context>, flags: u32) -> Result<Self> {
        let (current, mut raw) = (context.enter()?, CUevent::default());
        // SAFETY: the pointer is valid.
        unsafe { cuda!(current, cuEventCreate(&mut raw, flags)) }?;
        Ok(Self { context: context.clone(), raw })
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
        // SAFETY: we own the event. If it is pending, the driver frees it later without waiting.
        self.context.clean_up(|current| unsafe { cuda!(current, cuEventDestroy_v2(self.raw)) });
    }
}
