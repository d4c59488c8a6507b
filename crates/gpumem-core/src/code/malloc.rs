//! The heap behind kernels' `malloc` and `new`: its size, and our kernels for it.

use std::sync::{Arc, OnceLock};

use gpumem_sys::*;

use super::load::{Loaded, Loader};
use crate::context::{Context, cuda};
use crate::error::{ErrorKind, Result};
use crate::order::Gate;

#[derive(Debug)]
pub(crate) struct MallocHeap {
    context: Arc<Context>,
    gate: Arc<Gate>,
    loader: Arc<Loader>,
    /// Loaded with the device, because loading waits for every running kernel.
    exports: Arc<Loaded>,
    /// Loaded on first use, because a driver may fix the heap's size once a module can use it.
    frees: OnceLock<Arc<Loaded>>,
}

impl MallocHeap {
    pub(crate) fn new(context: &Arc<Context>, gate: &Arc<Gate>, loader: &Arc<Loader>) -> Result<Self> {
        let exports = Arc::new(loader.load_ptx(gpumem_kernels::EXPORT_PTX)?);
        Ok(Self {
            context: context.clone(),
            gate: gate.clone(),
            loader: loader.clone(),
            exports,
            frees: OnceLock::new(),
        })
    }

    pub(crate) fn size(&self) -> Result<usize> {
        let (current, mut size) = (self.context.enter()?, 0);
        // SAFETY: the pointer is valid.
        unsafe { cuda!(current, cuCtxGetLimit(&mut size, CU_LIMIT_MALLOC_HEAP_SIZE)) }.map(|()| size)
    }

    /// Makes it at least this large.
    pub(crate) fn reserve(&self, bytes: usize) -> Result<()> {
        if self.size()? >= bytes {
            return Ok(());
        }
        self.gate.stop(|| {
            let (current, size) = (self.context.enter()?, self.size()?);
            // The driver would accept more, and fail a later launch.
            if bytes > current.free_memory()? {
                return Err(ErrorKind::OutOfMemory { bytes }.into());
            }
            // SAFETY: the call has no requirements.
            match unsafe { cuda!(current, cuCtxSetLimit(CU_LIMIT_MALLOC_HEAP_SIZE, bytes.max(size))) } {
                Err(error) if error.is_driver(CUDA_ERROR_INVALID_VALUE) => {
                    Err(ErrorKind::HeapInUse { size }.into())
                }
                Ok(()) if self.size()? < bytes => Err(ErrorKind::OutOfMemory { bytes }.into()),
                outcome => outcome,
            }
        })
    }

    /// The module that has this kernel of `export.cu` or `free.cu`.
    pub(crate) fn module_with(&self, kernel: &str) -> Result<Arc<Loaded>> {
        if self.exports.position_of(kernel).is_ok() {
            return Ok(self.exports.clone());
        }
        if self.frees.get().is_none() {
            let _ = self.frees.set(Arc::new(self.loader.load_ptx(gpumem_kernels::FREE_PTX)?));
        }
        Ok(self.frees.wait().clone())
    }
}
