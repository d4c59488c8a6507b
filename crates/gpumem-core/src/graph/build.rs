//! Turning steps into the driver's nodes.

use std::collections::BTreeMap;
use std::sync::Arc;

use gpumem_sys::*;
use smallvec::SmallVec;

use super::edges::Edges;
use super::step::{ConditionId, Launch, Reach, Reaches, Resource, Step};
use crate::code::{Arguments, Fixed, KernelNode, Shape};
use crate::context::{Current, cuda};
use crate::error::{ErrorKind, Result};
use crate::handle::{Argument, Buffer, Device, InTheWay, Module, Parts};
use crate::order::{Access, Claim};
use crate::resident::{Occupancy, Together};

/// What the nodes point to.
#[derive(Debug, Default)]
pub(super) struct Contents {
    pub(super) buffers: BTreeMap<Resource, Arc<Buffer>>,
    /// By the address of their code.
    pub(super) modules: BTreeMap<usize, Module>,
    /// The largest kernel that has each live array. Only those with different ones can wait side by side.
    pub(super) resident_grids: BTreeMap<usize, Occupancy>,
    /// The room that its cooperative and clustered kernels need, without repeats.
    pub(super) together: Vec<Together>,
    pub(super) has_conditions: bool,
    /// Whether some step does not follow the one before.
    pub(super) has_independent_steps: bool,
}

impl Contents {
    /// Notes a launch's module, and the room that it needs.
    pub(super) fn add_needs_of(&mut self, Launch { node, module, .. }: &Launch) {
        if let Some(module) = module {
            self.modules.entry(Arc::as_ptr(module.loaded()).addr()).or_insert_with(|| module.clone());
        }
        self.together.extend(node.together.as_deref().copied().filter(|grid| !self.together.contains(grid)));
    }

    /// Lends out `own` together with what the launches use unasked: their modules' globals, and the workers' room.
    pub(super) fn with_accesses<'a, R>(
        &self,
        device: &Device,
        own: impl IntoIterator<Item = Access<'a>>,
        call: impl FnOnce(&mut [Access]) -> Result<R>,
    ) -> Result<R> {
        device.check_usable()?;
        // Asked each time, because a global may have been bound since the recording.
        let globals: Vec<_> = self.modules.values().map(Module::bound_globals).collect();
        let workers = if self.together.is_empty() {
            InTheWay::default()
        } else {
            device.0.worker_room.in_the_way(&device.0.resident, || Ok(&self.together))?
        };
        let mut accesses = SmallVec::<[Access; 8]>::new();
        own.into_iter().for_each(|access| accesses.push(access));
        accesses.extend(globals.iter().flat_map(|list| list.iter()).map(|global| global.access()));
        accesses.extend(workers.accesses());
        call(&mut accesses)
    }
}

/// What the steps of a graph or a body use together, and the node of the last step.
pub(super) type Filled = (Vec<(Resource, Claim)>, Option<CUgraphNode>);

pub(super) struct Builder<'a> {
    device: &'a Parts,
    current: &'a Current<'a>,
    contents: &'a mut Contents,
    /// The conditions of the graph that is being filled, and of those around it.
    handles: BTreeMap<ConditionId, CUgraphConditionalHandle>,
}

impl<'a> Builder<'a> {
    pub(super) fn new(device: &'a Parts, current: &'a Current, contents: &'a mut Contents) -> Self {
        Self { device, current, contents, handles: BTreeMap::new() }
    }

    /// Adds the steps to a graph, each behind those that it conflicts with.
    ///
    /// # Safety
    /// The graph is alive, and no other thread is using it.
    pub(super) unsafe fn fill(&mut self, graph: CUgraph, steps: &[Step]) -> Result<Filled> {
        // SAFETY: the caller's promise.
        unsafe { self.add_handles(graph, steps) }?;
        let (mut edges, mut nodes) = (Edges::new(), Vec::new());
        for step in steps {
            let after = edges.add(&claims_of(step));
            for join in edges.take_joins() {
                let after: Vec<_> = join.into_iter().map(|earlier| nodes[earlier]).collect();
                // SAFETY: the caller vouches for the graph, and those are its nodes.
                nodes.push(unsafe { self.add_launch(graph, &after, &self.join()?) }?);
            }
            let after: Vec<_> = after.into_iter().map(|earlier| nodes[earlier]).collect();
            self.contents.has_independent_steps |= nodes.last().is_some_and(|last| !after.contains(last));
            // SAFETY: the caller vouches for the graph and so for its bodies, and those are its nodes.
            nodes.push(unsafe {
                self.add_step(graph, &after, step, |builder, graph, body| builder.fill(graph, body).map(drop))
            }?);
        }
        Ok((edges.merged(), nodes.last().copied()))
    }

