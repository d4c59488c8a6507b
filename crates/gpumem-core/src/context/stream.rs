//! A `CUstream` of our own.

use std::sync::Arc;

use gpumem_sys::{CU_STREAM_NON_BLOCKING, CUstream};

use super::{Context, cuda};
use crate::error::Result;

/// A stream that does not synchronise with the legacy default stream. Dropping it destroys it.
#[derive(Debug)]
pub(crate) struct OwnedStream {
    context: Arc<Context>,
    pub(crate) raw: CUstream,
}

impl OwnedStream {
    /// `cuStreamCreate` can wait for every kernel, so on an open device only `StreamPool` calls this.
    pub(crate) fn new(context: &Arc<Context>) -> Result<Arc<Self>> {
        let (current, mut raw) = (context.enter()?, CUstream::default());
        // SAFETY: the pointer is valid.
        unsafe { cuda!(current, cuStreamCreate(&mut raw, CU_STREAM_NON_BLOCKING)) }?;
        Ok(Arc::new(Self { context: context.clone(), raw }))
    }
}

impl Drop for OwnedStream {
    fn drop(&mut self) {
        // SAFETY: we own the stream. If it has work left, the driver frees it later without waiting.
        self.context.clean_up(|current| unsafe { cuda!(current, cuStreamDestroy_v2(self.raw)) });
    }
}
