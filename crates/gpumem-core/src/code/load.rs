//! Loading modules, and putting off their unloading.
//!
//! Loading and unloading both wait for every running kernel. So every kernel is loaded with its
//! module and not at its first launch, and a dropped module goes at the next load or trim.
//! Nothing says that destroying a graph never waits, so a dropped one goes then too, before its modules.

use std::ffi::{CStr, c_void};
use std::sync::{Arc, OnceLock};

use gpumem_sys::nvrtc::Nvrtc;
use gpumem_sys::*;
use parking_lot::Mutex;

use super::compile::{architecture_option, c_string, compile, text};
use super::kernel::Kernel;
use super::ptx::{self, Signature};
use crate::context::{Context, Current, DeviceInfo, cuda, insist};
use crate::error::{Error, ErrorKind, Result, Version};
use crate::order::Timeline;
use crate::resident::Gate;

/// The global in `gpumem/bounds.cuh` whose first field is the address of the context's report.
const BOUNDS_LINK: &str = "gpumem_bounds_link";
const LOG_BYTES: usize = 16 << 10;

#[derive(Debug)]
pub(crate) struct Loader {
    context: Arc<Context>,
    gate: Arc<Gate>,
    pub(crate) timeline: Arc<Timeline>,
    compiler: OnceLock<Nvrtc>,
    retired: Mutex<Vec<CUmodule>>,
    retired_graphs: Mutex<Vec<(CUgraph, Option<CUgraphExec>)>>,
}

#[derive(Debug)]
pub(crate) struct Loaded {
    loader: Arc<Loader>,
    raw: CUmodule,
    pub(crate) kernels: Vec<Kernel>,
    /// Whether its kernels may pass data to each other through variables, bound or not.
    pub(crate) has_state: bool,
    /// Whether they may call `malloc` or `free`.
    pub(super) uses_heap: bool,
    /// Whether they may call `printf` or `assert`.
    pub(super) prints: bool,
}

impl Loader {
    pub(crate) fn new(context: &Arc<Context>, gate: &Arc<Gate>) -> Result<Arc<Self>> {
        let timeline = Timeline::new(context)?;
        Ok(Arc::new(Self {
            context: context.clone(),
            gate: gate.clone(),
            timeline,
            compiler: OnceLock::new(),
            retired: Mutex::default(),
            retired_graphs: Mutex::default(),
        }))
    }