    /// Like [`Self::fill`], with each step behind the one before. Gives the last one's node.
    ///
    /// # Safety
    /// The graph is alive, and no other thread is using it.
    pub(super) unsafe fn fill_in_order(
        &mut self,
        graph: CUgraph,
        steps: &[Step],
    ) -> Result<Option<CUgraphNode>> {
        // SAFETY: the caller vouches for the graph and so for its bodies, and `last` is its node.
        unsafe {
            self.add_handles(graph, steps)?;
            steps.iter().try_fold(None, |last: Option<CUgraphNode>, step| {
                self.add_step(graph, last.as_slice(), step, |builder, graph, body| {
                    builder.fill_in_order(graph, body).map(drop)
                })
                .map(Some)
            })
        }
    }

    /// Makes the steps' conditions first, because the kernel that sets one comes before the node that tests it.
    ///
    /// # Safety
    /// The graph is alive, and no other thread is using it.
    unsafe fn add_handles(&mut self, graph: CUgraph, steps: &[Step]) -> Result<()> {
        for step in steps {
            if let Step::Conditional { condition, .. } = step {
                let (mut handle, context) = (0, self.device.context.raw);
                // SAFETY: the caller vouches for the graph, and the pointer is valid.
                unsafe {
                    cuda!(self.current, cuGraphConditionalHandleCreate(&mut handle, graph, context, 0, 0))
                }?;
                self.handles.insert(*condition, handle);
            }
        }
        Ok(())
    }

    /// `fill_body` gets the new graph of a conditional step.
    ///
    /// # Safety
    /// The graph is alive, no other thread is using it, and `after` has distinct nodes of it.
    unsafe fn add_step(
        &mut self,
        graph: CUgraph,
        after: &[CUgraphNode],
        step: &Step,
        fill_body: fn(&mut Self, CUgraph, &[Step]) -> Result<()>,
    ) -> Result<CUgraphNode> {
        match step {
            // SAFETY: the caller's promise.
            Step::Launch(launch) => unsafe { self.add_launch(graph, after, launch) },
            Step::Conditional { condition, repeats, body } => {
                // SAFETY: the caller's promise.
                let (node, inner) = unsafe { self.add_conditional(graph, after, *condition, *repeats) }?;
                fill_body(self, inner, body)?;
                self.handles.remove(condition);
                Ok(node)
            }
        }
    }

    /// Adds the launches to a graph, each behind the one before. It keeps none of their arrays.
    ///
    /// # Safety
    /// The graph is alive, and no other thread is using it.
    pub(super) unsafe fn chain(
        &mut self,
        graph: CUgraph,
        launches: &mut [&mut Launch],
    ) -> Result<Vec<CUgraphNode>> {
        let mut nodes = Vec::new();
        for launch in launches {
            self.contents.add_needs_of(launch);
            // SAFETY: the caller vouches for the graph, and that is its last node.
            nodes.push(unsafe {
                self.add_node(graph, &nodes[nodes.len().saturating_sub(1)..], &mut launch.node)
            }?);
        }
        Ok(nodes)
    }

    /// # Safety
    /// The graph is alive, no other thread is using it, and `after` has distinct nodes of it.
    unsafe fn add_launch(
        &mut self,
        graph: CUgraph,
        after: &[CUgraphNode],
        launch: &Launch,
    ) -> Result<CUgraphNode> {
        self.contents.add_needs_of(launch);
        let (Launch { reaches, replies, grid, .. }, mut kernel) = (launch, launch.node.clone());
        if !replies.is_empty() {
            return Err(ErrorKind::invalid("a reply serves one launch, so it cannot be in a graph").into());
        }
        // A body may have been recorded for another device.
        self.device.context.check_same(&kernel.context)?;
        if let Some(&Reach::Live(array)) = reaches.iter().find(|reach| matches!(reach, Reach::Live(_))) {
            let largest = self.contents.resident_grids.entry(array).or_default();
            *largest = if grid.load() > largest.load() { *grid } else { *largest };
        }
        for (index, reach) in reaches.iter().enumerate() {
            match reach {
                Reach::Array(held) => {
                    _ = self.contents.buffers.insert(Resource::of(&held.buffer), held.buffer.clone())
                }
                Reach::Condition(condition) => kernel.set_parameter(index, &[self.handle(*condition)?]),
                Reach::Nothing | Reach::Live(_) => {}
            }
        }
        // SAFETY: the caller's promise.
        unsafe { self.add_node(graph, after, &mut kernel) }
    }

