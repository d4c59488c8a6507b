//! The same launches again and again, with new values.

use std::fmt;

use gpumem_core::{
    Arguments, Doing, ErrorKind, Function, Mode, PendingWrite, Reaches, Recording, Result, Shape,
    check_lengths,
};

use crate::array::nd::NdSlice;
use crate::array::{Element, Slice};
use crate::collect::WorkQueue;
use crate::device::{Device, Stream};
use crate::kernel::sealed::Reach;
use crate::kernel::{Args, Kernel, RawArgs, RawKernel, Signature};
#[cfg(feature = "reduce")]
use crate::live::reply::{Reply, reply};
#[cfg(feature = "reduce")]
use crate::reduce::{Number, Reduction, describe};

/// Runs a loop's launches at the speed of a graph, though their scalars, shapes and arrays change each time.
///
/// It keeps a graph for each of the last 16 sequences of kernels that it has run, and updates and replays the one that
/// fits. The result is that of the same launches on the stream. Between runs it keeps their modules alive, but no array.
///
/// A launch of no elements is no kernel, so it makes the sequence another one. So does a new shape for a cooperative or
/// clustered kernel.
///
/// ```
/// use gpumem::reduce::Sum;
/// # use gpumem::*;
/// # sim::use_if_no_card();
/// # let gpu = Device::open(0)?;
/// # let (stream, module) = (gpu.stream()?, gpu.load(gpumem::SAMPLE_PTX)?);
/// // SAFETY: `scale` has this signature and, for any shape, stays inside its arguments.
/// let scale = unsafe { module.kernel::<(In<f32>, InOut<f32>, f32)>("scale")? };
/// let x = DeviceArray::from_slice(&stream, &[1.0, 2.0, 3.0])?;
/// let mut y = DeviceArray::zeros(&stream, 3)?;
///
/// let (mut batch, mut factor) = (Batch::new(&gpu), 1.0);
/// for len in 1..=3 {
///     let total = batch.run(&stream, |steps| {
///         steps.launch(&scale, len, (x.slice(..len), y.slice_mut(..len), factor))?;
///         steps.reduce(&y, Sum)
///     })?;
///     factor = total.wait()?;
/// }
/// assert_eq!(factor, 18.0);
/// # Ok::<(), Error>(())
/// ```
#[doc(alias(
    "cudaGraphExecKernelNodeSetParams",
    "cudaGraphExecUpdate",
    "cuGraphExecKernelNodeSetParams",
    "cuGraphExecUpdate"
))]
pub struct Batch(gpumem_core::Batch);

/// Takes the launches of one run of a [`Batch`]. They run in order, once its closure has returned.
///
/// A call that fails adds nothing, so the run may go on another way.
pub struct Steps<'a> {
    recording: Recording,
    stream: &'a Stream,
    /// Those of the launch that is being added, and whether one of its arguments is not for a batch.
    reaches: Reaches,
    is_refused: bool,
}

impl Batch {
    /// Makes one that has no graphs yet. This makes no driver call.
    pub fn new(device: &Device) -> Self {
        Self(gpumem_core::Batch::new(&device.0))
    }

    /// Calls `steps`, and queues what that has added behind all that conflicts with any of it. It gives what `steps`
    /// returns, which may be a [`Reply`](crate::Reply).
    ///
    /// Nothing runs until `steps` has returned, so a `wait` there for its own replies fails, and awaiting one never ends. Whatever else it does
    /// to the arrays comes before all its launches. If it fails, nothing runs.
    ///
    /// A sequence of kernels that it has no graph for takes one to be built, which like [`Graph::record`](crate::Graph::record)
    /// may wait for every kernel on the card. Beside a spawned kernel, such a sequence is launched one by one instead.
    ///
    /// # Errors
    /// Any error that `steps` returns, [`Locked`](ErrorKind::Locked) if a host view, a loan or a lease of an argument
    /// is in the way, or [`Busy`](ErrorKind::Busy) if a spawned kernel has one. After a [`Driver`](ErrorKind::Driver)
    /// error, or a `Busy` from a stream that has filled up, the first steps may have been queued, and a second run would repeat them.
    pub fn run<R>(&mut self, stream: &Stream, steps: impl FnOnce(&mut Steps) -> Result<R>) -> Result<R> {
        let mut added =
            Steps { recording: self.0.begin(), stream, reaches: Reaches::default(), is_refused: false };
        let value = steps(&mut added)?;
        self.0.run(&stream.0, added.recording).doing("running a batch").map(|()| value)
    }
}

