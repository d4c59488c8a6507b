//! A user's module: its kernels, and the globals that have been bound as buffers.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use gpumem_sys::CUmodule;
use smallvec::SmallVec;

use super::buffer::{Buffer, Provider};
use super::device::Device;
use super::spawned::{Launch, Residency};
use super::stream::Stream;
use crate::code::{Arguments, CompileOptions, Dims, Fixed, GridRules, Kernel, Loaded, ParameterType, Shape};
use crate::error::{ErrorKind, Result};
use crate::memory::{Allocation, MemoryKind};
use crate::order::{Access, Mode, Point};
use crate::sync::Mutex;
use crate::wait::Deadline;

/// A shared handle to loaded code.
#[derive(Debug, Clone)]
pub struct Module(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    loaded: Arc<Loaded>,
    /// Every launch counts as a use of each of these: we cannot see which kernel names which. A launch shares
    /// the list, and a binding copies it if one is under way.
    globals: Mutex<Arc<Vec<Global>>>,
    /// Spares the launches of most modules that lock.
    has_globals: AtomicBool,
    /// Keeps a worker from launching a turn while a global is being bound, which a user cannot do.
    binding: parking_lot::RwLock<()>,
    device: Device,
}

/// A variable that has been bound, and the mode in which a launch uses it.
#[derive(Debug, Clone)]
pub(crate) struct Global {
    pub(crate) buffer: Arc<Buffer>,
    pub(crate) mode: Mode,
}

/// A kernel that keeps its module alive, and may admit only some shapes.
#[derive(Clone)]
pub struct Function {
    pub(crate) module: Module,
    index: usize,
    pub(crate) fixed: Fixed,
    pub(super) rules: Option<GridRules>,
}

impl Module {
    #[inline]
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Loads PTX.
    pub fn from_ptx(device: &Device, ptx: &str) -> Result<Self> {
        device.0.loader.load_ptx(ptx).and_then(|loaded| Self::new(device, loaded))
    }

    /// Loads a cubin or a fatbin.
    ///
    /// # Safety
    /// It is whole and unaltered: the driver trusts the sizes in it.
    pub unsafe fn from_binary(device: &Device, image: &[u8]) -> Result<Self> {
        // SAFETY: the caller's promise is the same.
        unsafe { device.0.loader.load_binary(image) }.and_then(|loaded| Self::new(device, loaded))
    }

    /// Compiles CUDA C++ for this card and loads it.
    pub fn from_source(device: &Device, source: &str, options: &[&str]) -> Result<Self> {
        Self::from_source_with(device, source, &CompileOptions::new().flags(options))
    }

    /// Compiles CUDA C++ for this card, with headers and template instances, and loads it.
    pub fn from_source_with(device: &Device, source: &str, options: &CompileOptions) -> Result<Self> {
        device.0.loader.compile(source, options).and_then(|loaded| Self::new(device, loaded))
    }

    /// Our own module with this kernel for the `malloc` heap.
    pub fn for_heap(device: &Device, kernel: &str) -> Result<Self> {
        device.0.runtime.module_with(kernel).map(|loaded| Self::over(device, loaded))
    }

    fn new(device: &Device, loaded: Loaded) -> Result<Self> {
        // Loading has waited for every kernel anyway, and comes before any can be spawned.
        device.0.streams.replenish()?;
        device.0.runtime.prepare_for(&loaded).map(|()| Self::over(device, Arc::new(loaded)))
    }

    fn over(device: &Device, loaded: Arc<Loaded>) -> Self {
        let (globals, has_globals, binding) = Default::default();
        Self(Arc::new(Shared { loaded, globals, has_globals, binding, device: device.clone() }))
    }

    pub(crate) fn loaded(&self) -> &Arc<Loaded> {
        &self.0.loaded
    }

    /// The driver's handle.
    pub fn raw(&self) -> CUmodule {
        self.0.loaded.raw
    }

    /// The globals that are bound now.
    pub(crate) fn bound_globals(&self) -> Arc<Vec<Global>> {
        self.0.globals.lock().clone()
    }

