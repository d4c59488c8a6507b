//! Compiling PTX: `cuLink*`, which waits for no kernel. The simulator's cubin is the PTX behind a header.

use std::ffi::{c_char, c_void};
use std::sync::Arc;

use gpumem_sys::*;

use super::call::{Call, Outcome, checked};
use super::pointers::{Pointer, Received, opaque};
use crate::model::{Handle, Link};
use crate::ptx::Program;

/// It begins neither PTX nor any of NVIDIA's binaries.
pub(super) const CUBIN_HEADER: &str = "\x7fsimulated cubin\n";

/// The address and the size of the caller's buffer for the compiler's errors, if it has given one.
#[derive(Clone, Copy)]
pub(super) struct ErrorLog(Option<(usize, usize)>);

impl ErrorLog {
    /// # Safety
    /// There are `count` options and values. A log among them has its size beside it, and outlives the result's uses.
    pub(super) unsafe fn among(count: u32, options: Pointer<u32>, values: Pointer<*mut c_void>) -> Self {
        // SAFETY: the caller's promise.
        let value_of = |wanted| unsafe {
            let at = (0..count as usize).find(|&at| *options.raw().add(at) == wanted)?;
            Some((*values.raw().add(at)).expose_provenance())
        };
        Self(value_of(CU_JIT_ERROR_LOG_BUFFER).zip(value_of(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)))
    }

    /// Writes the reason, and gives the result back.
    pub(super) fn reject(self, result: CUresult, why: &str) -> CUresult {
        if let Some((address, size)) = self.0 {
            // SAFETY: whoever made this has promised a live buffer of that size.
            unsafe { std::ptr::with_exposed_provenance_mut::<c_char>(address).receive().set_text(why, size) };
        }
        result
    }
}

impl Call<'_> {
    pub(super) fn compile(&self, text: &str, log: ErrorLog) -> Outcome<Arc<Program>> {
        let program = Program::parse_or_reuse(text)
            .map_err(|error| log.reject(CUDA_ERROR_INVALID_PTX, &error.to_string()))?;
        let profile = &self.machine.profile;
        if program.version > profile.newest_ptx() {
            return Err(CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
        }
        if !profile.runs(&program.target) {
            let why = format!("this card cannot run code for sm_{}", program.target);
            return Err(log.reject(CUDA_ERROR_INVALID_PTX, &why));
        }
        if program.sets_conditions() && !profile.provides(EntryPoint::cuGraphConditionalHandleCreate) {
            let why = "unresolved extern function `cudaGraphSetConditional`";
            return Err(log.reject(CUDA_ERROR_INVALID_PTX, why));
        }
        Ok(program)
    }

    pub(super) fn cuLinkCreate_v2(
        &mut self,
        count: u32,
        options: Pointer<u32>,
        values: Pointer<*mut c_void>,
        state: Pointer<CUlinkState>,
    ) -> Outcome {
        let (device, handle) = (self.current()?, self.machine.new_handle());
        // SAFETY: the caller passes that many, and keeps them valid until the state is destroyed.
        let ErrorLog(log) = unsafe { ErrorLog::among(count, options, values) };
        state.set(CUlinkState(opaque(handle)))?;
        self.machine.links.insert(handle, Link { device, log, cubin: None });
        Ok(())
    }

    fn own_link(&mut self, state: Handle) -> Outcome<&mut Link> {
        self.own("a link state", self.machine.links.get(&state).map(|link| link.device))?;
        Ok(checked(self.machine.links.get_mut(&state)))
    }

    /// It takes one input, of terminated PTX.
    #[allow(clippy::too_many_arguments)]
    #[rustfmt::skip]
    pub(super) fn cuLinkAddData_v2(
        &mut self, state: Handle, kind: u32, data: Pointer<c_void>, bytes: usize, _name: Pointer<c_char>,
        _count: u32, _options: Pointer<u32>, _values: Pointer<*mut c_void>,
    ) -> Outcome {
        let link = self.own_link(state)?;
        if kind != CU_JIT_INPUT_PTX || link.cubin.is_some() {
            return Err(CUDA_ERROR_NOT_SUPPORTED);
        }
        let log = ErrorLog(link.log);
        // SAFETY: the caller passes that many bytes.
        let data = unsafe { std::slice::from_raw_parts(data.raw().cast::<u8>(), bytes) };
        let Some(Ok(text)) = data.strip_suffix(b"\0").map(str::from_utf8) else {
            return self.misuse("was given PTX that is not terminated text");
        };
        self.compile(text, log)?;
        self.own_link(state)?.cubin = Some([CUBIN_HEADER, text, "\0"].concat());
        Ok(())
    }

    pub(super) fn cuLinkComplete(
        &mut self,
        state: Handle,
        cubin: Pointer<*mut c_void>,
        bytes: Pointer<usize>,
    ) -> Outcome {
        let made = self.own_link(state)?.cubin.as_mut().ok_or(CUDA_ERROR_INVALID_VALUE)?;
        cubin.set(made.as_mut_ptr().cast()).and(bytes.set(made.len()))
    }

    pub(super) fn cuLinkDestroy(&mut self, state: Handle) -> Outcome {
        self.own_link(state)?;
        self.machine.links.remove(&state);
        Ok(())
    }
}
