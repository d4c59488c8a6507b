//! An open device.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::task::Waker;

use gpumem_sys::{CUcontext, DriverApi, EntryPoint};
use parking_lot::Mutex;

use crate::code::{Loaded, Loader, Runtime};
use crate::context::{Context, DeviceInfo, cuda};
use crate::error::{ErrorKind, Result};
use crate::memory::{Heap, LiveAllocation, MemoryKind, MemoryStats};
use crate::order::Timeline;
use crate::resident::{Gate, Occupancy};
use crate::transfer::Transfers;
use crate::wait::{Alarm, Deadline};

/// A shared handle to one context, with its memory and its built-in kernels.
#[derive(Clone)]
pub struct Device(pub(crate) Arc<Parts>);

#[derive(Debug)]
pub(crate) struct Parts {
    pub(crate) context: Arc<Context>,
    pub(crate) gate: Arc<Gate>,
    pub(crate) transfers: Transfers,
    /// The kernels that steer a graph, or why there are none. Loading them later would wait for the card.
    pub(crate) conditions: Result<Loaded>,
    pub(crate) runtime: Runtime,
    pub(crate) loader: Arc<Loader>,
    pub(crate) heap: Arc<Heap>,
    ignores_watchdog: AtomicBool,
    /// The contexts with which peer access has been seen to, and whether it is on. Only one of two has
    /// the other here.
    pub(crate) peers: Mutex<Vec<(Weak<Context>, bool)>>,
    /// Its streams that other devices' trackers may hold, and with them its context.
    pub(crate) crossed: Mutex<Vec<Weak<Timeline>>>,
    registry: Weak<Registry>,
}

/// A driver's open devices.
pub(crate) type Registry = Mutex<Vec<Device>>;

impl Device {
    pub(crate) fn new(context: Context, registry: &Arc<Registry>) -> Result<Self> {
        let context = Arc::new(context.furnished()?);
        let gate = Gate::new(&context);
        let (heap, loader) = (Arc::new(Heap::new(&context, &gate)?), Loader::new(&context, &gate)?);
        let transfers = Transfers::new(&context, &heap, &loader)?;
        let conditions = context.api.require(EntryPoint::cuGraphConditionalHandleCreate);
        let conditions = conditions.and_then(|()| loader.load_ptx(gpumem_kernels::CONDITIONS_PTX));
        let runtime = Runtime::new(&context, &gate, &loader)?;
        Ok(Self(Arc::new(Parts {
            context,
            gate,
            transfers,
            conditions,
            runtime,
            loader,
            heap,
            ignores_watchdog: false.into(),
            peers: Mutex::default(),
            crossed: Mutex::default(),
            registry: Arc::downgrade(registry),
        })))
    }

    /// Waits for the card, frees everything, and lets go of the context. This must be the last handle.
    pub fn close(self) -> Result<()> {
        let Parts { context, gate, heap, .. } = &*self.0;
        // SAFETY: the call has no requirements.
        gate.stop(|| context.enter().and_then(|current| unsafe { cuda!(current, cuCtxSynchronize()) }))?;
        heap.finish_releases();
        heap.streams.destroy_spare()?;
        self.trim()?;
        context.watcher.finish_round();
        let Some(registry) = self.0.registry.upgrade() else { return Ok(()) };
        let mut devices = registry.lock();
        if Arc::strong_count(&self.0) > 2 {
            let problem = "it still has arrays, streams, modules or other handles; drop them first";
            return Err(ErrorKind::invalid(problem).into());
        }
        if self.0.crossed.lock().iter().any(|timeline| timeline.strong_count() > 0) {
            let problem = "another device's array remembers a copy on one of its streams; drop that, and trim its device";
            return Err(ErrorKind::invalid(problem).into());
        }
        devices.retain(|device| *device != self);
        Ok(())
    }

    /// The driver's handle to its context.
    pub fn raw(&self) -> CUcontext {
        self.0.context.raw
    }

    /// The function table behind it.
    pub fn driver_api(&self) -> &dyn DriverApi {
        self.0.context.api.table()
    }

