//! Loading a module.
//!
//! 1. Destroy the dropped modules and graphs whose uses have ended, since the device is about to stop anyway.
//! 2. Under the device-wide lock, call `cuModuleLoadDataEx`, and check the version of `gpumem.cuh` in the module.
//! 3. Look up every kernel, which loads it, and raise the stack limit to what the largest needs. Left to a first
//!    launch, either would wait for every kernel then.
//! 4. Tell the module where a failed bounds check is to be reported.

use std::ffi::c_void;
use std::sync::{Arc, OnceLock};

use gpumem_sys::nvrtc::Nvrtc;
use gpumem_sys::*;

use super::compile::{architecture_option, c_string, compile, text};
use super::kernel::Kernel;
use super::loaded::Loaded;
use super::ptx;
use crate::context::{Context, Current, DeviceInfo, cuda, insist};
use crate::error::{Error, ErrorKind, Result, Version};
use crate::order::{Timeline, Timelines};
use crate::resident::ResidentKernels;
use crate::retire::{Lane, RetirementQueue};

/// The global in `gpumem/bounds.cuh` whose first field is the address of the context's report.
const BOUNDS_LINK: &str = "gpumem_bounds_link";
/// The global in `gpumem/version.cuh` whose size is the header's version. A module without it has version 1.
const HEADER_VERSION: &str = "gpumem_header_version";
const LOG_BYTES: usize = 16 << 10;

#[derive(Debug)]
pub(crate) struct Loader {
    pub(super) context: Arc<Context>,
    pub(super) resident: Arc<ResidentKernels>,
    retired: Arc<RetirementQueue>,
    timelines: Arc<Timelines>,
    /// For the small copies, launches and graph uploads that are part of loading.
    pub(crate) timeline: Arc<Timeline>,
    compiler: OnceLock<Nvrtc>,
}

impl Loader {
    pub(crate) fn new(
        timelines: &Arc<Timelines>,
        (resident, retired): (&Arc<ResidentKernels>, &Arc<RetirementQueue>),
        timeline: Arc<Timeline>,
    ) -> Arc<Self> {
        Arc::new(Self {
            context: timelines.context.clone(),
            resident: resident.clone(),
            retired: retired.clone(),
            timelines: timelines.clone(),
            timeline,
            compiler: OnceLock::new(),
        })
    }

    pub(crate) fn load_ptx(&self, ptx: &str) -> Result<Loaded> {
        let Some(version) = ptx::version(ptx) else {
            return Err(ErrorKind::InvalidCode {
                log: "PTX begins with `.version`, and this does not".into(),
            }
            .into());
        };
        let image = c_string(ptx)?;
        // SAFETY: the text is terminated, and its beginning keeps the driver from taking it for a binary.
        match unsafe { self.load(image.as_bytes_with_nul(), Some(ptx)) } {
            Err(error) if error.is_driver(CUDA_ERROR_UNSUPPORTED_PTX_VERSION) => {
                Err(ErrorKind::PtxTooNew { ptx: version, driver: self.context.info.driver_version }.into())
            }
            outcome => outcome,
        }
    }

    /// # Safety
    /// `image` is a whole cubin or fatbin.
    pub(crate) unsafe fn load_binary(&self, image: &[u8]) -> Result<Loaded> {
        const MAGIC: [&[u8]; 2] = [b"\x7fELF", &0xBA55_ED50_u32.to_le_bytes()];
        if !MAGIC.iter().any(|magic| image.starts_with(magic)) {
            return Err(ErrorKind::InvalidCode { log: "this is neither a cubin nor a fatbin".into() }.into());
        }
        self.context.api.require(EntryPoint::cuFuncGetParamInfo)?;
        // The driver reads the headers in place, and `include_bytes!` does not align them.
        let mut aligned = vec![0_u64; image.len().div_ceil(8)];
        let aligned: &mut [u8] = bytemuck::cast_slice_mut(&mut aligned);
        aligned[..image.len()].copy_from_slice(image);
        // SAFETY: the caller's promise.
        unsafe { self.load(aligned, None) }
    }

    pub(crate) fn compile(&self, source: &str, options: &[&str]) -> Result<Loaded> {
        self.context.check_usable()?;
        let nvrtc = self.compiler()?;
        let architecture = architecture_option(nvrtc, self.context.info.compute_capability);
        let is_chosen =
            options.iter().any(|option| option.starts_with("-arch") || option.starts_with("--gpu-arch"));
        // Without the first, NVRTC takes a generic lambda for host code.
        let own = ["--device-as-default-execution-space", &architecture];
        let options = [options, &own[..if is_chosen { 1 } else { 2 }]].concat();
        let compiled = compile(nvrtc, "source.cu", source, &options)?;
        if !compiled.log.is_empty() {
            tracing::warn!(log = compiled.log, "NVRTC has warnings");
        }
        if compiled.cubin.is_empty() {
            return self.load_ptx(&compiled.ptx);
        }
        // SAFETY: NVRTC has just made this cubin from that PTX.
        match unsafe { self.load(&compiled.cubin, Some(&compiled.ptx)) } {
            // Not every driver runs machine code.
            Err(error) if matches!(error.kind(), ErrorKind::InvalidCode { .. }) => {
                self.load_ptx(&compiled.ptx)
            }
            outcome => outcome,
        }
    }

