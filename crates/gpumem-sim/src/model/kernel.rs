//! A launched kernel: the interpreter's grid, joined to the machine's memory.

use std::ops::Range;
use std::sync::LazyLock;
use std::time::Instant;

use fastrand::Rng;
use rustc_hash::FxHashMap;

use super::allocation::Kind;
use super::heap::Heap;
use super::late_stores::{LateStores, PLAIN_DELAY};
use super::memory::Memory;
use super::multiprocessors::Places;
use super::races::{Manner, Touched};
use super::written::Written;
use crate::ptx::{Access, Bus, Fault, FaultKind, Grid, Launch, Progress, Scope, ThreadId};

/// Instructions in one step. The host's calls wait for the machine's lock this long.
const QUANTUM: usize = 10_000;
/// A small grid gets a shorter step, so that it answers the host sooner.
const QUANTUM_PER_THREAD: usize = 200;
/// So does a kernel that has polled in its last step, and that mostly goes on doing so.
const POLLING_QUANTUM: usize = 500;

/// As on a card, output is lost when this much is waiting for a driver call to show it.
const PRINT_BUFFER: usize = 1 << 20;

pub(crate) struct Kernel {
    grid: Grid,
    quantum: usize,
    has_polled: bool,
    has_returned: bool,
    is_checked: bool,
    pub(super) touched: Touched,
    late_stores: LateStores,
    /// When a strong store last reached the host, which may now be looking for the plain ones.
    signalled: Option<Instant>,
    /// `None` unless it competes with others for the card.
    pub(crate) places: Option<Places>,
}

/// What a step achieved.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Step {
    Ended,
    /// It stored a result, touched new memory or was seen to compute, or a thread returned.
    Progressed,
    Computed,
    /// It only slept, or looked at the host's memory.
    Waited,
}

/// The value of each conditional handle, once it has one.
pub(crate) type Conditions = FxHashMap<u64, Option<bool>>;

/// What a kernel borrows from the machine for a step.
pub(super) struct Surroundings<'a> {
    pub(super) memory: &'a mut Memory,
    pub(super) rng: &'a mut Rng,
    pub(super) device: usize,
    /// Of the kernel's operation.
    pub(super) serial: u64,
    pub(super) heap: &'a mut Heap,
    pub(super) printed: &'a mut String,
    /// Those of the kernel's graph, if it is in one.
    pub(super) conditions: &'a mut Conditions,
}

impl Surroundings<'_> {
    pub(super) fn reborrow(&mut self) -> Surroundings<'_> {
        let Self { memory, rng, device, serial, heap, printed, conditions } = self;
        Surroundings { memory, rng, device: *device, serial: *serial, heap, printed, conditions }
    }
}

struct KernelBus<'a> {
    around: Surroundings<'a>,
    touched: &'a mut Touched,
    late_stores: &'a mut LateStores,
    is_checked: bool,
    has_stored: bool,
    has_polled: bool,
}

impl Kernel {
    pub(crate) fn new(launch: Launch) -> Self {
        let (touched, late_stores) = Default::default();
        let sizes = launch.grid.into_iter().chain(launch.block);
        let quantum = sizes.fold(QUANTUM_PER_THREAD, |quantum, size| QUANTUM.min(quantum * size as usize));
        Self {
            is_checked: launch.is_checked,
            grid: Grid::new(launch),
            quantum,
            has_polled: false,
            has_returned: false,
            touched,
            late_stores,
            signalled: None,
            places: None,
        }
    }

    pub(super) fn set_resident_threads(&mut self, threads: usize) {
        self.grid.set_resident_threads(threads);
    }

