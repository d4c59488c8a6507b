//! A finished graph: building it, submitting it as one operation, and retiring it.
//!
//! A graph with independent steps is built a second time, as a chain, and that one runs beside resident kernels and warm
//! workers. This is a precaution: under load beside a worker, such graphs have failed on a card where chains have not. See
//! "The load test" in `docs/development.md`.

use std::ops::Range;
use std::sync::Arc;

use gpumem_sys::*;

use super::build::{Builder, Contents};
use super::instance::Instance;
use super::recording::Recording;
use super::step::{self, Step};
use crate::code::KernelNode;
use crate::context::{Current, cuda};
use crate::error::{ErrorKind, Result};
use crate::handle::{Buffer, Device, Held, Launch, Module, Residency, Slot, Stream};
use crate::order::{Access, Claim, Lattice, Mode, Timeline, Tracker, WHOLE, submit};
use crate::retire::{Lane, RetirementQueue};
use crate::wait::Deadline;

/// Recorded work, with all that it needs. Dropping it only retires the driver's objects.
#[derive(Debug)]
pub struct Graph {
    device: Device,
    /// The last is for replays beside resident kernels and workers, and the first for the others. In a graph from
    /// [`Self::chain`] they are its pieces instead.
    instances: Vec<Instance>,
    /// Each replay counts as writing this. The driver runs replays one after another even if they share no array,
    /// and `submit` must know of every wait, or one could be queued behind a resident kernel.
    replays: Tracker,
    /// What the steps use together, apart from their modules' globals.
    arrays: Vec<(Held, Option<Arc<Lattice>>)>,
    contents: Contents,
    /// The last step, if that sends a reply.
    ending: Option<KernelNode>,
}

impl Graph {
    /// Builds it. `cuGraphInstantiate` can wait for every kernel, so this fails with `Busy` beside a resident one.
    pub fn new(recording: Recording) -> Result<Self> {
        Self::of_steps(recording, None)
    }

    /// Like [`Self::new`], with a last step that sends these bytes to the slot that each replay is given.
    ///
    /// # Panics
    /// If they are none, or too many for a slot.
    pub fn ending_in_reply(mut recording: Recording, from: &Held) -> Result<Self> {
        recording.transfer(&[from], |device, sink| device.post(sink, from.region(), None))?;
        let Some(Step::Launch(post)) = recording.steps.last() else { unreachable!("it has just been added") };
        let post = post.node.clone();
        Self::of_steps(recording, Some(post))
    }

    fn of_steps(Recording { device, steps, .. }: Recording, ending: Option<KernelNode>) -> Result<Self> {
        let (mut graph, claims) = Self::build(&device, |graph| {
            // SAFETY: `add_instance` lends a graph that nobody else has seen.
            let claims = graph.add_instance(|builder, instance| unsafe {
                let (claims, last) = builder.fill(instance.source, &steps)?;
                instance.last = last;
                Ok(claims)
            })?;
            // Kernels with live arrays may be waiting for each other, so they must not be put in order.
            if graph.contents.has_independent_steps && graph.contents.resident_grids.is_empty() {
                // SAFETY: as above.
                graph.add_instance(|builder, instance| unsafe {
                    builder.fill_in_order(instance.source, &steps).map(|last| instance.last = last)
                })?;
            }
            Ok(claims)
        })?;
        let held = claims.into_iter().filter_map(|(resource, Claim { range, mode, lattice })| {
            Some((Held { buffer: graph.contents.buffers.get(&resource)?.clone(), range, mode }, lattice))
        });
        (graph.arrays, graph.ending) = (held.collect(), ending);
        Ok(graph)
    }

    /// Builds one whose nodes run in order, as an instance for each piece, and gives the nodes. It has no arrays of its own.
    pub(super) fn chain(
        device: &Device,
        launches: &mut [&mut step::Launch],
        pieces: impl Iterator<Item = Range<usize>>,
    ) -> Result<(Self, Vec<CUgraphNode>)> {
        Self::build(device, |graph| {
            let mut nodes = Vec::new();
            for piece in pieces {
                // SAFETY: `add_instance` lends a graph that nobody else has seen.
                nodes.extend(graph.add_instance(|builder, instance| unsafe {
                    builder.chain(instance.source, &mut launches[piece])
                })?);
            }
            Ok(nodes)
        })
    }

