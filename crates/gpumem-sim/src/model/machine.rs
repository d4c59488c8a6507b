//! Everything that the simulated driver knows.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::{Arc, OnceLock};
use std::thread::ThreadId;
use std::time::Instant;

use fastrand::Rng;
use gpumem_sys::CUresult;
use rustc_hash::{FxHashMap, FxHashSet};

use super::allocation::Kind;
use super::clock::{Clock, Tick};
use super::graph::{Executable, Graph};
use super::heap::Heap;
use super::memory::Memory;
use super::reservation::{Physical, Reservation};
use super::stream::{Operation, Stream, Work};
use crate::finding::{Finding, FindingKind};
use crate::profile::Profile;
use crate::ptx::Program;

/// Names a stream, an event, a module, a function, a pool, a part of a graph or a hold. None is used twice.
pub(crate) type Handle = u64;
/// Those of one kind, whose order does not matter. It is the same in every run.
pub(crate) type Objects<T> = FxHashMap<Handle, T>;

pub(crate) struct Machine {
    pub(crate) profile: Profile,
    pub(crate) rng: Rng,
    pub(crate) is_initialised: bool,
    /// Whether `CUDA_LAUNCH_BLOCKING` was 1 at `cuInit`.
    pub(crate) launches_block: bool,
    pub(crate) devices: Vec<Device>,
    /// Each thread's stack of contexts, as device numbers.
    pub(crate) contexts: FxHashMap<ThreadId, Vec<usize>>,
    /// The capture mode of each thread that has asked about it.
    pub(crate) capture_modes: FxHashMap<ThreadId, u32>,
    /// By their streams.
    pub(crate) captures: BTreeMap<Handle, Capture>,
    pub(crate) memory: Memory,
    /// By their first addresses.
    pub(crate) reservations: BTreeMap<u64, Reservation>,
    /// Each with whether it has been mapped, after which its handle only has to be released.
    pub(crate) physical: Objects<(Physical, bool)>,
    /// The bytes of those in `physical` that can be shared.
    pub(crate) files: Objects<File>,
    /// Each with its device.
    pub(crate) externals: Objects<(usize, External)>,
    pub(crate) streams: BTreeMap<Handle, Stream>,
    pub(crate) events: Objects<Event>,
    pub(crate) links: Objects<Link>,
    /// How often `cuModuleLoadDataEx` has been given PTX.
    pub(crate) ptx_loads: u64,
    pub(crate) modules: Objects<Module>,
    pub(crate) functions: Objects<Function>,
    pub(crate) pools: Objects<Pool>,
    pub(crate) graphs: Objects<Graph>,
    pub(crate) executables: Objects<Executable>,
    pub(crate) holds: FxHashSet<Handle>,
    pub(crate) streams_made: usize,
    last_handle: Handle,
    /// What has run.
    pub(crate) executed: Clock,
    /// What the host has learnt has run. Its threads count as one: we cannot see them synchronise.
    pub(crate) known_to_host: Clock,
    pub(crate) last_progress: Instant,
    pub(crate) findings: Vec<Finding>,
    /// Kernels' output. The engine cannot print it: a thread that is waiting for the machine may hold stdout.
    pub(super) printed: String,
    pub(super) is_switched_off: bool,
}

/// A context. The cards' primary ones come first.
#[derive(Default)]
pub(crate) struct Device {
    pub(crate) card: usize,
    pub(crate) retained: usize,
    /// The result of every later call, and our explanation.
    pub(crate) fault: Option<(CUresult, String)>,
    /// How many calls are waiting for all its work. They hold up other threads' launches too.
    pub(crate) stoppers: usize,
    /// How many launches have found their stream full, and how many of those have returned.
    pub(crate) launches_blocked: u64,
    pub(crate) launches_unblocked: u64,
    /// The bytes of plain allocations and of pools.
    pub(crate) memory_in_use: usize,
    /// The most local memory that a thread has needed so far.
    pub(crate) local_bytes: usize,
    /// For how many streams it has made room, beyond the first.
    pub(crate) more_stream_room: usize,
    pub(crate) heap: Heap,
    /// Whether `printf` and `assert` have been set up.
    pub(crate) can_print: bool,
    /// The work of its streams that are gone.
    pub(crate) retired_streams: Clock,
}

pub(crate) struct Event {
    pub(crate) device: usize,
    pub(crate) has_timing: bool,
    pub(crate) recorded: Option<Recorded>,
    /// Whether it was last recorded on a stream that was being captured.
    pub(crate) is_captured: bool,
}

/// A stream between `cuStreamBeginCapture` and `cuStreamEndCapture`.
pub(crate) struct Capture {
    pub(crate) device: usize,
    pub(crate) mode: u32,
    /// The one that began it.
    pub(crate) thread: ThreadId,
    pub(crate) is_ruined: bool,
}

#[derive(Clone)]
pub(crate) struct Recorded {
    pub(crate) tick: Tick,
    pub(crate) clock: Clock,
    pub(crate) time: Arc<OnceLock<Instant>>,
}

/// Something of another API's.
pub(crate) enum External {
    Memory(memmap2::MmapMut),
    Semaphore(Arc<File>),
    /// A registered buffer or texture.
    OpenGl {
        address: u64,
        is_mapped: bool,
    },
}

/// A `CUlinkState`.
pub(crate) struct Link {
    pub(crate) device: usize,
    /// The address and the size of the caller's buffer for errors.
    pub(crate) log: Option<(usize, usize)>,
    pub(crate) cubin: Option<String>,
}

