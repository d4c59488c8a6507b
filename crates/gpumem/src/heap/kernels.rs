//! The kernels of `export.cu` and `free.cu`.

use gpumem_core::Result;

use crate::device::Stream;
use crate::kernel::{Args, Module, Signature};

/// As many as a multiprocessor holds. More would only add their start-up cost.
const THREADS_PER_MULTIPROCESSOR: usize = 2048;

/// Launches one with enough threads for `items`.
///
/// # Safety
/// It has the signature `S`, and the pointers that it follows with these arguments are good.
pub(super) unsafe fn launch<S: Signature>(
    stream: &Stream,
    name: &str,
    items: usize,
    arguments: impl Args<S>,
) -> Result<()> {
    let device = stream.0.device();
    // SAFETY: the caller's promise covers this one launch.
    let kernel = unsafe { Module(gpumem_core::Module::for_heap(device, name)?).kernel::<S>(name) }?;
    kernel.launch(stream, items.min(device.info().multiprocessors * THREADS_PER_MULTIPROCESSOR), arguments)
}
