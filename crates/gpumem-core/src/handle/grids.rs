//! A function's grids: the rules that its handle sets for them, and how they fit on the card.

use std::sync::Arc;

use gpumem_sys::CUfunction;

use super::module::Function;
use super::stream::Stream;
use super::worker_room::InTheWay;
use crate::code::{Arguments, Dims, GridRules, KernelAttributes, KernelNode, KernelOccupancy, Shape};
use crate::context::Context;
use crate::error::Result;
use crate::resident::Occupancy;

impl Function {
    /// The driver's handle.
    pub fn raw(&self) -> CUfunction {
        self.kernel().raw
    }

    /// Admits only this grid from now on.
    pub fn fix_grid(&mut self, blocks: Dims) -> Result<()> {
        self.rules = Some(self.rules.unwrap_or_default().with_grid(self.kernel(), blocks)?);
        Ok(())
    }

    /// Launches in clusters of this shape from now on.
    pub fn fix_cluster(&mut self, blocks: Dims) -> Result<()> {
        let rules = self.rules.unwrap_or_default().with_cluster(self.kernel(), blocks);
        rules.map(|rules| self.start_together(rules))
    }

    /// Launches cooperatively from now on.
    pub fn cooperate(&mut self) -> Result<()> {
        let rules = self.rules.unwrap_or_default().with_cooperation(self.kernel());
        rules.map(|rules| self.start_together(rules))
    }

    /// Takes rules under which blocks can only start together.
    fn start_together(&mut self, rules: GridRules) {
        self.rules = Some(rules);
        self.device().0.resident.expect_together();
        self.device().0.timelines.announce_crowd();
    }

    /// What the compiler has made of the kernel.
    pub fn attributes(&self) -> Result<KernelAttributes> {
        self.kernel().attributes()
    }

    /// How many such blocks the empty card holds.
    pub fn occupancy(&self, block: Dims, shared_bytes: usize) -> Result<KernelOccupancy> {
        self.kernel().room(&self.rules.unwrap_or_default(), (block, shared_bytes), self.multiprocessors())
    }

    /// The threads in a block that fills multiprocessors best.
    pub fn suggested_block(&self, shared_bytes: usize) -> Result<usize> {
        self.kernel().suggested_block(shared_bytes)
    }

    /// [`Self::launch`], for a handle with rules.
    ///
    /// # Safety
    /// With these arguments and this shape, it stays inside them and writes none that is for reading.
    #[inline(never)]
    pub(super) unsafe fn launch_under(
        &self,
        rules: &GridRules,
        stream: &Stream,
        shape: &Shape,
        arguments: Arguments,
    ) -> Result<()> {
        let workers = self.workers_in_the_way(rules, shape)?;
        // SAFETY: we hold the module, and the caller vouches for the rest.
        self.with_implied_accesses(arguments, &Vec::from_iter(workers.accesses()), |arguments| unsafe {
            self.kernel().launch_under(rules, &stream.open.timeline, (shape, &self.fixed), arguments)
        })
    }

    pub(super) fn workers_in_the_way(&self, rules: &GridRules, shape: &Shape) -> Result<InTheWay> {
        if !rules.starts_together() {
            return Ok(InTheWay::default());
        }
        let device = &self.device().0;
        device.worker_room.in_the_way(&device.resident, || {
            Ok([self.kernel().together(
                rules,
                (&self.resolve(shape)?, &self.fixed),
                self.multiprocessors(),
            )?])
        })
    }

    /// What a launch in this shape needs of the card.
    pub(crate) fn grid_of(&self, shape: &Shape) -> Result<Occupancy> {
        self.kernel().occupancy(&self.resolve(shape)?, &self.fixed)
    }

    /// Checks a launch on that context, apart from its arrays, and puts it aside. `None` if there is nothing to launch.
    pub(crate) fn node(
        &self,
        context: &Arc<Context>,
        shape: &Shape,
        arguments: Arguments,
    ) -> Result<Option<KernelNode>> {
        let (kernel, shape) = (self.kernel(), (&self.resolve(shape)?, &self.fixed));
        let Some(rules) = &self.rules else { return KernelNode::new(context, kernel, shape, arguments) };
        let node = KernelNode::new(context, kernel, shape, arguments)?;
        node.map(|node| node.under((kernel, rules), shape, self.multiprocessors())).transpose()
    }

    /// Like [`Self::node`], in the place of another node and on its context. It says whether there is anything to launch.
    #[inline(always)]
    pub(crate) fn set_node(
        &self,
        node: &mut KernelNode,
        shape: &Shape,
        arguments: Arguments,
    ) -> Result<bool> {
        if self.rules.is_none() {
            return node.set(self.kernel(), (shape, &self.fixed), &arguments);
        }
        Ok(self.node(&node.context, shape, arguments)?.map(|new| *node = new).is_some())
    }

    fn resolve(&self, shape: &Shape) -> Result<Shape> {
        self.rules.map_or(Ok(*shape), |rules| rules.resolve(self.kernel(), (shape, &self.fixed)))
    }

    fn multiprocessors(&self) -> usize {
        self.device().0.resident.capacity().multiprocessors
    }
}
