//! Which results end a context, and the report that a failed bounds check leaves behind.

use std::sync::atomic::{AtomicU64, Ordering};

use gpumem_sys::*;

use crate::error::OutOfBounds;

/// Whether the driver will return this result from every later call.
pub(super) fn is_fatal(result: CUresult) -> bool {
    matches!(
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
    )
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