    /// Its allocations that are alive, largest first.
    pub fn live_allocations(&self) -> Result<Vec<LiveAllocation>> {
        self.check_usable().map(|()| self.0.heap.live_allocations())
    }

    /// The fixed facts about it.
    pub fn info(&self) -> &DeviceInfo {
        &self.0.context.info
    }

    /// Fails after a fault or a fork, with no driver call.
    #[inline]
    pub fn check_usable(&self) -> Result<()> {
        self.0.context.check_usable()
    }

    /// Waits until `look` finds something in memory, or gives `None` once the kernel has ended without it.
    #[inline]
    pub fn watch<T>(
        &self,
        deadline: Deadline,
        has_ended: impl FnMut() -> Result<bool>,
        look: impl FnMut() -> Option<T>,
    ) -> Result<Option<T>> {
        self.check_usable()?;
        deadline.watch(self.batches_launches(), has_ended, look)
    }

    /// Whether a launch may be held back until somebody asks about its stream, as on Windows and WSL.
    pub(crate) fn batches_launches(&self) -> bool {
        !self.info().concurrent_managed_access
    }

    /// Has another thread wake a task once `probe` is true. Its argument says whether to ask the driver.
    pub fn alarm(&self, waker: &Waker, probe: impl Fn(bool) -> bool + Send + Sync + 'static) -> Alarm {
        self.0.context.watcher.alarm(waker, probe)
    }

    /// Lets kernels be resident on a card whose display watchdog may kill them.
    pub fn ignore_watchdog(&self, ignore: bool) {
        self.0.ignores_watchdog.store(ignore, Ordering::Relaxed);
    }

    pub(crate) fn check_resident(&self, grid: &Occupancy) -> Result<()> {
        if self.info().display_watchdog && !self.0.ignores_watchdog.load(Ordering::Relaxed) {
            return Err(ErrorKind::Watchdog.into());
        }
        self.0.context.occupants.check_resident(grid)
    }

    /// The bytes that the card has free.
    pub fn free_memory(&self) -> Result<usize> {
        self.0.context.enter()?.free_memory()
    }

    /// The size of the heap behind kernels' `malloc`.
    pub fn heap_size(&self) -> Result<usize> {
        self.0.runtime.heap_size()
    }

    /// Makes that heap at least this large.
    pub fn reserve_heap(&self, bytes: usize) -> Result<()> {
        self.0.runtime.reserve_heap(bytes)
    }

    /// Has this many streams ready for use beside kernels that may wait for the host.
    pub fn keep_spare_streams(&self, count: usize) -> Result<()> {
        self.0.heap.streams.keep_spare(count)
    }

    /// What an array of this kind really gets.
    pub fn actual_kind(&self, kind: MemoryKind) -> MemoryKind {
        self.0.heap.actual_kind(kind)
    }

    /// Fails unless the other is this device.
    pub fn check_same(&self, other: &Self) -> Result<()> {
        self.0.context.check_same(&other.0.context)
    }

    /// What we hold of each kind of memory.
    pub fn memory_stats(&self) -> Result<MemoryStats> {
        self.0.heap.stats()
    }

    /// Frees all that has been dropped, waiting for the GPU as needed.
    pub fn trim(&self) -> Result<()> {
        self.0.heap.trim()?;
        self.0.loader.unload_retired()
    }

    /// Limits the bytes in use.
    pub fn set_memory_limit(&self, kind: MemoryKind, bytes: usize) {
        self.0.heap.set_limit(kind, bytes);
    }

    /// Sets the cached bytes beyond which getting a new block frees old ones.
    pub fn set_cache_budget(&self, kind: MemoryKind, bytes: usize) {
        self.0.heap.set_cache_budget(kind, bytes);
    }

    /// Lets managed memory exceed what the card has free.
    pub fn allow_oversubscription(&self, allow: bool) {
        self.0.heap.allow_oversubscription(allow);
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Device {}

impl std::fmt::Debug for Device {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({})", self.info().ordinal, self.info().name)
    }
}