    fn build<R>(device: &Device, add_instances: impl FnOnce(&mut Self) -> Result<R>) -> Result<(Self, R)> {
        let _current_for_all = device.0.context.enter()?;
        let built = device.0.resident.synchronize(|| {
            let (instances, arrays, contents, ending) = Default::default();
            let replays = Tracker::new(&device.0.context);
            let mut graph = Self { device: device.clone(), instances, replays, arrays, contents, ending };
            let added = add_instances(&mut graph)?;
            // A replay follows these anyway, but compute-sanitizer does not see that its branches do.
            device.0.heap.wait_for_allocations().map(|()| (graph, added))
        })?;
        // A program that keeps recording graphs may make no other call that destroys its old ones.
        device.0.retired.reclaim_if_idle_or_long().map(|()| built)
    }

    /// Only [`Self::build`] may lead here, since this can wait for every kernel.
    fn add_instance<R>(
        &mut self,
        add_nodes: impl FnOnce(&mut Builder, &mut Instance) -> Result<R>,
    ) -> Result<R> {
        let device = &self.device.0;
        let current = device.context.enter()?;
        self.instances.push(Instance::new(&current)?);
        let instance = self.instances.last_mut().expect("it has just been added");
        let added = add_nodes(&mut Builder::new(device, &current, &mut self.contents), instance)?;
        let executable = instance.instantiate(&current)?;
        // Otherwise the first replay would do this, perhaps beside a kernel that waits for the host.
        let timeline = &device.loader.timeline;
        // SAFETY: we own it, and an upload runs none of its nodes.
        let number = submit(timeline, &mut [self.replay_access()], |current, stream| unsafe {
            cuda!(current, cuGraphUpload(executable, stream))
        })?;
        timeline.wait_for(number, Deadline::Forever).map(|()| added)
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
    unsafe fn replay_with(&self, stream: &Stream, more: &[Access], slot: Option<&Slot>) -> Result<()> {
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

    /// Enqueues a graph from [`Self::chain`] as one operation. Each piece is launched as soon as `update` has returned for it.
    ///
    /// # Safety
    /// `arrays` covers all that the nodes then use.
    pub(super) unsafe fn replay_chain(
        &self,
        stream: &Stream,
        arrays: &[Access],
        mut update: impl FnMut(&Current, &Instance) -> Result<()>,
    ) -> Result<()> {
        let timeline = &stream.open.timeline;
        self.with_accesses(arrays, |accesses| {
            self.submit(timeline, accesses, |current, stream| {
                self.instances.iter().enumerate().try_for_each(|(index, piece)| {
                    if index > 0 {
                        timeline.count_another_call(current);
                    }
                    // SAFETY: we hold the modules, and the caller vouches for the accesses.
                    update(current, piece).and_then(|()| unsafe { piece.launch(current, stream, None) })
                })
            })
        })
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
        self.submit(timeline, accesses, |current, stream| {
            let (device, last) = (&self.device.0, self.instances.len() - 1);
            let alone =
                (last > 0 && !device.workers.any_is_warm()).then(|| device.resident.keep_out()).flatten();
            let instance = &self.instances[if alone.is_some() { 0 } else { last }];
            // SAFETY: we hold the modules, and the caller vouches for the accesses.
            unsafe { instance.launch(current, stream, self.ending.as_ref().zip(slot)) }
        })
    }

    fn submit(
        &self,
        timeline: &Arc<Timeline>,
        accesses: &mut [Access],
        mut launch: impl FnMut(&Current, CUstream) -> Result<()>,
    ) -> Result<()> {
        timeline.check_room_for(&self.contents.together)?;
        submit(timeline, accesses, |current, stream| {
            timeline.note_together(&self.contents.together);
            launch(current, stream)
        })
        .map(drop)
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        let (device, instances) = (&self.device.0, std::mem::take(&mut self.instances));
        // Its nodes point to their kernels, so the modules must outlast it.
        let own = [&device.builtins].into_iter().chain(&device.reductions).chain(&device.conditions);
        let modules: Vec<_> =
            self.contents.modules.values().map(Module::loaded).chain(own).cloned().collect();
        let destroy = move |current: &Current| {
            let _modules = modules;
            // SAFETY: the last replay has ended.
            instances
                .into_iter()
                .map(|instance| unsafe { instance.destroy(current) })
                .fold(Ok(()), Result::and)
        };
        let Contents { has_conditions, has_independent_steps, .. } = self.contents;
        // Destroying it always waits for every kernel in the first case, and can in the second.
        let may_wait = has_conditions || has_independent_steps;
        let push = if may_wait { RetirementQueue::push_memory } else { RetirementQueue::push };
        push(&device.retired, Lane::DeviceWide, self.replays.last_uses(), destroy);
    }
}