pub(crate) struct Module {
    pub(crate) device: usize,
    pub(crate) program: Arc<Program>,
    /// Of its variables.
    pub(crate) addresses: Arc<[u64]>,
    pub(crate) functions: Vec<Handle>,
}

pub(crate) struct Function {
    pub(crate) module: Handle,
    pub(crate) kernel: usize,
    pub(crate) name: std::ffi::CString,
    pub(crate) most_dynamic_shared: usize,
    /// Whether it has asked for the largest carveout of shared memory.
    pub(crate) prefers_shared: bool,
}

#[derive(Default)]
pub(crate) struct Pool {
    pub(crate) device: usize,
    pub(crate) used: usize,
    pub(crate) reserved: usize,
    /// Whether another card has been given access to it.
    pub(crate) is_shared: bool,
}

impl Machine {
    pub(super) fn new(profile: Profile) -> Self {
        Self {
            rng: Rng::with_seed(profile.seed),
            is_initialised: false,
            launches_block: false,
            devices: (0..profile.devices).map(|card| Device { card, ..Device::default() }).collect(),
            profile,
            contexts: FxHashMap::default(),
            capture_modes: FxHashMap::default(),
            captures: BTreeMap::new(),
            memory: Memory::default(),
            reservations: BTreeMap::new(),
            physical: Objects::default(),
            files: Objects::default(),
            externals: Objects::default(),
            streams: BTreeMap::new(),
            events: Objects::default(),
            links: Objects::default(),
            ptx_loads: 0,
            modules: Objects::default(),
            functions: Objects::default(),
            pools: Objects::default(),
            graphs: Objects::default(),
            executables: Objects::default(),
            holds: FxHashSet::default(),
            streams_made: 0,
            last_handle: 0,
            executed: Clock::default(),
            known_to_host: Clock::default(),
            last_progress: Instant::now(),
            findings: Vec::new(),
            printed: String::new(),
            is_switched_off: false,
        }
    }

    pub(crate) fn new_handle(&mut self) -> Handle {
        self.last_handle += 1;
        self.last_handle
    }

    /// Adds to a live stream.
    pub(crate) fn enqueue(&mut self, stream: Handle, name: &str, work: Work) -> Tick {
        let serial = self.new_handle();
        let stream = self.streams.get_mut(&stream).expect("the caller has checked the stream");
        stream.clock.join(&self.known_to_host);
        stream.launches += usize::from(work.is_launch());
        let (tick, name) =
            (stream.clock.advance(stream.number), format!("{name} on stream {}", stream.number).into());
        stream.queue.push_back(Operation {
            serial,
            name,
            tick,
            clock: stream.clock.clone(),
            may_race: stream.may_race,
            work,
        });
        tick
    }

    /// The operation at the front of each of a device's streams.
    pub(crate) fn unfinished(&self, device: usize) -> impl Iterator<Item = &str> {
        let streams = self.streams.values().filter(move |stream| stream.device == device);
        streams.filter_map(|stream| Some(&*stream.queue.front()?.name))
    }

    pub(crate) fn report(&mut self, kind: FindingKind, message: String) {
        self.findings.push(Finding { kind, message });
    }

    /// Ends all work on a device for good. A trap is the program's own doing, and not a finding.
    pub(crate) fn kill(
        &mut self,
        device: usize,
        result: CUresult,
        kind: Option<FindingKind>,
        message: String,
    ) {
        if let Some(kind) = kind {
            self.report(kind, message.clone());
        }
        self.devices[device].fault.get_or_insert((result, message));
        self.streams
            .values_mut()
            .filter(|stream| stream.device == device)
            .for_each(|stream| stream.queue.clear());
    }

    /// All that is still held on the devices that have not faulted.
    pub(crate) fn leaks(&self) -> Vec<Finding> {
        let is_programs = |kind: &Kind| !matches!(kind, Kind::Variable { .. } | Kind::Heap);
        let memory =
            self.memory.live().filter(|allocation| is_programs(&allocation.kind) && !allocation.is_virtual);
        let streams = self.streams.values().filter(|stream| !stream.is_destroyed);
        let graphs = self.graphs.values().filter(|graph| graph.as_body.is_none());
        let contexts = self.devices.iter().enumerate().filter(|(_, device)| device.retained > 0);
        (memory.map(|allocation| (allocation.device, allocation.to_string())))
            .chain(streams.map(|stream| (stream.device, format!("stream {}", stream.number))))
            .chain(
                self.reservations
                    .values()
                    .map(|range| (range.device, format!("{} bytes of virtual memory", range.len))),
            )
            .chain(
                self.physical.values().map(|(memory, _)| (memory.device, "a handle from cuMemCreate".into())),
            )
            .chain(self.externals.values().map(|(device, _)| (*device, "an import from another API".into())))
            .chain(self.events.values().map(|event| (event.device, "an event".into())))
            .chain(self.links.values().map(|link| (link.device, "a link state".into())))
            .chain(self.modules.values().map(|module| (module.device, "a module".into())))
            .chain(self.pools.values().map(|pool| (pool.device, "a pool".into())))
            .chain(graphs.map(|graph| (graph.device, "a graph".into())))
            .chain(self.executables.values().map(|graph| (graph.device, "an instantiated graph".into())))
            .chain(contexts.map(|(number, _)| (number, format!("the context of device {number}"))))
            .filter(|&(device, _)| self.devices[device].fault.is_none())
            .map(|(_, what)| Finding { kind: FindingKind::Leak, message: format!("{what} was never freed") })
            .collect()
    }
}
