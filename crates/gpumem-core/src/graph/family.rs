//! The driver's graphs that stand for one graph of ours: building them, submitting them, and retiring them.

use std::sync::Arc;

use gpumem_sys::*;

use super::build::{Builder, Contents};
use super::instance::Instance;
use crate::context::{Current, cuda};
use crate::error::Result;
use crate::handle::{Device, Module};
use crate::order::{Access, Claim, Mode, Timeline, Tracker, WHOLE, submit};
use crate::retire::{Lane, RetirementQueue};
use crate::wait::Deadline;

/// Instances that are built and retired together. Their owner chooses which of them a replay launches.
#[derive(Debug)]
pub(super) struct Family {
    pub(super) device: Device,
    pub(super) instances: Vec<Instance>,
    pub(super) contents: Contents,
    /// Each replay counts as writing this. The driver runs replays one after another even if they share no array,
    /// and `submit` must know of every wait, or one could be queued behind a resident kernel.
    replays: Tracker,
}

impl Family {
    /// `cuGraphInstantiate` can wait for every kernel, so this fails with `Busy` beside a resident one.
    pub(super) fn build<R>(
        device: &Device,
        add_instances: impl FnOnce(&mut Self) -> Result<R>,
    ) -> Result<(Self, R)> {
        let _current_for_all = device.0.context.enter()?;
        let built = device.0.resident.synchronize(|| {
            let (instances, contents) = Default::default();
            let replays = Tracker::new(&device.0.context);
            let mut family = Self { device: device.clone(), instances, replays, contents };
            let added = add_instances(&mut family)?;
            // A replay follows these anyway, but compute-sanitizer does not see that its branches do.
            device.0.heap.wait_for_allocations().map(|()| (family, added))
        })?;
        // A program that keeps recording graphs may make no other call that destroys its old ones.
        device.0.retired.reclaim_if_idle_or_long().map(|()| built)
    }

    /// Only [`Self::build`] may lead here, since this can wait for every kernel.
    pub(super) fn add_instance<R>(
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

    /// Lends out all that a replay with these arrays uses.
    pub(super) fn with_accesses<'a, R>(
        &'a self,
        arrays: impl Iterator<Item = Access<'a>>,
        call: impl FnOnce(&mut [Access]) -> Result<R>,
    ) -> Result<R> {
        self.contents.with_accesses(&self.device, arrays.chain([self.replay_access()]), call)
    }

    fn replay_access(&self) -> Access<'_> {
        self.replays.access(Claim { range: WHOLE, mode: Mode::Write, lattice: None })
    }

    /// Enqueues a replay, whose accesses come from [`Self::with_accesses`].
    pub(super) fn submit(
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

impl Drop for Family {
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
