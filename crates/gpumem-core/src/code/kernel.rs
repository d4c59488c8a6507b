//! One kernel of a loaded module, and its launch.

use std::sync::Arc;

use gpumem_sys::*;

use super::arguments::Arguments;
use super::compile::c_string;
use super::shape::{Checked, Fixed, Limits, Shape};
use crate::context::{Context, cuda};
use crate::error::{ErrorKind, Result};
use crate::order::{Timeline, submit};
use crate::resident::Occupancy;

#[derive(Debug)]
pub(crate) struct Kernel {
    pub(super) context: Arc<Context>,
    pub(crate) name: String,
    pub(super) raw: CUfunction,
    parameter_sizes: Vec<usize>,
    pub(super) limits: Limits,
    pub(super) local_bytes: usize,
}

impl Kernel {
    /// Looks the kernel up, which also loads it. It is valid for as long as its module.
    pub(super) fn find(
        context: &Arc<Context>,
        module: CUmodule,
        name: String,
        parameter_sizes: Vec<usize>,
    ) -> Result<Self> {
        let (current, info) = (context.enter()?, &context.info);
        let (mut raw, mut threads, mut static_shared, mut local) = (CUfunction::default(), 0, 0, 0);
        let symbol = c_string(&name)?;
        // SAFETY: the module is loaded, and the pointers are valid.
        let shared_bytes = unsafe {
            cuda!(current, cuModuleGetFunction(&mut raw, module, symbol.as_ptr()))?;
            cuda!(current, cuFuncGetAttribute(&mut threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, raw))?;
            cuda!(current, cuFuncGetAttribute(&mut static_shared, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, raw))?;
            cuda!(current, cuFuncGetAttribute(&mut local, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, raw))?;
            // Only a ceiling: a launch takes what it asks for. The default one is 48 KiB.
            let most = info.max_shared_bytes.saturating_sub(static_shared as usize);
            cuda!(
                current,
                cuFuncSetAttribute(raw, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, most as i32)
            )?;
            most
        };
        let limits =
            Limits { grid: info.max_grid, block: info.max_block, threads: threads as usize, shared_bytes };
        Ok(Self { context: context.clone(), name, raw, parameter_sizes, limits, local_bytes: local as usize })
    }

    #[inline]
    pub(crate) fn check_parameters(&self, sizes: &[usize]) -> Result<()> {
        let parameter =
            self.parameter_sizes.iter().zip(sizes).take_while(|(expected, found)| expected == found).count();
        match (self.parameter_sizes.get(parameter).copied(), sizes.get(parameter).copied()) {
            (None, None) => Ok(()),
            (expected, found) => {
                Err(ErrorKind::SignatureMismatch { kernel: self.name.clone(), parameter, expected, found }
                    .into())
            }
        }
    }

    /// What the grid needs of the card.
    pub(crate) fn occupancy(&self, shape: &Shape, fixed: &Fixed) -> Result<Occupancy> {
        let Some(Checked { grid, block, shared_bytes }) = shape.check(fixed, &self.limits)? else {
            return Ok(Occupancy::default());
        };
        let (current, threads, mut blocks) = (self.context.enter()?, block.iter().product::<u32>() as i32, 0);
        // SAFETY: the module is loaded, and the pointer is valid.
        unsafe {
            cuda!(
                current,
                cuOccupancyMaxActiveBlocksPerMultiprocessor(
                    &mut blocks,
                    self.raw,
                    threads,
                    shared_bytes as usize
                )
            )
        }?;
        let static_bytes = self.context.info.max_shared_bytes - self.limits.shared_bytes;
        Ok(Occupancy {
            blocks: grid.iter().map(|&size| size as usize).product(),
            per_multiprocessor: blocks.max(1) as usize,
            shared_bytes: static_bytes + shared_bytes as usize,
        })
    }

    pub(crate) fn admit(&self, fixed: &Fixed) -> Result<()> {
        self.limits.admit(fixed)
    }

    /// # Safety
    /// The module is alive. With these arguments and this shape, the kernel touches no memory of
    /// the host's or of another array's beyond the arguments, each in its mode.
    #[inline]
    pub(crate) unsafe fn launch(
        &self,
        timeline: &Arc<Timeline>,
        (shape, fixed): (&Shape, &Fixed),
        Arguments { values, sizes, accesses, writes_constant }: Arguments,
    ) -> Result<()> {
        timeline.context.check_same(&self.context)?;
        self.check_parameters(sizes)?;
        if writes_constant {
            let problem = "a kernel cannot write a constant; pass it by `&`, or bind it with `global`";
            return Err(ErrorKind::invalid(problem).into());
        }
        let Some(Checked { grid: [gx, gy, gz], block: [bx, by, bz], shared_bytes }) =
            shape.check(fixed, &self.limits)?
        else {
            accesses.iter().try_for_each(|access| access.check_device(timeline))?;
            return self.context.check_usable();
        };
        let (pointers, extra) = (values.as_mut_ptr(), std::ptr::null_mut());
        // SAFETY: each pointer is to as many bytes as its parameter has, which the driver only
        // copies. The caller vouches for what the kernel does with them.
        submit(timeline, accesses, |current, stream| unsafe {
            cuda!(
                current,
                cuLaunchKernel(self.raw, gx, gy, gz, bx, by, bz, shared_bytes, stream, pointers, extra)
            )
        })
        .map(drop)
    }
}
