//! Checking steps and putting them aside.

use std::sync::{Arc, OnceLock};

use super::step::{ConditionId, Launch, Reach, Reaches, Resource, Step};
use crate::code::{Arguments, Fixed, KernelNode, Loaded, Shape};
use crate::error::{ErrorKind, Result};
use crate::handle::{
    Argument, Buffer, Destination, Device, Function, Held, Parts, PendingWrite, Reduction, Sink, check_queue,
    scratch_for,
};
use crate::memory::{Layout, Strided};
use crate::order::{Mode, WHOLE};
use crate::resident::Occupancy;

/// The steps of a graph, or of one body in it. A call that fails adds none.
#[derive(Debug)]
pub struct Recording {
    pub(super) device: Device,
    pub(super) steps: Vec<Step>,
    /// The launches of users' kernels that [`Self::clear`] has removed, the first at the back. Changing one costs
    /// less than making one.
    #[allow(clippy::vec_box, reason = "the boxes become steps")]
    spare: Vec<Box<Launch>>,
    /// For its reductions of long arrays, which therefore follow each other.
    scratch: OnceLock<Arc<Buffer>>,
}

impl Recording {
    /// No steps yet.
    pub fn new(device: &Device) -> Self {
        Self { device: device.clone(), steps: Vec::new(), spare: Vec::new(), scratch: OnceLock::new() }
    }