    pub(crate) fn load_ptx(self: &Arc<Self>, ptx: &str) -> Result<Loaded> {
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
    pub(crate) unsafe fn load_binary(self: &Arc<Self>, image: &[u8]) -> Result<Loaded> {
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

    pub(crate) fn compile(self: &Arc<Self>, source: &str, options: &[&str]) -> Result<Loaded> {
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
    unsafe fn load(self: &Arc<Self>, image: &[u8], ptx: Option<&str>) -> Result<Loaded> {
        let current = self.context.enter()?;
        // SAFETY: the caller's promise.
        self.gate.stop(|| unsafe { self.load_stopped(image, ptx, &current) })
    }

    /// # Safety
    /// As for [`Self::load`].
    unsafe fn load_stopped(
        self: &Arc<Self>,
        image: &[u8],
        ptx: Option<&str>,
        current: &Current,
    ) -> Result<Loaded> {
        self.unload_stopped(current)?;

        let mut log = vec![0_u8; LOG_BYTES];
        let mut options = [CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
        let mut values = [log.as_mut_ptr().cast::<c_void>(), std::ptr::without_provenance_mut(LOG_BYTES - 1)];
        let mut raw = CUmodule::default();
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
        // The compiler's own strings and tables are never written.
        let is_state =
            |name: &str| name != BOUNDS_LINK && !name.starts_with("$str") && !name.starts_with("__cudart_");
        let has_state = ptx.is_none_or(|ptx| ptx::uses_global(ptx, is_state));
        let [uses_heap, prints] = [["malloc", "free"], ["vprintf", "__assertfail"]]
            .map(|calls| ptx.is_none_or(|ptx| ptx::names_any(ptx, &calls)));
        let mut module =
            Loaded { loader: self.clone(), raw, kernels: Vec::new(), has_state, uses_heap, prints };

        let signatures = match ptx.and_then(ptx::kernels) {
            Some(signatures) => signatures,
            None => module.signatures_from_driver(current)?,
        };
        let kernels =
            signatures.into_iter().map(|(name, sizes)| Kernel::find(&self.context, raw, name, sizes));
        module.kernels = kernels.collect::<Result<_>>()?;
        module.reserve_local_memory(current)?;
        if ptx.is_none_or(|ptx| ptx.contains(BOUNDS_LINK)) {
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

    /// If any module has been dropped, waits for all work on the device and unloads it.
    pub(crate) fn unload_retired(&self) -> Result<()> {
        let current = self.context.enter()?;
        self.gate.stop_or_put_off(|| self.unload_stopped(&current))
    }

    /// # Safety
    /// The caller owns both, and gives them up.
    pub(crate) unsafe fn retire_graph(&self, graph: CUgraph, executable: Option<CUgraphExec>) {
        if !self.context.is_inherited() {
            self.retired_graphs.lock().push((graph, executable));
        }
    }

    /// The caller has stopped at the gate.
    pub(crate) fn destroy_retired_graphs(&self, current: &Current) -> Result<()> {
        loop {
            let Some((graph, executable)) = self.retired_graphs.lock().pop() else { return Ok(()) };
            // SAFETY: we own both. The driver lets a launch that is in flight finish.
            unsafe {
                executable
                    .map_or(Ok(()), |executable| cuda!(current, cuGraphExecDestroy(executable)))
                    .and(cuda!(current, cuGraphDestroy(graph)))?;
            }
        }
    }

    fn unload_stopped(&self, current: &Current) -> Result<()> {
        loop {
            // A graph is retired before its modules, so this order misses none of this one's.
            let module = self.retired.lock().pop();
            self.destroy_retired_graphs(current).inspect_err(|_| self.retired.lock().extend(module))?;
            let Some(module) = module else { return Ok(()) };
            // SAFETY: no handle to the module is left, so after the wait nothing uses it.
            unsafe {
                cuda!(current, cuCtxSynchronize())?;
                cuda!(current, cuModuleUnload(module))?;
            }
        }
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

impl Drop for Loader {
    fn drop(&mut self) {
        self.context.clean_up_list(|| self.unload_retired());
    }
}

impl Loaded {
    pub(crate) fn position_of(&self, name: &str) -> Result<usize> {
        self.kernels.iter().position(|kernel| kernel.name == name).ok_or_else(|| {
            let available = self.kernels.iter().map(|kernel| kernel.name.clone()).collect();
            ErrorKind::NoSuchKernel { name: name.into(), available }.into()
        })
    }

    /// The address and size of a `__device__` or `__constant__` variable.
    pub(crate) fn global(&self, name: &str) -> Result<Option<(CUdeviceptr, usize)>> {
        let name = c_string(name)?;
        let (current, mut address, mut bytes) = (self.loader.context.enter()?, 0, 0);
        // SAFETY: we own the module, and the pointers are valid.
        match unsafe {
            cuda!(current, cuModuleGetGlobal_v2(&mut address, &mut bytes, self.raw, name.as_ptr()))
        } {
            Err(error) if error.is_driver(CUDA_ERROR_NOT_FOUND) => Ok(None),
            outcome => outcome.map(|()| Some((address, bytes))),
        }
    }

    /// Otherwise the first launch that needs more would make room, and wait for every kernel.
    fn reserve_local_memory(&self, current: &Current) -> Result<()> {
        let (needed, mut reserved) =
            (self.kernels.iter().map(|kernel| kernel.local_bytes).max().unwrap_or(0), 0);
        // SAFETY: the pointer is valid.
        unsafe {
            cuda!(current, cuCtxGetLimit(&mut reserved, CU_LIMIT_STACK_SIZE))?;
            if needed > reserved {
                cuda!(current, cuCtxSetLimit(CU_LIMIT_STACK_SIZE, needed))
            } else {
                Ok(())
            }
        }
    }

    fn signatures_from_driver(&self, current: &Current) -> Result<Vec<Signature>> {
        let mut count = 0;
        // SAFETY: we own the module, and the pointer is valid.
        unsafe { cuda!(current, cuModuleGetFunctionCount(&mut count, self.raw)) }?;
        let mut functions = vec![CUfunction::default(); count as usize];
        if count > 0 {
            // SAFETY: there is room for that many.
            unsafe { cuda!(current, cuModuleEnumerateFunctions(functions.as_mut_ptr(), count, self.raw)) }?;
        }
        functions.into_iter().map(|function| self.signature_of(function, current)).collect()
    }

    fn signature_of(&self, mut function: CUfunction, current: &Current) -> Result<Signature> {
        let (mut name, mut sizes) = (std::ptr::null(), Vec::new());
        // SAFETY: the function is our module's, as is its name, and the pointers are valid.
        unsafe {
            cuda!(current, cuFuncGetName(&mut name, function))?;
            // Enumerating does not load a function, but looking it up does.
            cuda!(current, cuModuleGetFunction(&mut function, self.raw, name))?;
            loop {
                let (mut offset, mut size) = (0, 0);
                match cuda!(current, cuFuncGetParamInfo(function, sizes.len(), &mut offset, &mut size)) {
                    Err(past_the_last) if past_the_last.is_driver(CUDA_ERROR_INVALID_VALUE) => break,
                    outcome => outcome.map(|()| sizes.push(size))?,
                }
            }
            Ok((CStr::from_ptr(name).to_string_lossy().into_owned(), sizes))
        }
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        if !self.loader.context.is_inherited() {
            self.loader.retired.lock().push(self.raw);
        }
    }
}
