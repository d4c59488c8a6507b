//! A finished graph: building it, submitting it as one operation, and retiring it.

use std::sync::Arc;

use gpumem_sys::*;

use super::build::{Builder, Contents};
use super::recording::Recording;
use super::step::{self, Step};
use crate::code::KernelNode;
use crate::context::{Current, cuda};
use crate::error::{ErrorKind, Result};
use crate::handle::{Buffer, Device, Held, Launch, Module, Residency, Slot, Stream, address_post};
use crate::order::{Access, Claim, Lattice, Mode, Timeline, Tracker, WHOLE, submit};
use crate::retire::{Lane, RetirementQueue};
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
    arrays: Vec<(Held, Option<Arc<Lattice>>)>,
    contents: Contents,
    ending: Option<Ending>,
}

/// The node that sends a graph's reply, with its values.
#[derive(Debug)]
struct Ending(CUgraphNode, KernelNode);

impl Graph {
    /// Builds it. `cuGraphInstantiate` can wait for every kernel, so this fails with `Busy` beside a resident one.
    pub fn new(recording: Recording) -> Result<Self> {
        Self::of_steps(recording).map(|(graph, _)| graph)
    }

    /// Like [`Self::new`], with a last step that sends these bytes to the slot that each replay is given.
    ///
    /// # Panics
    /// If they are none, or too many for a slot.
    pub fn ending_in_reply(mut recording: Recording, from: &Held) -> Result<Self> {
        recording.transfer(&[from], |device, sink| device.post(sink, from.region(), None))?;
        let Some(Step::Launch(post)) = recording.steps.last() else { unreachable!("it has just been added") };
        let post = post.node.clone();
        let (mut graph, last) = Self::of_steps(recording)?;
        graph.ending = last.map(|node| Ending(node, post));
        Ok(graph)
    }

    fn of_steps(Recording { device, steps, .. }: Recording) -> Result<(Self, Option<CUgraphNode>)> {
        // SAFETY: `build` lends a graph that nobody else has seen.
        let (mut graph, (claims, last)) =
            Self::build(&device, |builder, source| unsafe { builder.fill(source, steps) })?;
        let held = claims.into_iter().filter_map(|(resource, Claim { range, mode, lattice })| {
            Some((Held { buffer: graph.contents.buffers.get(&resource)?.clone(), range, mode }, lattice))
        });
        graph.arrays = held.collect();
        Ok((graph, last))
    }

    /// Builds one whose nodes run in order, and gives those. It has no arrays of its own.
    pub(super) fn chain(
        device: &Device,
        launches: &mut [&mut step::Launch],
    ) -> Result<(Self, Vec<CUgraphNode>)> {
        // SAFETY: `build` lends a graph that nobody else has seen.
        Self::build(device, |builder, source| unsafe { builder.chain(source, launches) })
    }

    fn build<R>(
        device: &Device,
        add_nodes: impl FnOnce(&mut Builder, CUgraph) -> Result<R>,
    ) -> Result<(Self, R)> {
        let current = device.0.context.enter()?;
        let built = device.0.resident.synchronize(|| {
            let mut source = CUgraph::default();
            // SAFETY: the pointer is valid.
            unsafe { cuda!(current, cuGraphCreate(&mut source, 0)) }?;
            let (executable, arrays, contents, ending) = Default::default();
            let replays = Tracker::new(&device.0.context);
            let mut graph =
                Self { device: device.clone(), source, executable, replays, arrays, contents, ending };
            let added = add_nodes(&mut Builder::new(&device.0, &current, &mut graph.contents), source)?;
            graph.instantiate(&current).map(|()| (graph, added))
        })?;
        // A program that keeps recording graphs may make no other call that destroys its old ones.
        device.0.retired.reclaim_if_idle_or_long().map(|()| built)
    }

    fn instantiate(&mut self, current: &Current) -> Result<()> {
        let (device, mut executable) = (&self.device.0, CUgraphExec::default());
        // SAFETY: we own the graph, nobody else has seen it, and the pointer is valid.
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
        // SAFETY: the caller's promise.
        unsafe { self.replay_with(stream, &[], None) }
    }

    /// Like [`Self::replay`], for a graph from [`Self::ending_in_reply`].
    ///
    /// # Safety
    /// No step reaches a live object.
    pub unsafe fn replay_to_slot(&self, stream: &Stream, slot: &Slot) -> Result<()> {
        // SAFETY: the caller's promise, and the slot is all that the last node has beyond the graph's arrays.
        unsafe { self.replay_with(stream, &[slot.region().access(Mode::Write)], Some(slot)) }
    }

    /// # Safety
    /// With the graph's own arrays, `more` covers all that the nodes use.
    pub(super) unsafe fn replay_with(
        &self,
        stream: &Stream,
        more: &[Access],
        slot: Option<&Slot>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        self.with_accesses(more, |accesses| unsafe { self.launch_on(&stream.open.timeline, accesses, slot) })
    }

