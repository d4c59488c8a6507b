//! A finished graph, and its way through the door.

use std::sync::Arc;

use gpumem_sys::*;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::build::{Builder, Contents};
use super::recording::Recording;
use super::step::Step;
use crate::context::{Current, cuda};
use crate::error::Result;
use crate::handle::{Buffer, Device, Held, Launch, Module, Stream};
use crate::order::{Claim, Mode, Timeline, Tracker, WHOLE, submit};
use crate::wait::Deadline;

/// Recorded work, with all that it needs. Dropping it only retires the driver's objects.
#[derive(Debug)]
pub struct Graph {
    device: Device,
    /// The driver owns the conditions and the bodies through it, so it lives as long as its instance.
    source: CUgraph,
    /// `None` only until it is built. Calls on it must not overlap.
    executable: Mutex<Option<CUgraphExec>>,
    /// Each replay writes this. The driver runs them one after another even if they share no array,
    /// and the door must know of every wait, or one could queue behind a kernel that waits for the host.
    turn: Tracker,
    /// What the steps use together, apart from their modules' globals.
    arrays: Vec<Held>,
    contents: Contents,
}

impl Graph {
    /// Builds it. This passes the gate: the driver allocates and loads code of its own here, and does
    /// not say that it never waits for running kernels meanwhile.
    pub fn new(Recording { device, steps }: Recording) -> Result<Self> {
        let current = device.0.context.enter()?;
        device.0.gate.stop(|| {
            device.0.loader.destroy_retired_graphs(&current)?;
            let mut source = CUgraph::default();
            // SAFETY: the pointer is valid.
            unsafe { cuda!(current, cuGraphCreate(&mut source, 0)) }?;
            let (executable, arrays, contents) = Default::default();
            let turn = Tracker::new(&device.0.context);
            let mut graph = Self { device: device.clone(), source, executable, turn, arrays, contents };
            graph.build(steps, &current).map(|()| graph)
        })
    }

    fn build(&mut self, steps: Vec<Step>, current: &Current) -> Result<()> {
        let (device, mut executable) = (&self.device.0, CUgraphExec::default());
        // SAFETY: we own the graph, and nobody else has seen it.
        let claims =
            unsafe { Builder::new(&device.context, current, &mut self.contents).fill(self.source, steps) }?;
        let held = claims.into_iter().filter_map(|(resource, Claim { range, mode })| {
            Some(Held { buffer: self.contents.buffers.get(&resource)?.clone(), range, mode })
        });
        self.arrays = held.collect();

        // SAFETY: as above, and the pointer is valid.
        unsafe { cuda!(current, cuGraphInstantiateWithFlags(&mut executable, self.source, 0)) }?;
        *self.executable.get_mut() = Some(executable);
        // Otherwise the first replay would do this, perhaps beside a kernel that waits for the host.
        let timeline = &device.loader.timeline;
        // SAFETY: we own it, and an upload runs none of its nodes.
        let number = submit(timeline, &mut [], |current, stream| unsafe {
            cuda!(current, cuGraphUpload(executable, stream))
        })?;
        timeline.wait_for(number, Deadline::Forever)?;
        // A replay follows these anyway, but compute-sanitizer does not see that its branches do.
        device.heap.wait_for_allocations()
    }

    /// Enqueues it behind all that conflicts with any of its steps.
    ///
    /// # Safety
    /// No step reaches a live object.
    pub unsafe fn replay(&self, stream: &Stream) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.launch_on(&stream.open.timeline, &[]) }
    }

    /// Starts it on a stream of its own, as work under that name which may wait for the host.
    ///
    /// # Safety
    /// `shared` has the buffers of every live object that a step reaches.
    pub unsafe fn spawn(&self, name: &str, shared: &[&Buffer]) -> Result<Launch> {
        // SAFETY: the caller's promise.
        Launch::start(&self.device, name, self.contents.waiters.values(), |timeline| unsafe {
            self.launch_on(timeline, shared)
        })
    }

    /// # Safety
    /// As for [`Self::spawn`].
    unsafe fn launch_on(&self, timeline: &Arc<Timeline>, shared: &[&Buffer]) -> Result<()> {
        self.device.check_usable()?;
        // Asked each time, because a global may have been bound since the recording.
        let globals: Vec<_> = self.contents.modules.iter().flat_map(Module::bound_globals).collect();
        let mut accesses = SmallVec::<[_; 8]>::new();
        accesses.extend(self.arrays.iter().map(|held| held.region().access(held.mode)));
        accesses.extend(globals.iter().map(|(buffer, mode)| buffer.region().access(*mode)));
        accesses.extend(shared.iter().map(|buffer| buffer.region().access(Mode::Write)));
        accesses.push(self.turn.access(Claim { range: WHOLE, mode: Mode::Write }));
        let guard = self.executable.lock();
        let executable = guard.expect("it has been built");
        // SAFETY: we hold the modules and the lock, and the accesses cover all that the steps use.
        submit(timeline, &mut accesses, |current, stream| unsafe {
            cuda!(current, cuGraphLaunch(executable, stream))
        })
        .map(drop)
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: we own both.
        unsafe { self.device.0.loader.retire_graph(self.source, *self.executable.get_mut()) };
    }
}