impl Steps<'_> {
    /// Adds a launch, as [`Kernel::launch`] would queue it. A [`ReplyTo`](crate::ReplyTo) may be among the arguments.
    ///
    /// # Errors
    /// [`InvalidShape`](ErrorKind::InvalidShape) if the card or the handle does not admit the shape,
    /// [`WrongDevice`](ErrorKind::WrongDevice) for an argument of another device, or
    /// [`InvalidInput`](ErrorKind::InvalidInput) if the kernel would write a [constant](crate::Module::constant).
    #[inline]
    pub fn launch<S: Signature>(
        &mut self,
        kernel: &Kernel<S>,
        shape: impl Into<Shape>,
        arguments: impl Args<S>,
    ) -> Result<()> {
        const { assert!(!S::IS_LIVE, "a kernel with a live parameter is started with `spawn`") };
        const { assert!(!S::NEEDS_GRAPH, "a kernel with a `Condition` runs only in a graph") };
        const { assert!(!S::NEEDS_WORKER, "a kernel with `Calls` is started with `Worker::start`") };
        let shape = shape.into();
        arguments.each_reach(|reach| self.add_reach(reach));
        // SAFETY: the promise that made the handle covers every launch that it admits.
        arguments.with_typed(|values| unsafe { self.add_launch(&kernel.function, &shape, values) })
    }

    /// Adds a launch of a kernel that takes bare pointers.
    ///
    /// # Errors
    /// [`SignatureMismatch`](ErrorKind::SignatureMismatch) if the number of arguments or the size of one is wrong, and
    /// those of [`launch`](Self::launch).
    ///
    /// # Safety
    /// With these arguments and this shape, the kernel stays inside the arrays, writes only those passed by `&mut`,
    /// and keeps no pointer to them. Any other memory that it touches is yours to order and to keep alive.
    pub unsafe fn launch_raw(
        &mut self,
        kernel: &RawKernel,
        shape: impl Into<Shape>,
        arguments: impl RawArgs,
    ) -> Result<()> {
        let shape = shape.into();
        arguments.raw_reaches().into_iter().for_each(|reach| self.add_reach(reach));
        // SAFETY: the caller's promise.
        arguments.with_raw(|values| unsafe { self.add_launch(&kernel.0, &shape, values) })
    }

    /// # Safety
    /// The kernel stays inside what `self.reaches` names, and writes nothing that is for reading.
    #[inline]
    unsafe fn add_launch(&mut self, function: &Function, shape: &Shape, arguments: Arguments) -> Result<()> {
        let added = if self.is_refused {
            Err(ErrorKind::invalid("a batch takes only what `Kernel::launch` takes").into())
        } else {
            // SAFETY: the caller's promise.
            unsafe { self.recording.launch_reaching(function, shape, arguments, &mut self.reaches) }
        };
        // A launch that was refused or is empty has left them here.
        self.forget_reaches();
        added.doing_with(|| format!("adding `{}` to a batch", function.name()))
    }

    #[inline(always)]
    fn add_reach(&mut self, reach: Reach) {
        let Reaches { each, layouts, replies } = &mut self.reaches;
        match reach {
            Reach::Nothing => each.push(gpumem_core::Reach::Nothing),
            Reach::Array(held) => each.push(gpumem_core::Reach::Array(held)),
            Reach::Strided(held, layout) => {
                layouts.push((each.len(), *layout));
                each.push(gpumem_core::Reach::Array(held));
            }
            Reach::Reply(slot) => {
                replies.push(PendingWrite::new(slot));
                each.push(gpumem_core::Reach::Nothing);
            }
            Reach::Live(_) | Reach::Condition(_) | Reach::Calls(_) | Reach::OneLaunch => {
                self.is_refused = true
            }
        }
    }

    #[inline]
    fn forget_reaches(&mut self) {
        self.reaches.each.clear();
        self.reaches.layouts.clear();
        self.reaches.replies.clear();
        self.is_refused = false;
    }

    /// Adds a copy between arrays or views of any kinds. A kernel makes it, so leave large copies across the bus to
    /// [`Slice::copy_from`].
    ///
    /// # Errors
    /// [`LengthMismatch`](ErrorKind::LengthMismatch) unless the two have one length, or
    /// [`InvalidInput`](ErrorKind::InvalidInput) if `to` is a module's [constant](crate::Module::constant).
    pub fn copy<T: Element>(&mut self, to: &mut Slice<T>, from: &Slice<T>) -> Result<()> {
        check_lengths(from.len(), to.len())
            .and_then(|()| self.recording.copy(from.held(Mode::Read), to.held(Mode::Write)))
            .doing("adding a copy to a batch")
    }

    /// Adds setting every element to `value`.
    ///
    /// # Errors
    /// [`InvalidInput`](ErrorKind::InvalidInput) if `to` is a module's [constant](crate::Module::constant).
    pub fn fill<T: Element>(&mut self, to: &mut Slice<T>, value: T) -> Result<()> {
        self.recording
            .fill(to.held(Mode::Write), bytemuck::bytes_of(&value))
            .doing("adding a fill to a batch")
    }

    /// Adds a copy between strided views of one shape.
    ///
    /// # Errors
    /// [`ShapeMismatch`](ErrorKind::ShapeMismatch) unless the two have one shape, and the other errors of
    /// [`copy`](Self::copy).
    pub fn copy_nd<T: Element, const N: usize>(
        &mut self,
        to: &mut NdSlice<T, N>,
        from: &NdSlice<T, N>,
    ) -> Result<()> {
        to.check_shape(from)
            .and_then(|()| self.recording.copy_strided(from.held(Mode::Read), to.held(Mode::Write)))
            .doing("adding a copy to a batch")
    }

    /// Adds setting every element of a strided view to `value`.
    ///
    /// # Errors
    /// Those of [`fill`](Self::fill).
    pub fn fill_nd<T: Element, const N: usize>(&mut self, to: &mut NdSlice<T, N>, value: T) -> Result<()> {
        (self.recording.fill_strided(to.held(Mode::Write), bytemuck::bytes_of(&value)))
            .doing("adding a fill to a batch")
    }

    /// Adds a [reduction](crate::reduce), with its result as a reply. Wait for that after the run.
    ///
    /// # Errors
    /// Those of [`Slice::reduce`].
    #[cfg(feature = "reduce")]
    pub fn reduce<T: Number, R: Reduction<T>>(
        &mut self,
        from: &Slice<T>,
        reduction: R,
    ) -> Result<Reply<R::Output>> {
        let added = reply(self.stream).and_then(|(reply_to, reply)| {
            let to = PendingWrite::new(reply_to.slot());
            self.recording.reduce_to_slot(describe(reduction), from.held(Mode::Read), to).map(|()| reply)
        });
        added.doing("adding a reduction to a batch")
    }

    /// Adds a [reduction](crate::reduce), with its result in the one element of `to`.
    ///
    /// # Errors
    /// Those of [`Slice::reduce_into`].
    #[cfg(feature = "reduce")]
    pub fn reduce_into<T: Number, R: Reduction<T>>(
        &mut self,
        from: &Slice<T>,
        reduction: R,
        to: &mut Slice<R::Output>,
    ) -> Result<()> {
        (self.recording.reduce(describe(reduction), from.held(Mode::Read), to.held(Mode::Write)))
            .doing("adding a reduction to a batch")
    }

    /// Adds starting a queue's next level, as [`WorkQueue::advance`] would.
    ///
    /// # Errors
    /// [`WrongDevice`](ErrorKind::WrongDevice) for a queue of another device.
    pub fn advance<T: Element>(&mut self, queue: &mut WorkQueue<T>) -> Result<()> {
        self.recording.advance(queue.held()).doing("adding a queue's next level to a batch")
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").finish_non_exhaustive()
    }
}

impl fmt::Debug for Steps<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Steps").field("stream", self.stream).finish_non_exhaustive()
    }
}