    pub(super) fn step(&mut self, around: Surroundings) -> Result<Step, Fault> {
        let (touched, late_stores) = (&mut self.touched, &mut self.late_stores);
        let mut bus = KernelBus {
            around,
            touched,
            late_stores,
            is_checked: self.is_checked,
            has_stored: false,
            has_polled: false,
        };
        let mut step = Step::Waited;
        if !self.has_returned {
            let before = (self.grid.finished_threads(), self.grid.advances(), bus.touched.lines());
            let quantum = if self.has_polled { self.quantum.min(POLLING_QUANTUM) } else { self.quantum };
            let progress = self.grid.run(&mut bus, quantum)?;
            (self.has_polled, self.has_returned) = (bus.has_polled, progress == Progress::Finished);
            if bus.has_stored
                || before != (self.grid.finished_threads(), self.grid.advances(), bus.touched.lines())
            {
                step = Step::Progressed;
            } else if progress == Progress::Running && !bus.has_polled {
                step = Step::Computed;
            }
        }
        if bus.late_stores.trickle(bus.around.rng) {
            self.signalled = Some(Instant::now());
        }
        // A flag stored on the way out must still arrive well before what it wrongly announces.
        let is_suspect =
            !self.late_stores.is_empty() && self.signalled.is_some_and(|at| at.elapsed() < PLAIN_DELAY);
        if !self.has_returned || is_suspect || self.late_stores.has_strong() {
            return Ok(step);
        }
        self.late_stores.deliver_all();
        Ok(Step::Ended)
    }
}

impl KernelBus<'_> {
    /// Checks and notes an access. Gives where its bytes are, and whether the host can see them.
    fn resolve(
        &mut self,
        Access { address, strong, .. }: Access,
        len: usize,
        writes: bool,
    ) -> Result<(*mut u8, bool), Fault> {
        let manner = Manner { writes, strong };
        let fault = |kind, what: String| Fault { kind, message: format!("it {} {what}", manner.verb()) };
        let allocation = self.around.memory.find(Some(self.around.device), address, len);
        let allocation = allocation.map_err(|why| fault(FaultKind::IllegalAddress, why))?;
        let place = || format!("{len} bytes at offset {} of {allocation}", address - allocation.start);
        if !address.is_multiple_of(len as u64) {
            return Err(fault(FaultKind::Misaligned, format!("{}, which is misaligned", place())));
        }
        if writes && matches!(allocation.kind, Kind::Variable { is_constant: true, .. }) {
            return Err(fault(FaultKind::IllegalAddress, format!("{}, which is constant", place())));
        }
        let found = (allocation.pointer(address), allocation.is_host_visible());
        self.touched.add(address, len, manner);
        if writes && self.is_checked {
            self.written(address).into_iter().for_each(|(written, at)| written.set(at..at + len, true));
        }
        Ok(found)
    }

    /// Checks and notes plain accesses to adjacent elements of device memory, and gives where their bytes are.
    fn resolve_run(&mut self, address: u64, size: usize, len: usize, writes: bool) -> Option<*mut u8> {
        let (device, allocation) = (self.around.device, self.around.memory.containing(address)?);
        let is_plain = allocation.device == device
            && len as u64 <= allocation.end() - address
            && address.is_multiple_of(size as u64)
            && !allocation.is_host_visible()
            && !(writes && matches!(allocation.kind, Kind::Variable { is_constant: true, .. }));
        is_plain.then(|| {
            self.touched.add(address, len, Manner { writes, strong: false });
            allocation.pointer(address)
        })
    }

    /// What has been written of the allocation at an address, and the address's offset in that.
    fn written(&mut self, address: u64) -> Option<(&mut Written, usize)> {
        let allocation = self.around.memory.containing(address)?;
        let offset = (address - allocation.start) as usize;
        Some((allocation.written(self.around.serial)?, offset))
    }
}