    /// # Safety
    /// The graph is alive, no other thread is using it, and `after` has distinct nodes of it. The kernel's module is
    /// among the contents, or is our own.
    unsafe fn add_node(
        &self,
        graph: CUgraph,
        after: &[CUgraphNode],
        kernel: &mut KernelNode,
    ) -> Result<CUgraphNode> {
        let mut node = CUgraphNode::default();
        // SAFETY: the caller's promise. We hold the module, and the driver copies the parameters.
        kernel.describe(|kernel| unsafe {
            cuda!(
                self.current,
                cuGraphAddKernelNode_v2(&mut node, graph, pointer_to(after), after.len(), kernel)
            )
        })?;
        for CUlaunchAttribute { id, value } in &kernel.attributes {
            // SAFETY: the node is of the caller's graph, and the value is of that attribute.
            unsafe { cuda!(self.current, cuGraphKernelNodeSetAttribute(node, *id, value)) }?;
        }
        Ok(node)
    }

    /// Gives the node and its empty body.
    ///
    /// # Safety
    /// The graph is alive, no other thread is using it, and `after` has distinct nodes of it.
    unsafe fn add_conditional(
        &mut self,
        graph: CUgraph,
        after: &[CUgraphNode],
        condition: ConditionId,
        repeats: bool,
    ) -> Result<(CUgraphNode, CUgraph)> {
        let conditional = CUDA_CONDITIONAL_NODE_PARAMS {
            handle: self.handle(condition)?,
            type_: if repeats { CU_GRAPH_COND_TYPE_WHILE } else { CU_GRAPH_COND_TYPE_IF },
            size: 1,
            phGraph_out: std::ptr::null_mut(),
            ctx: self.device.context.raw,
        };
        self.contents.has_conditions = true;
        let mut parameters =
            CUgraphNodeParams { type_: CU_GRAPH_NODE_TYPE_CONDITIONAL, conditional, ..Default::default() };
        let mut node = CUgraphNode::default();
        // SAFETY: the caller's promise. On success the driver points to one body, which lives with the graph.
        unsafe {
            cuda!(
                self.current,
                cuGraphAddNode(&mut node, graph, pointer_to(after), after.len(), &mut parameters)
            )?;
            Ok((node, *parameters.conditional.phGraph_out))
        }
    }

    /// A kernel that does nothing: one thread of the built-in `copy`, with no bytes.
    fn join(&self) -> Result<Launch> {
        let Parts { context, builtins, .. } = self.device;
        let (kernel, shape) = (&builtins.kernels[builtins.position_of("copy")?], Shape::grid(1).block(1));
        let zero = || Argument::value(&0_u64);
        let node = Arguments::with(&[zero(), zero(), zero(), Argument::value(&1_u32)], |arguments| {
            KernelNode::new(context, kernel, (&shape, &Fixed::default()), arguments)
        })?;
        Ok(Launch::new(node.expect("the grid is not empty"), Reaches::default()))
    }

    fn handle(&self, condition: ConditionId) -> Result<CUgraphConditionalHandle> {
        let problem = "a `Condition` belongs to another graph; pass it only inside its own `repeat`";
        Ok(*self.handles.get(&condition).ok_or(ErrorKind::invalid(problem))?)
    }
}

/// A conditional step counts as using all that its body might.
fn claims_of(step: &Step) -> Vec<(Resource, Claim)> {
    match step {
        Step::Launch(launch) => launch.claims(),
        Step::Conditional { condition, body, .. } => {
            body.iter().flat_map(claims_of).chain([Resource::Condition(*condition).written()]).collect()
        }
    }
}

/// Some drivers refuse a list that is empty and not null.
fn pointer_to(nodes: &[CUgraphNode]) -> *const CUgraphNode {
    if nodes.is_empty() { std::ptr::null() } else { nodes.as_ptr() }
}