    /// Starts it on a stream of its own, as work under that name which may wait for the host.
    ///
    /// # Safety
    /// `shared` has the buffers of every live object that a step reaches.
    pub unsafe fn spawn(&self, name: &str, shared: &[&Buffer]) -> Result<Launch> {
        let grids = self.contents.resident_grids.values().copied().collect();
        let shared: Vec<_> = shared.iter().map(|buffer| buffer.region().access(Mode::Write)).collect();
        self.with_accesses(&shared, |accesses| {
            // SAFETY: with `shared`, those are all its accesses.
            Launch::start(
                &self.device,
                (name, grids, Residency::Optional),
                accesses,
                |timeline, accesses| unsafe { self.launch_on(timeline, accesses, None) },
            )
        })
    }

    /// Gives nodes new values for the replays from now on.
    ///
    /// # Safety
    /// Each handle is of a node of this graph that can become that launch.
    pub(super) unsafe fn set_nodes<'a>(
        &mut self,
        mut nodes: impl Iterator<Item = (CUgraphNode, &'a mut KernelNode)>,
    ) -> Result<()> {
        let (current, executable) =
            (self.device.0.context.enter()?, self.executable.get_mut().expect("it has been built"));
        // SAFETY: the caller's promise, and we are borrowed exclusively.
        nodes.try_for_each(|(handle, node)| unsafe { set_node(&current, executable, handle, node) })
    }

    /// Lends out all that a replay uses.
    fn with_accesses<R>(&self, more: &[Access], call: impl FnOnce(&mut [Access]) -> Result<R>) -> Result<R> {
        let arrays = self.arrays.iter().map(|(held, lattice)| held.access(lattice.as_ref()));
        let own = arrays.chain(more.iter().cloned()).chain([self.replay_access()]);
        self.contents.with_accesses(&self.device, own, call)
    }

    fn replay_access(&self) -> Access<'_> {
        self.replays.access(Claim { range: WHOLE, mode: Mode::Write, lattice: None })
    }

    /// # Safety
    /// The accesses cover all that the steps use, and the slot.
    unsafe fn launch_on(
        &self,
        timeline: &Arc<Timeline>,
        accesses: &mut [Access],
        slot: Option<&Slot>,
    ) -> Result<()> {
        if self.ending.is_some() != slot.is_some() {
            return Err(ErrorKind::invalid("a graph takes a slot if and only if it ends in a reply").into());
        }
        timeline.check_room_for(&self.contents.together)?;
        submit(timeline, accesses, |current, stream| {
            timeline.note_together(&self.contents.together);
            let locked = self.executable.lock();
            let executable = locked.expect("it has been built");
            if let Some((Ending(handle, post), slot)) = self.ending.as_ref().zip(slot) {
                let mut post = post.clone();
                address_post(&mut post, slot);
                // SAFETY: that is the node for this kernel, and we hold the lock until the replay is queued.
                unsafe { set_node(current, executable, *handle, &mut post) }?;
            }
            // SAFETY: we hold the modules and the lock, and the caller vouches for the accesses.
            unsafe { cuda!(current, cuGraphLaunch(executable, stream)) }
        })
        .map(drop)
    }
}

/// # Safety
/// The handle is of a node of that graph which can become this launch, and no other thread is using the graph.
unsafe fn set_node(
    current: &Current,
    executable: CUgraphExec,
    handle: CUgraphNode,
    node: &mut KernelNode,
) -> Result<()> {
    // SAFETY: the caller's promise, and the driver copies the parameters.
    node.describe(|values| unsafe {
        cuda!(current, cuGraphExecKernelNodeSetParams_v2(executable, handle, values))
    })
}

impl Drop for Graph {
    fn drop(&mut self) {
        let (device, source, executable) = (&self.device.0, self.source, *self.executable.get_mut());
        // Its nodes point to their kernels, so the modules must outlast it.
        let own = [&device.builtins].into_iter().chain(&device.reductions).chain(&device.conditions);
        let modules: Vec<_> =
            self.contents.modules.values().map(Module::loaded).chain(own).cloned().collect();
        let destroy = move |current: &Current| {
            let _modules = modules;
            // SAFETY: we own both, and the last replay has ended.
            unsafe {
                executable
                    .map_or(Ok(()), |executable| cuda!(current, cuGraphExecDestroy(executable)))
                    .and(cuda!(current, cuGraphDestroy(source)))
            }
        };
        let push =
            if self.contents.has_branches { RetirementQueue::push_memory } else { RetirementQueue::push };
        push(&device.retired, Lane::DeviceWide, self.replays.last_uses(), destroy);
    }
}
