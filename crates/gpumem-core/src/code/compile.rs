//! Compiling CUDA C++ with NVRTC.

use std::ffi::{CStr, CString, c_char};

use gpumem_sys::nvrtc::*;

use crate::error::{ErrorKind, Result, Version};

/// What NVRTC made.
#[derive(Debug)]
#[non_exhaustive]
pub struct Compiled {
    /// Always there.
    pub ptx: String,
    /// Empty unless the options named a real architecture.
    pub cubin: Vec<u8>,
    /// Warnings.
    pub log: String,
}

/// Compiles `source` with gpumem's headers on the include path. `name` stands for it in the log.
pub fn compile(nvrtc: &Nvrtc, name: &str, source: &str, options: &[&str]) -> Result<Compiled> {
    let (name, source) = (c_string(name)?, c_string(source)?);
    let options = CStrings::new(options.iter().copied())?;
    let header_names = CStrings::new(gpumem_kernels::HEADERS.iter().map(|header| header.0))?;
    let headers = CStrings::new(gpumem_kernels::HEADERS.iter().map(|header| header.1))?;

    let mut program = Program { nvrtc, raw: std::ptr::null_mut() };
    // SAFETY: every pointer is to a terminated string, or to as many of them as we say.
    let outcome = unsafe {
        let (count, texts, names) =
            (headers.count(), headers.pointers.as_ptr(), header_names.pointers.as_ptr());
        let created =
            (nvrtc.nvrtcCreateProgram)(&mut program.raw, source.as_ptr(), name.as_ptr(), count, texts, names);
        program.check(created, "")?;
        (nvrtc.nvrtcCompileProgram)(program.raw, options.count(), options.pointers.as_ptr())
    };
    let log = text(&program.output(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)?);
    program.check(outcome, &log)?;
    let ptx = text(&program.output(nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)?);
    Ok(Compiled { ptx, cubin: program.output(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)?, log })
}

/// The option that targets this card. A cubin is best, because a driver refuses PTX from a newer
/// minor release. A card that is newer than the compiler gets PTX for the nearest that it knows.
pub(super) fn architecture_option(nvrtc: &Nvrtc, card: Version) -> String {
    let card = (card.major * 10 + card.minor) as i32;
    let mut count = 0;
    // SAFETY: the pointer is valid, which is also the only way for the call to fail.
    unsafe { (nvrtc.nvrtcGetNumSupportedArchs)(&mut count) };
    let mut known = vec![0; count as usize];
    // SAFETY: there is room for that many.
    unsafe { (nvrtc.nvrtcGetSupportedArchs)(known.as_mut_ptr()) };
    match known.into_iter().filter(|&architecture| architecture <= card).max() {
        Some(older) if older < card => format!("--gpu-architecture=compute_{older}"),
        _ => format!("--gpu-architecture=sm_{card}"),
    }
}

pub(super) fn c_string(text: &str) -> Result<CString> {
    CString::new(text).map_err(|_| ErrorKind::invalid("the text contains a NUL byte").into())
}

/// The text before the terminator.
pub(super) fn text(bytes: &[u8]) -> String {
    CStr::from_bytes_until_nul(bytes).unwrap_or_default().to_string_lossy().into_owned()
}

struct CStrings {
    _owned: Vec<CString>,
    pointers: Vec<*const c_char>,
}

impl CStrings {
    fn new<'a>(texts: impl Iterator<Item = &'a str>) -> Result<Self> {
        let owned = texts.map(c_string).collect::<Result<Vec<_>>>()?;
        Ok(Self { pointers: owned.iter().map(|text| text.as_ptr()).collect(), _owned: owned })
    }

    fn count(&self) -> i32 {
        self.pointers.len() as i32
    }
}

struct Program<'a> {
    nvrtc: &'a Nvrtc,
    raw: nvrtcProgram,
}

impl Program<'_> {
    fn check(&self, result: nvrtcResult, log: &str) -> Result<()> {
        if result == NVRTC_SUCCESS {
            return Ok(());
        }
        // SAFETY: NVRTC returns a static string for any code.
        let name = unsafe { CStr::from_ptr((self.nvrtc.nvrtcGetErrorString)(result)) };
        Err(ErrorKind::InvalidCode { log: format!("{log}({})", name.to_string_lossy()) }.into())
    }

    fn output(
        &self,
        size: unsafe extern "C" fn(nvrtcProgram, *mut usize) -> nvrtcResult,
        get: unsafe extern "C" fn(nvrtcProgram, *mut c_char) -> nvrtcResult,
    ) -> Result<Vec<u8>> {
        let mut len = 0;
        // SAFETY: we own the program, and the pointer is valid.
        self.check(unsafe { size(self.raw, &mut len) }, "")?;
        let mut bytes = vec![0_u8; len];
        if len > 0 {
            // SAFETY: the buffer has the size that NVRTC asked for.
            self.check(unsafe { get(self.raw, bytes.as_mut_ptr().cast()) }, "")?;
        }
        Ok(bytes)
    }
}

impl Drop for Program<'_> {
    fn drop(&mut self) {
        // SAFETY: we own the program. A null one is refused with an error code.
        unsafe { (self.nvrtc.nvrtcDestroyProgram)(&mut self.raw) };
    }
}
