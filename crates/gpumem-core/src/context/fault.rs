//! Which results end a context, and the report that a failed bounds check leaves behind.

use std::sync::atomic::{AtomicU64, Ordering};

use gpumem_sys::*;

use crate::error::{OutOfBounds, Result};

/// Whether the driver will return this result from every later call.
pub(super) fn is_fatal(call: EntryPoint, result: CUresult) -> bool {
    // From this one call it only means that the memory cannot be pinned.
    if (call, result) == (EntryPoint::cuMemHostRegister_v2, CUDA_ERROR_EXTERNAL_DEVICE) {
        return false;
    }
    // Newer than the bindings that our names are checked against: a contained error, and leaked tensor memory.
    [226, 721].contains(&result.0)
        || matches!(
            result,
            CUDA_ERROR_ECC_UNCORRECTABLE
                | CUDA_ERROR_NVLINK_UNCORRECTABLE
                | CUDA_ERROR_ILLEGAL_ADDRESS
                | CUDA_ERROR_LAUNCH_TIMEOUT
                | CUDA_ERROR_ASSERT
                | CUDA_ERROR_HARDWARE_STACK_ERROR
                | CUDA_ERROR_ILLEGAL_INSTRUCTION
                | CUDA_ERROR_MISALIGNED_ADDRESS
                | CUDA_ERROR_INVALID_ADDRESS_SPACE
                | CUDA_ERROR_INVALID_PC
                | CUDA_ERROR_LAUNCH_FAILED
                | CUDA_ERROR_MPS_CLIENT_TERMINATED
                | CUDA_ERROR_EXTERNAL_DEVICE
        )
}

/// Makes a wait that memory safety depends on, and gives its first outcome.
///
/// After a failure it tries again. It keeps on if a stream capture forbids the wait, which happens only where the
/// capture mode could not be relaxed. Any other second failure means a context that runs nothing.
pub(crate) fn insist(wait: impl Fn() -> Result<()>) -> Result<()> {
    wait().inspect_err(|_| {
        while wait().is_err_and(|error| error.is_driver(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)) {
            std::thread::yield_now();
        }
    })
}

/// Mapped memory that `gpumem/bounds.cuh` writes.
#[repr(C)]
#[derive(Default)]
pub(super) struct BoundsReport {
    index: AtomicU64,
    len: AtomicU64,
    complete: AtomicU64,
}

impl BoundsReport {
    pub(super) fn read(&self) -> Option<OutOfBounds> {
        (self.complete.load(Ordering::Acquire) != 0).then(|| OutOfBounds {
            index: self.index.load(Ordering::Relaxed),
            len: self.len.load(Ordering::Relaxed),
        })
    }
}