    fn compiler(&self) -> Result<&Nvrtc> {
        if let Some(nvrtc) = self.compiler.get() {
            return Ok(nvrtc);
        }
        let DeviceInfo { compute_capability, driver_version, .. } = self.context.info;
        // CUDA 13's compilers have dropped the older cards.
        let is_old = compute_capability < (Version { major: 7, minor: 5 });
        let loaded = Nvrtc::load(if is_old { 12 } else { driver_version.major });
        let nvrtc = loaded.map_err(|error| ErrorKind::NoCompiler { reason: error.to_string() })?;
        Ok(self.compiler.get_or_init(|| nvrtc))
    }

    /// # Safety
    /// `image` is terminated PTX or a whole binary, and `ptx`, if given, has the same kernels.
    unsafe fn load(&self, image: &[u8], ptx: Option<&str>) -> Result<Loaded> {
        let current = self.context.enter()?;
        self.retired.reclaim(Lane::DeviceWide)?;
        // SAFETY: the caller's promise.
        self.resident.synchronize(|| unsafe { self.load_synchronized(image, ptx, &current) })
    }

    /// # Safety
    /// `image` is terminated PTX or a whole binary, and `ptx`, if given, has the same kernels.
    unsafe fn load_synchronized(&self, image: &[u8], ptx: Option<&str>, current: &Current) -> Result<Loaded> {
        let mut log = vec![0_u8; LOG_BYTES];
        let mut options = [CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
        let mut values = [log.as_mut_ptr().cast::<c_void>(), std::ptr::without_provenance_mut(LOG_BYTES - 1)];
        let mut raw = CUmodule::default();
        self.timelines.settle();
        // SAFETY: the caller vouches for the image, and the log has the size that we give.
        let outcome = unsafe {
            cuda!(
                current,
                cuModuleLoadDataEx(
                    &mut raw,
                    image.as_ptr().cast(),
                    2,
                    options.as_mut_ptr(),
                    values.as_mut_ptr()
                )
            )
        };
        outcome.map_err(|error| with_log(error, &log))?;
        // SAFETY: the driver has just given us this module.
        let mut module = unsafe { Loaded::new(&self.timelines, &self.retired, raw) };
        if let Some(ptx) = ptx {
            // The compiler's own strings and tables are never written.
            let is_state = |name: &str| {
                name != BOUNDS_LINK && !name.starts_with("$str") && !name.starts_with("__cudart_")
            };
            module.has_state = ptx::uses_global(ptx, is_state);
            module.uses_heap = ptx::names_any(ptx, &["malloc", "free"]);
            module.prints = ptx::names_any(ptx, &["vprintf", "__assertfail"]);
        }
        // Asking for a variable that is not there is an error that compute-sanitizer reports.
        let may_have = |name| ptx.is_none_or(|ptx| ptx.contains(name));
        if may_have(HEADER_VERSION) {
            check_header_version(&module)?;
        }

        let signatures = match ptx.and_then(ptx::kernels) {
            Some(signatures) => signatures,
            None => module.signatures_from_driver(current)?,
        };
        let kernels =
            signatures.into_iter().map(|(name, sizes)| Kernel::find(&self.context, raw, name, sizes));
        module.kernels = kernels.collect::<Result<_>>()?;
        module.reserve_local_memory(current)?;
        if may_have(BOUNDS_LINK) {
            self.link_bounds_report(&module)?;
        }
        Ok(module)
    }

    fn link_bounds_report(&self, module: &Loaded) -> Result<()> {
        let Some((link, 8..)) = module.global(BOUNDS_LINK)? else { return Ok(()) };
        let report = (&raw const self.context.bounds_report).cast();
        let (current, stream) = (self.context.enter()?, self.timeline.raw);
        // SAFETY: both sides have 8 bytes, we own the stream, and the copy is over when this returns.
        unsafe {
            cuda!(current, cuMemcpyHtoDAsync_v2(link, report, 8, stream))?;
            insist(|| cuda!(current, cuStreamSynchronize(stream)))
        }
    }
}

/// The header's parameter types are a stored format. Those of every earlier version work, and a later one's may not.
fn check_header_version(module: &Loaded) -> Result<()> {
    let newest = gpumem_kernels::HEADER_VERSION as usize;
    match module.global(HEADER_VERSION)? {
        Some((_, found)) if found > newest => Err(ErrorKind::HeaderTooNew { found, newest }.into()),
        _ => Ok(()),
    }
}

fn with_log(error: Error, log: &[u8]) -> Error {
    let rejections = [
        CUDA_ERROR_INVALID_PTX,
        CUDA_ERROR_INVALID_IMAGE,
        CUDA_ERROR_NO_BINARY_FOR_GPU,
        CUDA_ERROR_UNSUPPORTED_DEVSIDE_SYNC,
        CUDA_ERROR_INVALID_SOURCE,
        CUDA_ERROR_SHARED_OBJECT_SYMBOL_NOT_FOUND,
        CUDA_ERROR_SHARED_OBJECT_INIT_FAILED,
    ];
    match rejections.into_iter().find(|&result| error.is_driver(result)) {
        Some(result) => {
            ErrorKind::InvalidCode { log: format!("{}\n{result}", text(log)).trim().into() }.into()
        }
        None => error,
    }
}