    /// No global is bound until the result is dropped.
    pub(crate) fn keep_globals(&self) -> impl Drop {
        self.0.binding.read()
    }

    /// The names of its kernels.
    pub fn kernel_names(&self) -> impl Iterator<Item = &str> {
        self.0.loaded.kernels.iter().map(|kernel| kernel.name.as_str())
    }

    /// Finds a kernel. This makes no driver call.
    pub fn function(&self, name: &str) -> Result<Function> {
        let index = self.0.loaded.position_of(name)?;
        if let Some(missing) = self.0.device.0.context.cannot_run(self.0.loaded.kernels[index].raw) {
            return Err(ErrorKind::NotSimulated { kernel: name.into(), missing }.into());
        }
        let fixed = Fixed { block: self.0.loaded.required_block(index), ..Fixed::default() };
        Ok(Function { module: self.clone(), index, fixed, rules: None })
    }

    /// Binds a global, which every later launch from this module then uses in `mode`. The first
    /// binding waits for all the device's streams, because earlier launches were not recorded in its tracker.
    ///
    /// # Safety
    /// No kernel uses it in a stronger mode, or is being launched during this call.
    pub unsafe fn global(&self, name: &str, mode: Mode) -> Result<Arc<Buffer>> {
        let Shared { loaded, globals, has_globals, binding, device } = &*self.0;
        let (address, len) =
            loaded.global(name)?.ok_or_else(|| ErrorKind::NoSuchGlobal { name: name.into() })?;
        let is_it = |global: &Global| global.buffer.region().address() == address;
        let is_bound = globals.lock().iter().any(is_it);
        if !is_bound {
            device.0.resident.check_none()?;
            device.0.timelines.unfinished().wait(Deadline::Forever)?;
        }
        let (no_turns, mut locked) = (binding.write(), globals.lock());
        let globals = Arc::make_mut(&mut locked);
        let buffer = if let Some(global) = globals.iter_mut().find(|global| is_it(global)) {
            let problem =
                "it is bound already; use that array, or drop it with its graphs and `shutdown` its workers";
            let allocation =
                &mut Arc::get_mut(&mut global.buffer).ok_or(ErrorKind::invalid(problem))?.allocation;
            global.mode = global.mode.max(mode);
            allocation.is_constant = global.mode == Mode::Read;
            allocation.tracker_mut().change_hands();
            global.buffer.clone()
        } else {
            // SAFETY: the variable lives as long as its module, which the buffer holds until its uses have ended.
            let mut allocation =
                unsafe { Allocation::borrowed(&device.0.context, MemoryKind::Device, (address, None), len) };
            allocation.is_constant = mode == Mode::Read;
            let provider = Some(Box::new(Provider::Module(loaded.clone())));
            let buffer = Arc::new(Buffer { allocation, provider, device: device.clone() });
            globals.push(Global { buffer: buffer.clone(), mode });
            has_globals.store(true, Ordering::Release);
            buffer
        };
        drop((locked, no_turns));
        // Workers have gone on launching during the first wait. An earlier binding may have failed here.
        let mut turns = device.0.timelines.unfinished();
        turns.retain(Point::is_turn);
        turns.wait(Deadline::Forever).map(|()| buffer)
    }
}

impl Global {
    pub(crate) fn access(&self) -> Access<'_> {
        self.buffer.region().access(self.mode)
    }
}

impl Function {
    /// The kernel's name.
    pub fn name(&self) -> &str {
        &self.kernel().name
    }

    /// Fails unless the kernel's parameters have exactly these sizes.
    pub fn check_parameters(&self, sizes: &[usize]) -> Result<()> {
        self.kernel().check_parameters(sizes)
    }

    /// Fails unless the kernel's parameters are known to have these types. It may run the compiler.
    pub fn check_types(&self, types: &[ParameterType]) -> Result<()> {
        self.module.0.loaded.check_types(self.name(), types)
    }

    /// Admits only this block or this much shared memory from now on. Neither can be changed later.
    pub fn fix(&mut self, block: Option<Dims>, shared_bytes: Option<usize>) -> Result<()> {
        let fixed = self.fixed.and(&Fixed { block, shared_bytes })?;
        self.kernel().admit(&fixed).map(|()| self.fixed = fixed)
    }

