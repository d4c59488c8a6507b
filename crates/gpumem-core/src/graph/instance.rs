//! One graph of the driver's, with its instantiation.

use gpumem_sys::*;

use crate::code::KernelNode;
use crate::context::{Current, cuda};
use crate::error::Result;
use crate::handle::{Slot, address_post};
use crate::sync::Mutex;

/// Dropping it leaks the driver's objects. [`Self::destroy`] frees them.
#[derive(Debug)]
pub(super) struct Instance {
    /// The driver owns the conditions and the bodies through it, so it lives as long as the executable.
    pub(super) source: CUgraph,
    /// `None` only until it is instantiated. Calls on it must not overlap.
    executable: Mutex<Option<CUgraphExec>>,
    /// The node of the last step.
    pub(super) last: Option<CUgraphNode>,
}

impl Instance {
    pub(super) fn new(current: &Current) -> Result<Self> {
        let mut source = CUgraph::default();
        // SAFETY: the pointer is valid.
        unsafe { cuda!(current, cuGraphCreate(&mut source, 0)) }?;
        Ok(Self { source, executable: Mutex::default(), last: None })
    }

    /// Can wait for every kernel. The result lives as long as this does.
    pub(super) fn instantiate(&mut self, current: &Current) -> Result<CUgraphExec> {
        let mut executable = CUgraphExec::default();
        // SAFETY: we own the graph, and the pointer is valid.
        unsafe { cuda!(current, cuGraphInstantiateWithFlags(&mut executable, self.source, 0)) }?;
        Ok(*self.executable.get_mut().insert(executable))
    }

    /// Gives nodes new values for the launches from now on.
    ///
    /// # Safety
    /// Each handle is of a node of this graph that can become that launch.
    pub(super) unsafe fn set_nodes<'a>(
        &self,
        current: &Current,
        mut nodes: impl Iterator<Item = (CUgraphNode, &'a mut KernelNode)>,
    ) -> Result<()> {
        let locked = self.executable.lock();
        let executable = locked.expect("it has been instantiated");
        // SAFETY: the caller's promise, and we hold the lock.
        nodes.try_for_each(|(handle, node)| unsafe { set_node(current, executable, handle, node) })
    }

    /// With a `reply`, it first has the last node send to that slot.
    ///
    /// # Safety
    /// All that the nodes use is alive, and ordered on this stream. The last node is for the reply's kernel.
    pub(super) unsafe fn launch(
        &self,
        current: &Current,
        stream: CUstream,
        reply: Option<(&KernelNode, &Slot)>,
    ) -> Result<()> {
        let locked = self.executable.lock();
        let executable = locked.expect("it has been instantiated");
        if let Some(((post, slot), handle)) = reply.zip(self.last) {
            let mut post = post.clone();
            address_post(&mut post, slot);
            // SAFETY: that is the node for this kernel, and we hold the lock until the launch is queued.
            unsafe { set_node(current, executable, handle, &mut post) }?;
        }
        // SAFETY: the caller's promise, and we hold the lock.
        unsafe { cuda!(current, cuGraphLaunch(executable, stream)) }
    }

    /// # Safety
    /// Its last launch has ended.
    pub(super) unsafe fn destroy(mut self, current: &Current) -> Result<()> {
        // SAFETY: we own both, and the caller's promise.
        unsafe {
            (self.executable.get_mut())
                .map_or(Ok(()), |executable| cuda!(current, cuGraphExecDestroy(executable)))
                .and(cuda!(current, cuGraphDestroy(self.source)))
        }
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
