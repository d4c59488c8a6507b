//! Graphs of kernel and conditional nodes.
//!
//! NVIDIA does not say that instantiating and destroying never wait for running kernels, so here they do.

use std::sync::Arc;

use gpumem_sys::*;

use super::call::{Call, Outcome, checked};
use super::pointers::{Pointer, Received, opaque};
use crate::model::{Conditions, Executable, Graph, Handle, Node, Plan, Replay, Task, Work};
use crate::ptx::Launch;

impl Call<'_> {
    pub(super) fn cuGraphCreate(&mut self, graph: Pointer<CUgraph>, _flags: u32) -> Outcome {
        graph.set(CUgraph(opaque(self.new_graph()?)))
    }

    fn new_graph(&mut self) -> Outcome<Handle> {
        let (device, handle) = (self.current()?, self.machine.new_handle());
        let graph = Graph { device, as_body: None, nodes: Vec::new(), conditions: Conditions::default() };
        self.machine.graphs.insert(handle, graph);
        Ok(handle)
    }

    fn own_graph(&mut self, graph: Handle) -> Outcome<&mut Graph> {
        self.own("a graph", self.machine.graphs.get(&graph).map(|graph| graph.device))?;
        Ok(checked(self.machine.graphs.get_mut(&graph)))
    }

    /// Gives its device. A body belongs to its node.
    fn own_whole_graph(&mut self, graph: Handle) -> Outcome<usize> {
        match self.own_graph(graph)? {
            Graph { as_body: None, device, .. } => Ok(*device),
            _ => self.misuse("was given the body of a node"),
        }
    }

    pub(super) fn cuGraphDestroy(&mut self, graph: Handle) -> Outcome {
        self.own_whole_graph(graph)?;
        let mut doomed = vec![graph];
        while let Some(graph) = doomed.pop().and_then(|graph| self.machine.graphs.remove(&graph)) {
            doomed.extend(graph.nodes.iter().filter_map(|(_, node)| match node.task {
                Task::Conditional { body, .. } => Some(body),
                Task::Kernel(_) => None,
            }));
        }
        Ok(())
    }

    pub(super) fn cuGraphAddKernelNode_v2(
        &mut self,
        node: Pointer<CUgraphNode>,
        graph: Handle,
        after: Pointer<CUgraphNode>,
        count: usize,
        parameters: Pointer<CUDA_KERNEL_NODE_PARAMS_v2>,
    ) -> Outcome {
        let after = self.dependencies(graph, after, count)?;
        let task = Task::Kernel(self.launch_for(parameters)?);
        node.set(self.add_node(graph, Node { after, task })?)
    }

    fn launch_for(&mut self, parameters: Pointer<CUDA_KERNEL_NODE_PARAMS_v2>) -> Outcome<Launch> {
        // SAFETY: the caller passes valid parameters.
        let (kernel, values) = unsafe { (*parameters.raw(), (*parameters.raw()).kernelParams.receive()) };
        if !kernel.extra.is_null() {
            return Err(CUDA_ERROR_NOT_SUPPORTED);
        }
        let shape = (kernel.gridDim, kernel.blockDim, kernel.sharedMemBytes as usize);
        self.prepare_launch(kernel.func.0 as Handle, shape, values)
    }

    pub(super) fn cuGraphConditionalHandleCreate(
        &mut self,
        condition: Pointer<u64>,
        graph: Handle,
        context: Handle,
        default: u32,
        flags: u32,
    ) -> Outcome {
        self.check_is_current(context)?;
        let (handle, value) = (self.machine.new_handle(), flags & CU_GRAPH_COND_ASSIGN_DEFAULT != 0);
        self.own_graph(graph)?.conditions.insert(handle, value.then_some(default != 0));
        condition.set(handle)
    }

    fn check_is_current(&mut self, context: Handle) -> Outcome {
        if self.current()? == self.context(context)? {
            Ok(())
        } else {
            self.misuse("was given another context")
        }
    }

    pub(super) fn cuGraphAddNode(
        &mut self,
        node: Pointer<CUgraphNode>,
        graph: Handle,
        after: Pointer<CUgraphNode>,
        count: usize,
        parameters: Pointer<CUgraphNodeParams>,
    ) -> Outcome {
        let after = self.dependencies(graph, after, count)?;
        // SAFETY: the caller passes valid parameters, and lends them for the call.
        let CUgraphNodeParams { type_, conditional, .. } = unsafe { &mut *parameters.raw() };
        if *type_ != CU_GRAPH_NODE_TYPE_CONDITIONAL
            || conditional.size != 1
            || conditional.type_ > CU_GRAPH_COND_TYPE_WHILE
        {
            return Err(CUDA_ERROR_NOT_SUPPORTED);
        }
        self.check_is_current(conditional.ctx.0 as Handle)?;
        let (condition, repeats) = (conditional.handle, conditional.type_ == CU_GRAPH_COND_TYPE_WHILE);
        if !self.own_graph(graph)?.conditions.contains_key(&condition) {
            return self.misuse("was given a condition that was not made for that graph");
        }
        let body = self.new_graph()?;
        conditional.phGraph_out =
            &raw mut **self.own_graph(body)?.as_body.insert(Box::new(CUgraph(opaque(body))));
        node.set(self.add_node(graph, Node { after, task: Task::Conditional { condition, repeats, body } })?)
    }

    /// The places of these nodes in their graph.
    fn dependencies(
        &mut self,
        graph: Handle,
        nodes: Pointer<CUgraphNode>,
        count: usize,
    ) -> Outcome<Vec<usize>> {
        let known = &self.own_graph(graph)?.nodes;
        let places = (0..count).filter_map(|at| {
            // SAFETY: the caller passes `count` nodes.
            let node = unsafe { nodes.raw().add(at).read() }.0 as Handle;
            known.binary_search_by_key(&node, |(handle, _)| *handle).ok()
        });
        let mut places: Vec<_> = places.collect();
        places.sort_unstable();
        places.dedup();
        if places.len() == count {
            Ok(places)
        } else {
            self.misuse("was given a dependency twice, or one of another graph")
        }
    }

    fn add_node(&mut self, graph: Handle, node: Node<Handle>) -> Outcome<CUgraphNode> {
        let handle = self.machine.new_handle();
        self.own_graph(graph)?.nodes.push((handle, node));
        Ok(CUgraphNode(opaque(handle)))
    }

    pub(super) fn cuGraphInstantiateWithFlags(
        &mut self,
        executable: Pointer<CUgraphExec>,
        graph: Handle,
        flags: u64,
    ) -> Outcome {
        let device = self.own_whole_graph(graph)?;
        if flags != 0 {
            return Err(CUDA_ERROR_NOT_SUPPORTED);
        }
        let mut conditions = Conditions::default();
        let Some(plan) = self.plan(graph, &mut conditions) else {
            return self.misuse("was given a graph with a condition that not exactly one node tests");
        };
        self.stop_device(device)?;
        let handle = self.machine.new_handle();
        self.machine
            .executables
            .insert(handle, Executable { device, source: graph, plan, conditions, latest: None });
        executable.set(CUgraphExec(opaque(handle)))
    }

    fn plan(&self, graph: Handle, conditions: &mut Conditions) -> Option<Arc<Plan>> {
        let graph = &self.machine.graphs[&graph];
        let mut untested = graph.conditions.clone();
        conditions.extend(&untested);
        let nodes = graph.nodes.iter().map(|(_, Node { after, task })| {
            let task = match *task {
                Task::Kernel(ref launch) => Task::Kernel(launch.clone()),
                Task::Conditional { condition, repeats, body } => {
                    untested.remove(&condition)?;
                    Task::Conditional { condition, repeats, body: self.plan(body, conditions)? }
                }
            };
            Some(Node { after: after.clone(), task })
        });
        let nodes = nodes.collect::<Option<_>>()?;
        untested.is_empty().then(|| Plan::new(nodes))
    }

    /// Also checks that its kernels are still loaded.
    fn own_executable(&mut self, executable: Handle) -> Outcome<&mut Executable> {
        self.own(
            "an instantiated graph",
            self.machine.executables.get(&executable).map(|graph| graph.device),
        )?;
        let modules = &self.machine.modules;
        // Modules of one text share their program, but not the list of their variables.
        let is_loaded = |launch: &Launch| {
            modules.values().any(|module| Arc::ptr_eq(&module.addresses, &launch.addresses))
        };
        if !self.machine.executables[&executable].plan.all_launches(&is_loaded) {
            return self.misuse("was given a graph whose module has been unloaded");
        }
        Ok(checked(self.machine.executables.get_mut(&executable)))
    }

    /// The node keeps its attributes. A node in the body of another is not supported.
    pub(super) fn cuGraphExecKernelNodeSetParams_v2(
        &mut self,
        executable: Handle,
        node: Handle,
        parameters: Pointer<CUDA_KERNEL_NODE_PARAMS_v2>,
    ) -> Outcome {
        self.own(
            "an instantiated graph",
            self.machine.executables.get(&executable).map(|graph| graph.device),
        )?;
        let Executable { source, plan, .. } = &self.machine.executables[&executable];
        let place = self
            .machine
            .graphs
            .get(source)
            .and_then(|graph| graph.nodes.binary_search_by_key(&node, |node| node.0).ok());
        let Some((place, &Launch { cluster, is_cooperative, .. })) =
            place.and_then(|place| Some((place, plan.launch(place)?)))
        else {
            return self.misuse("was given a node that is no kernel's in the graph that was instantiated");
        };
        let mut launch = Launch { cluster, is_cooperative, ..self.launch_for(parameters)? };
        self.set_attributes(&mut launch, &[])?;
        // Queued launches share the plan, and so keep the one that they had.
        Arc::make_mut(&mut checked(self.machine.executables.get_mut(&executable)).plan)
            .set_launch(place, launch);
        Ok(())
    }

    pub(super) fn cuGraphUpload(&mut self, executable: Handle, stream: Handle) -> Outcome {
        self.own_executable(executable)?;
        self.enqueue(stream, "the upload of a graph", Work::Nothing).map(drop)
    }

    pub(super) fn cuGraphLaunch(&mut self, executable: Handle, stream: Handle) -> Outcome {
        self.own_stream(stream)?;
        let graph = self.own_executable(executable)?;
        let (replay, latest) = (Replay::of(graph), graph.latest.clone());
        if let Some((tick, clock)) = latest {
            checked(self.machine.streams.get_mut(&stream)).clock.join(&clock);
            self.enqueue(stream, "a wait for a graph's earlier launch", Work::Wait(tick))?;
        }
        let tick = self.enqueue(stream, "a graph", Work::Graph(Box::new(replay)))?;
        let clock = checked(self.machine.streams.get_mut(&stream)).clock.clone();
        self.own_executable(executable)?.latest = Some((tick, clock));
        Ok(())
    }

    pub(super) fn cuGraphExecDestroy(&mut self, executable: Handle) -> Outcome {
        let device = self.own_executable(executable)?.device;
        self.machine.executables.remove(&executable);
        self.stop_device(device)
    }
}