    /// Enqueues the kernel behind all that conflicts with its arguments.
    ///
    /// # Safety
    /// With these arguments and this shape, it stays inside them and writes none that is for reading.
    pub unsafe fn launch(&self, stream: &Stream, shape: &Shape, arguments: Arguments) -> Result<()> {
        if let Some(rules) = &self.rules {
            // SAFETY: the caller's promise.
            return unsafe { self.launch_under(rules, stream, shape, arguments) };
        }
        let launch = |arguments: Arguments| {
            // SAFETY: we hold the module, and the caller vouches for the rest.
            unsafe { self.kernel().launch(&stream.open.timeline, (shape, &self.fixed), arguments) }
        };
        if self.module.0.has_globals.load(Ordering::Acquire) {
            return self.with_implied_accesses(arguments, &[], launch);
        }
        launch(arguments)
    }

    /// Starts it on a stream of its own, as a kernel that may wait for the host.
    ///
    /// # Safety
    /// With these arguments and this shape, it stays inside them and `shared`, and writes no argument that is for reading.
    pub unsafe fn spawn(
        &self,
        shape: &Shape,
        residency: Residency,
        arguments: Arguments,
        shared: &[&Buffer],
    ) -> Result<Launch> {
        let rules = self.rules.unwrap_or_default();
        let rules = if residency == Residency::Required { rules.for_service() } else { rules };
        let workers = self.workers_in_the_way(&rules, shape)?;
        let mut grid = self.grid_of(shape)?;
        grid.prefers_shared = self
            .device()
            .0
            .resident
            .crowd()
            .needs_shared_memory_from(&grid, residency == Residency::Required);
        let shared = shared.iter().map(|buffer| buffer.region().access(Mode::Write));
        self.with_implied_accesses(
            arguments,
            &Vec::from_iter(shared.chain(workers.accesses())),
            |Arguments { values, sizes, accesses, writes_constant, most_blocks }| {
                let resident = (self.name(), vec![grid], residency);
                Launch::start(self.device(), resident, accesses, |timeline, accesses| {
                    let arguments = Arguments { values, sizes, accesses, writes_constant, most_blocks };
                    let shape = (shape, &self.fixed);
                    // SAFETY: we hold the module, and the caller vouches for the rest.
                    let launch = || unsafe { self.kernel().launch_under(&rules, timeline, shape, arguments) };
                    if residency == Residency::Required {
                        self.device().check_resident(&grid)?;
                    }
                    if grid.prefers_shared { self.kernel().with_most_shared_memory(launch) } else { launch() }
                })
            },
        )
    }

    /// How many blocks it would have in this shape. Fails if they could not all be resident.
    pub fn count_resident_blocks(&self, shape: &Shape) -> Result<usize> {
        let grid = self.grid_of(shape)?;
        self.device().check_resident(&grid).map(|()| grid.blocks)
    }

    /// The device that it is loaded on.
    pub fn device(&self) -> &Device {
        &self.module.0.device
    }

    /// Adds the memory that a launch uses without an argument for it: the module's bound globals, and `more`.
    pub(super) fn with_implied_accesses<R>(
        &self,
        Arguments { values, sizes, accesses, writes_constant, most_blocks }: Arguments,
        more: &[Access],
        launch: impl FnOnce(Arguments) -> Result<R>,
    ) -> Result<R> {
        self.device().check_usable()?;
        let globals = self.module.0.globals.lock().clone();
        let mut accesses = SmallVec::<[Access; 16]>::from(&*accesses);
        accesses.extend(globals.iter().map(Global::access));
        accesses.extend(more.iter().cloned());
        launch(Arguments { values, sizes, accesses: &mut accesses, writes_constant, most_blocks })
    }

    #[inline]
    pub(crate) fn kernel(&self) -> &Kernel {
        &self.module.0.loaded.kernels[self.index]
    }
}

impl std::fmt::Debug for Function {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}