impl Bus for KernelBus<'_> {
    fn load(&mut self, access: Access, to: &mut [u8]) -> Result<(), Fault> {
        let (from, is_host_visible) = self.resolve(access, to.len(), false)?;
        if is_host_visible && access.strong {
            self.has_polled = true;
            self.late_stores.read_back(from, to.len());
        }
        // SAFETY: the bytes are in a live allocation, and aligned as their address is.
        unsafe {
            if is_host_visible {
                self.late_stores.load(from, to)
            } else {
                from.copy_to_nonoverlapping(to.as_mut_ptr(), to.len())
            }
        }
        Ok(())
    }

    fn store(&mut self, access: Access, from: &[u8]) -> Result<(), Fault> {
        let (to, is_host_visible) = self.resolve(access, from.len(), true)?;
        // Waiting threads take turns and keep copies by strong stores to device memory.
        self.has_stored |= is_host_visible || !access.strong;
        // SAFETY: the bytes are aligned, and in a live allocation. If the host can see that, it is
        // not freed while a kernel runs.
        unsafe {
            if is_host_visible {
                self.late_stores.store(access, to, from, self.around.rng);
            } else {
                to.copy_from_nonoverlapping(from.as_ptr(), from.len());
            }
        }
        Ok(())
    }

    fn load_run(&mut self, address: u64, size: usize, to: &mut [u8]) -> bool {
        let from = self.resolve_run(address, size, to.len(), false);
        // SAFETY: the bytes are in a live allocation, which the host cannot see.
        from.inspect(|from| unsafe { from.copy_to_nonoverlapping(to.as_mut_ptr(), to.len()) }).is_some()
    }

    fn store_run(&mut self, address: u64, size: usize, from: &[u8]) -> bool {
        let to = self.resolve_run(address, size, from.len(), true);
        self.has_stored |= to.is_some();
        // SAFETY: the bytes are in a live allocation, which the host cannot see.
        to.inspect(|to| unsafe { to.copy_from_nonoverlapping(from.as_ptr(), from.len()) }).is_some()
    }

    fn is_unwritten(&mut self, address: u64, len: usize) -> bool {
        self.written(address).is_some_and(|(written, at)| !written.has_any(at..at + len))
    }

    fn is_hosts(&mut self, address: u64) -> bool {
        self.around.memory.containing(address).is_some_and(|allocation| allocation.is_host_visible())
    }

    fn describe(&mut self, address: u64) -> String {
        let allocation = self.around.memory.containing(address);
        allocation.map_or(format!("{address:#x}"), |it| format!("offset {} of {it}", address - it.start))
    }

    fn fence(&mut self, by: ThreadId, scope: Scope) {
        self.late_stores.fence(by, scope);
    }

    fn met(&mut self, block: u64, threads: Range<u32>) {
        self.late_stores.met(block, threads);
    }

    fn malloc(&mut self, bytes: u64) -> u64 {
        let Surroundings { memory, device, heap, .. } = &mut self.around;
        heap.take(bytes as usize, || memory.allocate(Kind::Heap, *device, bytes as usize)).unwrap_or(0)
    }

    fn free(&mut self, address: u64) -> Result<(), Fault> {
        match self.around.memory.at(address) {
            Some(block) if block.kind == Kind::Heap && block.device == self.around.device => {
                self.around.heap.give_back(block.len);
                self.around.memory.free(address);
            }
            _ if address == 0 => {}
            _ => {
                let message = format!("it frees {address:#x}, which is not a live block from malloc");
                return Err(Fault { kind: FaultKind::IllegalAddress, message });
            }
        }
        Ok(())
    }

    fn set_condition(&mut self, handle: u64, value: bool) -> Result<(), Fault> {
        let condition = self.around.conditions.get_mut(&handle).ok_or_else(|| Fault {
            kind: FaultKind::IllegalAddress,
            message: format!("it sets {handle:#x}, which is not a condition of a graph that it is in"),
        })?;
        *condition = Some(value);
        Ok(())
    }

    fn print(&mut self, text: &str) {
        let printed = &mut *self.around.printed;
        if printed.len() < PRINT_BUFFER {
            printed.push_str(text);
        }
    }

    fn nanoseconds(&mut self) -> u64 {
        static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
        EPOCH.elapsed().as_nanos() as u64
    }
}
