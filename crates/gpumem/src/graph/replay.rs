//! A finished graph.

use std::fmt;
use std::sync::Arc;

use gpumem_core::{Doing, ErrorKind, Result};

use super::recorder::Recorder;
use crate::device::{Device, Stream};
use crate::kernel::{Running, SharedEnd};

/// Launches, copies and fills that are recorded once, and replayed as one operation.
///
/// It keeps its arrays and modules alive without borrowing them, so you go on using them between
/// replays. Threads may share it, and dropping it neither waits for a replay nor cancels it.
///
/// ```
/// use gpumem::sim::{Profile, Simulator};
/// use gpumem::{DeviceArray, Graph, In, InOut};
///
/// let simulator = Simulator::new(Profile::default());
/// let gpu = simulator.open(0)?;
/// let stream = gpu.stream()?;
/// let module = gpu.load(gpumem::SAMPLE_PTX)?;
/// // SAFETY: `scale` has this signature and, for any shape, stays inside its arguments.
/// let scale = unsafe { module.kernel::<(In<f32>, InOut<f32>, f32)>("scale")? };
///
/// let mut x = DeviceArray::from_slice(&stream, &[1.0, 2.0])?;
/// let mut y = DeviceArray::zeros(&stream, 2)?;
/// let mut is_on = DeviceArray::ones(&stream, 1)?;
/// let double = Graph::record(&gpu, |g| {
///     g.when(&is_on, |g| {
///         g.launch(&scale, 2, (&x, &mut y, 2.0))?;
///         g.copy(&mut x, &y)
///     })
/// })?;
///
/// double.replay(&stream)?;
/// double.replay(&stream)?;
/// is_on.fill(&stream, 0)?;
/// double.replay(&stream)?;
/// assert_eq!(x.to_vec()?, [4.0, 8.0]);
/// # Ok::<(), gpumem::Error>(())
/// ```
pub struct Graph {
    graph: gpumem_core::Graph,
    live_arrays: Vec<Arc<SharedEnd>>,
    /// The name of the first kernel that takes a live array, for a `Busy` error.
    waiter: Option<String>,
}

impl Graph {
    /// Makes a graph of the steps that `steps` gives its [`Recorder`].
    ///
    /// Like loading a module, this may wait for every kernel on the card, so do it at start-up.
    ///
    /// # Errors
    /// Any error that `steps` returns, [`InvalidInput`](crate::ErrorKind::InvalidInput) if a step has another
    /// graph's [`Condition`](crate::Condition), or [`Busy`](crate::ErrorKind::Busy) beside a spawned kernel.
    #[doc(alias("cudaGraphCreate", "cudaGraphInstantiate", "cudaStreamBeginCapture", "cuGraphCreate"))]
    #[doc(alias("cuGraphInstantiate", "cuStreamBeginCapture"))]
    pub fn record(device: &Device, steps: impl FnOnce(&mut Recorder) -> Result<()>) -> Result<Self> {
        let mut recorder = Recorder::new(&device.0);
        steps(&mut recorder)?;
        Self::build(recorder)
    }

    fn build(Recorder { recording, live_arrays, waiter }: Recorder) -> Result<Self> {
        let live_arrays = live_arrays.into_values().collect();
        Ok(Self { graph: gpumem_core::Graph::new(recording).doing("building a graph")?, live_arrays, waiter })
    }

    /// Queues all the steps behind what conflicts with any of them, and returns at once.
    ///
    /// It counts as using all that its steps might, whichever of them run. Replays of one graph run one
    /// after another, even on different streams.
    ///
    /// If another thread is copying between one of its arrays and a Rust slice, and the two conflict, this
    /// waits for that copy.
    ///
    /// # Errors
    /// [`Locked`](crate::ErrorKind::Locked) if a host view, a loan or a lease of its arrays is in the way,
    /// [`Busy`](crate::ErrorKind::Busy) if a spawned kernel has one of them, or
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if it needs [`spawn`](Self::spawn).
    #[doc(alias("cudaGraphLaunch", "cuGraphLaunch"))]
    pub fn replay(&self, stream: &Stream) -> Result<()> {
        if !self.live_arrays.is_empty() {
            let problem = "it has a live array, so it may wait for the host; start it with `spawn`";
            return Err(ErrorKind::invalid(problem)).doing("replaying a graph");
        }
        // SAFETY: it has no live array, and no other live object compiles in a graph.
        unsafe { self.graph.replay(&stream.0) }.doing("replaying a graph")
    }

    /// Starts one replay as work that may wait for the host, like [`Kernel::spawn`](crate::Kernel::spawn).
    ///
    /// [Cancelling](Running::cancel) it ends its kernels' waits, and skips no step. So the kernel that
    /// steers a loop should ask `cancelled()`.
    ///
    /// # Errors
    /// [`Locked`](crate::ErrorKind::Locked) if a host view, a loan or a lease of its arrays is in the way,
    /// [`Busy`](crate::ErrorKind::Busy) if it is running already or a spawned kernel has one of its arrays,
    /// [`TooManyKernels`](crate::ErrorKind::TooManyKernels),
    /// [`LaunchBlocking`](crate::ErrorKind::LaunchBlocking) or [`NoSpareStream`](crate::ErrorKind::NoSpareStream).
    pub fn spawn(&self) -> Result<Running> {
        let name = self.waiter.as_deref().unwrap_or("a graph");
        // SAFETY: those are the buffers of all its live arrays.
        SharedEnd::start(&self.live_arrays, |shared| unsafe { self.graph.spawn(name, shared) })
            .doing("spawning a graph")
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph").field("live_arrays", &self.live_arrays.len()).finish_non_exhaustive()
    }
}
