//! A recorded graph, which is replayed as one operation.
//!
//! A graph with independent steps is built a second time, as a chain, and that one runs beside resident kernels and warm
//! workers. This is a precaution: under load beside a worker, such graphs have failed on a card where chains have not. See
//! "The load test" in `docs/development.md`.

use std::sync::Arc;

use super::family::Family;
use super::recording::Recording;
use super::step::Step;
use crate::code::KernelNode;
use crate::error::{ErrorKind, Result};
use crate::handle::{Buffer, Held, Launch, Residency, Slot, Stream};
use crate::order::{Access, Claim, Lattice, Mode, Timeline};

/// Recorded work, with all that it needs. Dropping it only retires the driver's objects.
#[derive(Debug)]
pub struct Graph {
    /// Its last instance is for replays beside resident kernels and workers, and its first for the others.
    family: Family,
    /// What the steps use together, apart from their modules' globals.
    arrays: Vec<(Held, Option<Arc<Lattice>>)>,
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
        let (family, claims) = Family::build(&device, |family| {
            // SAFETY: `add_instance` lends a graph that nobody else has seen.
            let claims = family.add_instance(|builder, instance| unsafe {
                let (claims, last) = builder.fill(instance.source, &steps)?;
                instance.last = last;
                Ok(claims)
            })?;
            // Kernels with live arrays may be waiting for each other, so they must not be put in order.
            if family.contents.has_independent_steps && family.contents.resident_grids.is_empty() {
                // SAFETY: as above.
                family.add_instance(|builder, instance| unsafe {
                    builder.fill_in_order(instance.source, &steps).map(|last| instance.last = last)
                })?;
            }
            Ok(claims)
        })?;
        let held = claims.into_iter().filter_map(|(resource, Claim { range, mode, lattice })| {
            Some((Held { buffer: family.contents.buffers.get(&resource)?.clone(), range, mode }, lattice))
        });
        Ok(Self { arrays: held.collect(), family, ending })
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
        let grids = self.family.contents.resident_grids.values().copied().collect();
        let shared: Vec<_> = shared.iter().map(|buffer| buffer.region().access(Mode::Write)).collect();
        self.with_accesses(&shared, |accesses| {
            // SAFETY: with `shared`, those are all its accesses.
            Launch::start(
                &self.family.device,
                (name, grids, Residency::Optional),
                accesses,
                |timeline, accesses| unsafe { self.launch_on(timeline, accesses, None) },
            )
        })
    }

    /// Lends out all that a replay uses.
    fn with_accesses<R>(&self, more: &[Access], call: impl FnOnce(&mut [Access]) -> Result<R>) -> Result<R> {
        let arrays = self.arrays.iter().map(|(held, lattice)| held.access(lattice.as_ref()));
        self.family.with_accesses(arrays.chain(more.iter().cloned()), call)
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
        self.family.submit(timeline, accesses, |current, stream| {
            let (device, last) = (&self.family.device.0, self.family.instances.len() - 1);
            let alone =
                (last > 0 && !device.workers.any_is_warm()).then(|| device.resident.keep_out()).flatten();
            let instance = &self.family.instances[if alone.is_some() { 0 } else { last }];
            // SAFETY: we hold the modules, and the caller vouches for the accesses.
            unsafe { instance.launch(current, stream, self.ending.as_ref().zip(slot)) }
        })
    }
}