    /// Its device.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Adds a launch. `reaches` has an entry for each argument.
    ///
    /// # Safety
    /// With these arguments and this shape, at any later time, the kernel stays inside them and writes none that is
    /// for reading. `reaches` tells all that the arguments point to.
    pub unsafe fn launch(
        &mut self,
        function: &Function,
        shape: &Shape,
        arguments: Arguments,
        reaches: Vec<Reach>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.launch_reaching(function, shape, arguments, &mut reaches.into()) }
    }

    /// Like [`Self::launch`], for a kernel that may also have strided views and replies. It takes what it keeps out of
    /// `reaches`, and leaves them memory for the next launch.
    ///
    /// # Safety
    /// With these arguments and this shape, at any later time, the kernel stays inside them and writes none that is
    /// for reading. `reaches` tells all that the arguments point to.
    pub unsafe fn launch_reaching(
        &mut self,
        function: &Function,
        shape: &Shape,
        arguments: Arguments,
        reaches: &mut Reaches,
    ) -> Result<()> {
        self.check_arrays(&reaches.each)?;
        reaches.replies.iter().try_for_each(|reply| self.check_reply(reply))?;
        let mut launch = match self.spare.pop() {
            Some(mut spare) => match function.set_node(&mut spare.node, shape, arguments)? {
                true => spare,
                false => return Ok(()),
            },
            None => match function.node(&self.device.0.context, shape, arguments)? {
                Some(node) => Box::new(Launch::new(node, Reaches::default())),
                None => return Ok(()),
            },
        };
        let may_wait = reaches.each.iter().any(|reach| matches!(reach, Reach::Live(_)));
        launch.grid = if may_wait { function.grid_of(shape)? } else { Occupancy::default() };
        if !launch.module.as_ref().is_some_and(|module| module.is(&function.module)) {
            launch.module = Some(function.module.clone());
        }
        if !reaches.layouts.is_empty() {
            launch.lattices = reaches.lattices();
        }
        launch.replies.append(&mut reaches.replies);
        std::mem::swap(&mut launch.reaches, &mut reaches.each);
        self.steps.push(Step::Launch(launch));
        Ok(())
    }

    /// Removes the steps, and lets go of their arrays and replies.
    pub(super) fn clear(&mut self) {
        self.spare.clear();
        for step in self.steps.drain(..).rev() {
            if let Step::Launch(mut launch) = step
                && launch.module.is_some()
            {
                launch.reaches.clear();
                launch.lattices.clear();
                launch.replies.clear();
                self.spare.push(launch);
            }
        }
    }

    /// Adds repeating `element` over some bytes.
    pub fn fill(&mut self, to: Held, element: &[u8]) -> Result<()> {
        let to = Held { mode: Mode::Write, ..to };
        self.transfer(&[&to], |device, sink| device.fill_by_kernel(sink, to.region(), element))
    }

    /// Adds a copy.
    pub fn copy(&mut self, from: Held, to: Held) -> Result<()> {
        let to = Held { mode: Mode::Write, ..to };
        self.transfer(&[&from, &to], |device, sink| device.copy_by_kernel(sink, from.region(), to.region()))
    }

    /// Adds setting each element of a strided view, which is a layout and its span.
    pub fn fill_strided(&mut self, (to, layout): (Held, Layout), element: &[u8]) -> Result<()> {
        let to = Held { mode: Mode::Write, ..to };
        self.transfer_strided(&[&to], &[layout], |device, sink| {
            device.fill_strided_by_kernel(sink, Strided::new(to.region(), &layout), element)
        })
    }

    /// Adds a copy between strided views, each of which is a layout and its span.
    pub fn copy_strided(&mut self, from: (Held, Layout), to: (Held, Layout)) -> Result<()> {
        let to = (Held { mode: Mode::Write, ..to.0 }, to.1);
        self.transfer_strided(&[&from.0, &to.0], &[from.1, to.1], |device, sink| {
            let [from, to] = [&from, &to].map(|(held, layout)| Strided::new(held.region(), layout));
            device.copy_strided_by_kernel(sink, from, to)
        })
    }

    /// Adds reducing some bytes to the one element of others.
    pub fn reduce(&mut self, reduction: Reduction, from: Held, to: Held) -> Result<()> {
        let to = Held { mode: Mode::Write, ..to };
        self.reduce_to(reduction, &from, Destination::Memory(to.region()), Some(&to))
    }

    /// Adds reducing some bytes to a reply. Only a [`Batch`](super::Batch) runs that.
    pub fn reduce_to_slot(&mut self, reduction: Reduction, from: Held, to: PendingWrite) -> Result<()> {
        self.check_reply(&to)?;
        self.reduce_to(reduction, &from, Destination::Reply(to.slot()), None)?;
        let Some(Step::Launch(launch)) = self.steps.last_mut() else {
            unreachable!("a reduction is one launch")
        };
        launch.replies.push(to);
        Ok(())
    }

    fn reduce_to(
        &mut self,
        reduction: Reduction,
        from: &Held,
        to: Destination,
        written: Option<&Held>,
    ) -> Result<()> {
        let zeroed_on = (&self.device, &self.device.0.loader.timeline);
        let scratch = scratch_for(from.region(), &self.scratch, zeroed_on)?.cloned();
        let held =
            scratch.clone().map(|buffer| Held { range: 0..buffer.region().len(), buffer, mode: Mode::Write });
        self.transfer(&Vec::from_iter([from].into_iter().chain(written).chain(&held)), |device, sink| {
            device.reduce_by_kernel(sink, reduction, (from.region(), to), scratch.as_ref())
        })
    }

    /// Adds starting a work queue's next level.
    pub fn advance(&mut self, queue: Held) -> Result<()> {
        let queue = Held { mode: Mode::Write, ..queue };
        self.transfer(&[&queue], |device, sink| device.advance(sink, queue.region()))
    }

    /// Adds the kernels of ours that `choose` gives its sink. Fills and copies are kernels too, because the driver's
    /// memset nodes refuse memory from a pool.
    pub(super) fn transfer(
        &mut self,
        arrays: &[&Held],
        choose: impl FnOnce(&Parts, Sink) -> Result<()>,
    ) -> Result<()> {
        self.transfer_strided(arrays, &[], choose)
    }

    /// Like [`Self::transfer`], where the first arrays have layouts.
    fn transfer_strided(
        &mut self,
        arrays: &[&Held],
        layouts: &[Layout],
        choose: impl FnOnce(&Parts, Sink) -> Result<()>,
    ) -> Result<()> {
        let reaches = || Reaches {
            each: arrays.iter().map(|&held| Reach::Array(held.clone())).collect(),
            layouts: layouts.iter().copied().enumerate().collect(),
            replies: Vec::new(),
        };
        let (device, mut steps) = (&self.device.0, Vec::new());
        self.check_arrays(&reaches().each)?;
        choose(device, &mut |kernel, shape, arguments| {
            let node = KernelNode::new(&device.context, kernel, (shape, &Fixed::default()), arguments)?;
            steps.extend(node.map(|node| own_step(node, reaches())));
            Ok(())
        })?;
        self.steps.append(&mut steps);
        Ok(())
    }

    /// A condition for one of the calls below. Fails if the driver has no conditional nodes.
    pub fn new_condition(&self) -> Result<ConditionId> {
        self.steering_kernels().map(|_| ConditionId::new())
    }

    /// Adds a body that runs once if the `u32` in `flag` is not zero.
    pub fn when(&mut self, condition: ConditionId, flag: &Held, body: Self) -> Result<()> {
        let test = self.set_from(condition, flag)?;
        if !body.steps.is_empty() {
            self.steps.extend([test, Step::Conditional { condition, repeats: false, body: body.steps }]);
        }
        Ok(())
    }

    /// Adds a body that runs for as long as the `u32` in `flag` is not zero.
    pub fn repeat_while(&mut self, condition: ConditionId, flag: &Held, mut body: Self) -> Result<()> {
        let test = self.set_from(condition, flag)?;
        if !body.steps.iter().any(|step| step.writes(Resource::of(&flag.buffer), &flag.range)) {
            return invalid("the body never writes its flag, so the loop could not end");
        }
        body.steps.push(self.set_from(condition, flag)?);
        self.steps.extend([test, Step::Conditional { condition, repeats: true, body: body.steps }]);
        Ok(())
    }

    /// Adds a body that runs until one of its kernels has made the condition false.
    pub fn repeat(&mut self, condition: ConditionId, body: Self) -> Result<()> {
        if !body.steps.iter().any(|step| step.writes(Resource::Condition(condition), &WHOLE)) {
            return invalid("no launch in the body takes its `Condition`, so the loop could not end");
        }
        // A default value is assigned once for each replay, which a loop inside another would outlast.
        let start = self.steer("set_true", &[Argument::value(&0_u64)], vec![Reach::Condition(condition)])?;
        self.steps.extend([start, Step::Conditional { condition, repeats: true, body: body.steps }]);
        Ok(())
    }

    /// Adds a body that runs once for each level of a work queue, until no level starts.
    pub fn repeat_until_empty(&mut self, condition: ConditionId, queue: Held, mut body: Self) -> Result<()> {
        let queue = Held { mode: Mode::Write, ..queue };
        check_queue(queue.region())?;
        if !body.steps.iter().any(|step| step.writes(Resource::of(&queue.buffer), &queue.range)) {
            return invalid("no launch in the body takes the queue, so its items would be lost");
        }
        let arguments = [Argument::value(&0_u64), Argument::pointer(queue.region(), Mode::Write)];
        let advance = || {
            self.steer("advance", &arguments, vec![Reach::Condition(condition), Reach::Array(queue.clone())])
        };
        let (first, next) = (advance()?, advance()?);
        body.steps.push(next);
        self.steps.extend([first, Step::Conditional { condition, repeats: true, body: body.steps }]);
        Ok(())
    }

    fn set_from(&self, condition: ConditionId, flag: &Held) -> Result<Step> {
        let region = flag.region();
        if region.len() != size_of::<u32>() || !region.is_aligned_to(align_of::<u32>()) {
            return invalid("a flag is exactly one `u32`; slice it out of its array");
        }
        let reaches =
            vec![Reach::Condition(condition), Reach::Array(Held { mode: Mode::Read, ..flag.clone() })];
        self.steer("set_from", &[Argument::value(&0_u64), Argument::pointer(region, Mode::Read)], reaches)
    }

    /// One thread of a kernel in `conditions.cu`.
    fn steer<const N: usize>(
        &self,
        name: &str,
        arguments: &[Argument; N],
        reaches: Vec<Reach>,
    ) -> Result<Step> {
        let (module, shape) = (self.steering_kernels()?, (&Shape::grid(1).block(1), &Fixed::default()));
        let kernel = &module.kernels[module.position_of(name)?];
        self.check_arrays(&reaches)?;
        let node = Arguments::with(arguments, |arguments| {
            KernelNode::new(&self.device.0.context, kernel, shape, arguments)
        })?;
        Ok(own_step(node.expect("the grid is not empty"), reaches.into()))
    }

    fn steering_kernels(&self) -> Result<&Loaded> {
        self.device.0.conditions.as_deref().map_err(Clone::clone)
    }

    fn check_reply(&self, reply: &PendingWrite) -> Result<()> {
        self.device.0.context.check_same(&reply.slot().region().tracker().context)
    }

    fn check_arrays(&self, reaches: &[Reach]) -> Result<()> {
        reaches.iter().try_for_each(|reach| match reach {
            Reach::Array(Held { buffer, mode: Mode::Write, .. }) if buffer.allocation.is_constant => invalid(
                "a graph or a batch writes only by kernels, which cannot write a constant; set it between runs",
            ),
            Reach::Array(held) => self.device.0.context.check_same(&held.buffer.device.0.context),
            _ => Ok(()),
        })
    }
}

fn own_step(node: KernelNode, reaches: Reaches) -> Step {
    Step::Launch(Box::new(Launch::new(node, reaches)))
}

fn invalid<T>(problem: &'static str) -> Result<T> {
    Err(ErrorKind::invalid(problem).into())
}
