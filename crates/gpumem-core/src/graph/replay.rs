//! A finished graph: building it, submitting it as one operation, and retiring it.

use std::sync::Arc;

use gpumem_sys::*;
use smallvec::SmallVec;

use super::build::{Builder, Contents};
use super::recording::Recording;
use super::step::Step;
use crate::context::{Current, cuda};
use crate::error::Result;
use crate::handle::{Buffer, Device, Held, Launch, Module, Stream};
use crate::order::{Access, Claim, Mode, Timeline, Tracker, WHOLE, submit};
use crate::retire::Lane;
use crate::sync::Mutex;
use crate::wait::Deadline;

/// Recorded work, with all that it needs. Dropping it only retires the driver's objects.
#[derive(Debug)]
pub struct Graph {
    device: Device,
    /// The driver owns the conditions and the bodies through it, so it lives as long as its instance.
    source: CUgraph,
    /// `None` only until it is built. Calls on it must not overlap.
    executable: Mutex<Option<CUgraphExec>>,
    /// Each replay counts as writing this. The driver runs replays one after another even if they share no array,
    /// and `submit` must know of every wait, or one could be queued behind a resident kernel.
    replays: Tracker,
    /// What the steps use together, apart from their modules' globals.
    arrays: Vec<Held>,
    contents: Contents,
}

impl Graph {
    /// Builds it. `cuGraphInstantiate` can wait for every kernel, so this fails with `Busy` beside a resident one.
    pub fn new(Recording { device, steps }: Recording) -> Result<Self> {
        let current = device.0.context.enter()?;
        let graph = device.0.resident.synchronize(|| {
            let mut source = CUgraph::default();
            // SAFETY: the pointer is valid.
            unsafe { cuda!(current, cuGraphCreate(&mut source, 0)) }?;
            let (executable, arrays, contents) = Default::default();
            let replays = Tracker::new(&device.0.context);
            let mut graph = Self { device: device.clone(), source, executable, replays, arrays, contents };
            graph.build(steps, &current).map(|()| graph)
        })?;
        // A program that keeps recording graphs may make no other call that destroys its old ones.
        device.0.retired.reclaim(Lane::DeviceWide).map(|()| graph)
    }

    fn build(&mut self, steps: Vec<Step>, current: &Current) -> Result<()> {
        let (device, mut executable) = (&self.device.0, CUgraphExec::default());
        // SAFETY: we own the graph, and nobody else has seen it.
        let claims = unsafe { Builder::new(device, current, &mut self.contents).fill(self.source, steps) }?;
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
        let number = submit(timeline, &mut [self.replay_access()], |current, stream| unsafe {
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
        // SAFETY: those are all its accesses, since it has no live object.
        self.with_accesses(&[], |accesses| unsafe { self.launch_on(&stream.open.timeline, accesses) })
    }

    /// Starts it on a stream of its own, as work under that name which may wait for the host.
    ///
    /// # Safety
    /// `shared` has the buffers of every live object that a step reaches.
    pub unsafe fn spawn(&self, name: &str, shared: &[&Buffer]) -> Result<Launch> {
        let grids = self.contents.resident_grids.values().copied().collect();
        self.with_accesses(shared, |accesses| {
            // SAFETY: with `shared`, those are all its accesses.
            Launch::start(&self.device, (name, grids), accesses, |timeline, accesses| unsafe {
                self.launch_on(timeline, accesses)
            })
        })
    }

    /// Lends out all that a replay uses, with `shared` as written.
    fn with_accesses<R>(
        &self,
        shared: &[&Buffer],
        call: impl FnOnce(&mut [Access]) -> Result<R>,
    ) -> Result<R> {
        self.device.check_usable()?;
        // Asked each time, because a global may have been bound since the recording.
        let globals: Vec<_> = self.contents.modules.values().flat_map(Module::bound_globals).collect();
        let mut accesses = SmallVec::<[_; 8]>::new();
        accesses.extend(self.arrays.iter().map(|held| held.region().access(held.mode)));
        accesses.extend(globals.iter().map(|global| global.access()));
        accesses.extend(shared.iter().map(|buffer| buffer.region().access(Mode::Write)));
        accesses.push(self.replay_access());
        call(&mut accesses)
    }

    fn replay_access(&self) -> Access<'_> {
        self.replays.access(Claim { range: WHOLE, mode: Mode::Write })
    }

    /// # Safety
    /// The accesses cover all that the steps use.
    unsafe fn launch_on(&self, timeline: &Arc<Timeline>, accesses: &mut [Access]) -> Result<()> {
        submit(timeline, accesses, |current, stream| {
            let executable = self.executable.lock();
            // SAFETY: we hold the modules and the lock, and the caller vouches for the accesses.
            unsafe { cuda!(current, cuGraphLaunch(executable.expect("it has been built"), stream)) }
        })
        .map(drop)
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        let (device, source, executable) = (&self.device.0, self.source, *self.executable.get_mut());
        // Its nodes point to their kernels, so the modules must outlast it.
        let own = [&device.builtins].into_iter().chain(&device.conditions);
        let modules: Vec<_> =
            self.contents.modules.values().map(Module::loaded).chain(own).cloned().collect();
        device.retired.push(Lane::DeviceWide, self.replays.last_uses(), move |current| {
            let _modules = modules;
            // SAFETY: we own both, and the last replay has ended.
            unsafe {
                executable
                    .map_or(Ok(()), |executable| cuda!(current, cuGraphExecDestroy(executable)))
                    .and(cuda!(current, cuGraphDestroy(source)))
            }
        });
    }
}
