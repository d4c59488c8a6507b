//! A launch that has been checked and put aside, to become a node of a graph.

use std::ffi::c_void;
use std::sync::Arc;

use gpumem_sys::*;

use super::arguments::Arguments;
use super::kernel::Kernel;
use super::shape::{Checked, Fixed, Shape};
use crate::context::Context;
use crate::error::Result;

/// It keeps neither its module nor its arrays alive.
#[derive(Debug)]
pub(crate) struct KernelNode {
    pub(crate) context: Arc<Context>,
    function: CUfunction,
    shape: Checked,
    values: Vec<Vec<u8>>,
}

impl KernelNode {
    /// Makes the checks of a launch on that context, except those of its arrays. `None` if there is nothing to launch.
    pub(crate) fn new(
        context: &Arc<Context>,
        kernel: &Kernel,
        (shape, fixed): (&Shape, &Fixed),
        Arguments { values, sizes, .. }: Arguments,
    ) -> Result<Option<Self>> {
        context.check_same(&kernel.context)?;
        kernel.check_parameters(sizes)?;
        context.check_usable()?;
        let Some(shape) = shape.check(fixed, &kernel.limits)? else { return Ok(None) };
        let copy = |(&value, &size): (&*mut c_void, _)| {
            // SAFETY: each pointer is to as many bytes as its size says.
            unsafe { std::slice::from_raw_parts(value.cast::<u8>(), size) }.to_vec()
        };
        let values = values.iter().zip(sizes).map(copy).collect();
        Ok(Some(Self { context: context.clone(), function: kernel.raw, shape, values }))
    }

    /// # Panics
    /// Unless there is such a parameter, of 8 bytes.
    pub(crate) fn set_parameter(&mut self, index: usize, value: u64) {
        self.values[index].copy_from_slice(&value.to_ne_bytes());
    }

    /// Lends it out as the driver takes it.
    pub(crate) fn describe<R>(&mut self, call: impl FnOnce(&CUDA_KERNEL_NODE_PARAMS_v2) -> R) -> R {
        let mut pointers: Vec<_> = self.values.iter_mut().map(|value| value.as_mut_ptr().cast()).collect();
        call(&CUDA_KERNEL_NODE_PARAMS_v2 {
            func: self.function,
            gridDim: self.shape.grid,
            blockDim: self.shape.block,
            sharedMemBytes: self.shape.shared_bytes,
            kernelParams: if pointers.is_empty() { std::ptr::null_mut() } else { pointers.as_mut_ptr() },
            ..Default::default()
        })
    }
}
