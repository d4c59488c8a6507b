//! One kernel of a loaded module, and its launch.

use std::ffi::c_void;
use std::sync::Arc;

use gpumem_sys::*;
use smallvec::SmallVec;

use super::compile::c_string;
use super::shape::{Checked, Fixed, Limits, Shape};
use crate::context::{Context, cuda};
use crate::error::{ErrorKind, Result};
use crate::memory::Region;
use crate::order::{Access, Mode, Timeline, submit};

/// One parameter's value, and the memory that it lets the kernel use.
#[derive(Debug)]
pub struct Argument<'a>(Value<'a>);

#[derive(Debug)]
enum Value<'a> {
    Bytes(&'a [u8]),
    /// The first `size` bytes of `words`.
    Memory {
        words: [u64; 2],
        size: usize,
        access: Access<'a>,
    },
}

impl<'a> Argument<'a> {
    /// A plain value.
    #[inline]
    pub fn value<T: bytemuck::Pod>(value: &'a T) -> Self {
        Self(Value::Bytes(bytemuck::bytes_of(value)))
    }

    /// A bare pointer.
    #[inline]
    pub fn pointer(region: Region<'a>, mode: Mode) -> Self {
        Self(Value::Memory { words: [region.address(), 0], size: 8, access: region.access(mode) })
    }

    /// A `gpumem::Span`: a pointer and a number of elements.
    #[inline]
    pub fn span(region: Region<'a>, elements: usize, mode: Mode) -> Self {
        Self(Value::Memory {
            words: [region.address(), elements as u64],
            size: 16,
            access: region.access(mode),
        })
    }

    #[inline]
    fn bytes(&self) -> &[u8] {
        match &self.0 {
            Value::Bytes(bytes) => bytes,
            Value::Memory { words, size, .. } => &bytemuck::bytes_of(words)[..*size],
        }
    }
}

#[derive(Debug)]
pub(crate) struct Kernel {
    context: Arc<Context>,
    pub(crate) name: String,
    raw: CUfunction,
    parameter_sizes: Vec<usize>,
    limits: Limits,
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
        let (mut raw, mut threads, mut static_shared) = (CUfunction::default(), 0, 0);
        let symbol = c_string(&name)?;
        // SAFETY: the module is loaded, and the pointers are valid.
        let shared_bytes = unsafe {
            cuda!(current, cuModuleGetFunction(&mut raw, module, symbol.as_ptr()))?;
            cuda!(current, cuFuncGetAttribute(&mut threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, raw))?;
            cuda!(current, cuFuncGetAttribute(&mut static_shared, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, raw))?;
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
        Ok(Self { context: context.clone(), name, raw, parameter_sizes, limits })
    }

    #[inline]
    pub(crate) fn check_parameters(&self, mut sizes: impl Iterator<Item = usize>) -> Result<()> {
        for parameter in 0..=self.parameter_sizes.len() {
            let (expected, found) = (self.parameter_sizes.get(parameter).copied(), sizes.next());
            if expected != found {
                return Err(ErrorKind::SignatureMismatch {
                    kernel: self.name.clone(),
                    parameter,
                    expected,
                    found,
                }
                .into());
            }
        }
        Ok(())
    }

    pub(crate) fn admit(&self, fixed: &Fixed) -> Result<()> {
        self.limits.admit(fixed)
    }

    /// # Safety
    /// The module is alive. With these arguments and this shape, the kernel touches no memory of
    /// the host's or of another array's beyond the arguments and `unnamed`, each in its mode.
    #[inline]
    pub(crate) unsafe fn launch<'a>(
        &self,
        timeline: &Arc<Timeline>,
        (shape, fixed): (&Shape, &Fixed),
        arguments: &[Argument<'a>],
        unnamed: &[(Region<'a>, Mode)],
    ) -> Result<()> {
        timeline.context.check_same(&self.context)?;
        self.check_parameters(arguments.iter().map(|argument| argument.bytes().len()))?;
        let Some(Checked { grid: [gx, gy, gz], block: [bx, by, bz], shared_bytes }) =
            shape.check(fixed, &self.limits)?
        else {
            return self.context.check_usable();
        };
        let mut accesses = SmallVec::<[Access; 8]>::new();
        let mut pointers = SmallVec::<[*mut c_void; 16]>::new();
        for argument in arguments {
            pointers.push(argument.bytes().as_ptr().cast_mut().cast());
            if let Value::Memory { access, .. } = &argument.0 {
                accesses.push(access.clone());
            }
        }
        for &(region, mode) in unnamed {
            accesses.push(region.access(mode));
        }
        let (pointers, extra) = (pointers.as_mut_ptr(), std::ptr::null_mut());
        // SAFETY: each pointer is to as many bytes as its parameter has, which the driver only
        // copies. The caller vouches for what the kernel does with them.
        submit(timeline, &accesses, |current, stream| unsafe {
            cuda!(
                current,
                cuLaunchKernel(self.raw, gx, gy, gz, bx, by, bz, shared_bytes, stream, pointers, extra)
            )
        })
        .map(drop)
    }
}
