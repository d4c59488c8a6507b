//! The steps that a graph can have.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use gpumem_core::{
    Arguments, Doing, ErrorKind, Function, Mode, Reaches, Recording, Result, Shape, check_lengths,
};

use crate::array::nd::NdSlice;
use crate::array::{Element, Slice};
use crate::collect::WorkQueue;
use crate::kernel::sealed::Reach;
use crate::kernel::{Args, Condition, Kernel, RawArgs, RawKernel, SharedEnd, Signature};
#[cfg(feature = "reduce")]
use crate::reduce::{Number, Reduction, describe};

/// Takes the steps of a [`Graph`](crate::Graph), or of one body in it. Nothing runs meanwhile.
///
/// A step follows the earlier ones that it conflicts with, and overlaps the rest. Shapes and scalars
/// are fixed now, and arrays are read at each replay. A call that fails adds nothing, not even part
/// of a body, so the recording may go on another way.
pub struct Recorder {
    pub(super) recording: Recording,
    /// The live arrays that its steps take, by their addresses.
    pub(super) live_arrays: BTreeMap<usize, Arc<SharedEnd>>,
    /// The name of the first kernel that takes a live array.
    pub(super) waiter: Option<String>,
}

impl Recorder {
    pub(super) fn new(device: &gpumem_core::Device) -> Self {
        Self { recording: Recording::new(device), live_arrays: BTreeMap::new(), waiter: None }
    }

    /// Records a launch, as [`Kernel::launch`] would queue it.
    ///
    /// A [`Live`](crate::live::Live) parameter makes this a graph for [`spawn`](crate::Graph::spawn).
    /// What serves only one launch does not compile, such as a channel's end:
    ///
    /// ```compile_fail,E0080
    /// # use gpumem::{live::*, *};
    /// fn add(g: &mut Recorder, kernel: &Kernel<(ToHost<u32>,)>, end: ToHost<u32>) -> Result<()> {
    ///     g.launch(kernel, 1, (end,))
    /// }
    /// # std::hint::black_box(add as fn(_, _, _) -> _);
    /// ```
    ///
    /// Or a reply:
    ///
    /// ```compile_fail,E0080
    /// # use gpumem::{live::*, *};
    /// fn add(g: &mut Recorder, kernel: &Kernel<(u32, ReplyTo<u8>)>, end: ReplyTo<u8>) -> Result<()> {
    ///     g.launch(kernel, 1, (7, end))
    /// }
    /// # std::hint::black_box(add as fn(_, _, _) -> _);
    /// ```
    ///
    /// # Errors
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape) if the card or the handle does not admit the shape,
    /// [`WrongDevice`](crate::ErrorKind::WrongDevice) for an argument of another device, or
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if the kernel would write a
    /// [constant](crate::Module::constant).
    #[doc(alias("cudaGraphAddKernelNode", "cuGraphAddKernelNode"))]
    pub fn launch<S: Signature>(
        &mut self,
        kernel: &Kernel<S>,
        shape: impl Into<Shape>,
        arguments: impl Args<S>,
    ) -> Result<()> {
        const { assert!(!S::SERVES_ONE_LAUNCH, "a parameter that serves one launch cannot be in a graph") };
        const { assert!(!S::NEEDS_WORKER, "a kernel with `Calls` is started with `Worker::start`") };
        let (shape, reaches) = (shape.into(), arguments.reaches());
        // SAFETY: the promise that made the handle covers every launch that it admits.
        arguments.with_typed(|values| unsafe { self.add_launch(&kernel.function, &shape, values, reaches) })
    }

    /// Records a launch of a kernel that takes bare pointers. Here too a reply does not compile:
    ///
    /// ```compile_fail,E0080
    /// # use gpumem::*;
    /// fn add(g: &mut Recorder, kernel: &RawKernel, reply_to: ReplyTo<u8>) -> Result<()> {
    ///     unsafe { g.launch_raw(kernel, 1, (reply_to,)) }
    /// }
    /// # std::hint::black_box(add as fn(_, _, _) -> _);
    /// ```
    ///
    /// # Errors
    /// [`SignatureMismatch`](crate::ErrorKind::SignatureMismatch) if the number of arguments or the size of
    /// one is wrong, [`InvalidShape`](crate::ErrorKind::InvalidShape) if the card does not admit the shape,
    /// or [`WrongDevice`](crate::ErrorKind::WrongDevice) for an argument of another device.
    ///
    /// # Safety
    /// At every replay, with these arguments and this shape, the kernel stays inside the arrays, writes only
    /// those passed by `&mut`, and keeps no pointer to them. Any other memory that it touches is yours to
    /// order and to keep alive. Only the arrays in `arguments` order it against other steps.
    pub unsafe fn launch_raw<List: RawArgs>(
        &mut self,
        kernel: &RawKernel,
        shape: impl Into<Shape>,
        arguments: List,
    ) -> Result<()> {
        const { assert!(!List::SERVES_ONE_LAUNCH, "a reply cannot be in a graph") };
        let (shape, reaches) = (shape.into(), arguments.raw_reaches());
        // SAFETY: the caller's promise.
        arguments.with_raw(|values| unsafe { self.add_launch(&kernel.0, &shape, values, reaches) })
    }

    /// Records a launch, and keeps alive all that its arguments reach.
    ///
    /// # Safety
    /// At every replay, the kernel stays inside what `reaches` names, and writes nothing that is for reading.
    unsafe fn add_launch(
        &mut self,
        function: &Function,
        shape: &Shape,
        arguments: Arguments,
        reaches: Vec<Reach>,
    ) -> Result<()> {
        let (mut live_arrays, mut layouts) = (Vec::new(), Vec::new());
        let for_core = reaches.into_iter().enumerate().map(|(index, reach)| match reach {
            Reach::Nothing => Ok(gpumem_core::Reach::Nothing),
            Reach::Array(held) => Ok(gpumem_core::Reach::Array(held)),
            Reach::Strided(held, layout) => {
                layouts.push((index, *layout));
                Ok(gpumem_core::Reach::Array(held))
            }
            Reach::Condition(id) => Ok(gpumem_core::Reach::Condition(id)),
            Reach::Live(array) => {
                live_arrays.push(array);
                Ok(gpumem_core::Reach::Live(Arc::as_ptr(array).addr()))
            }
            Reach::Reply(_) | Reach::OneLaunch | Reach::Calls(_) => {
                Err(ErrorKind::invalid("an argument that serves one launch cannot be in a graph").into())
            }
        });
        (for_core.collect::<Result<_>>())
            // SAFETY: the caller's promise.
            .and_then(|each| unsafe {
                self.recording.launch_reaching(
                    function,
                    shape,
                    arguments,
                    &mut Reaches { each, layouts, replies: Vec::new() },
                )
            })
            .doing_with(|| format!("recording `{}`", function.name()))?;
        live_arrays.into_iter().for_each(|array| self.keep(array, function.name()));
        Ok(())
    }

    /// Records a copy between arrays or views of any kinds.
    ///
    /// # Errors
    /// [`LengthMismatch`](crate::ErrorKind::LengthMismatch) unless the two have one length,
    /// [`WrongDevice`](crate::ErrorKind::WrongDevice) for an array of another device, or
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if `to` is a module's
    /// [constant](crate::Module::constant), which no step can write.
    #[doc(alias("cudaGraphAddMemcpyNode", "cuGraphAddMemcpyNode"))]
    pub fn copy<T: Element>(&mut self, to: &mut Slice<T>, from: &Slice<T>) -> Result<()> {
        check_lengths(from.len(), to.len())
            .and_then(|()| self.recording.copy(from.held(Mode::Read), to.held(Mode::Write)))
            .doing("recording a copy")
    }

    /// Records setting every element to `value`.
    ///
    /// # Errors
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if `to` is a module's
    /// [constant](crate::Module::constant), which no step can write.
    #[doc(alias("cudaGraphAddMemsetNode", "cuGraphAddMemsetNode"))]
    pub fn fill<T: Element>(&mut self, to: &mut Slice<T>, value: T) -> Result<()> {
        self.recording.fill(to.held(Mode::Write), bytemuck::bytes_of(&value)).doing("recording a fill")
    }

    /// Records a copy between strided views of one shape.
    ///
    /// # Errors
    /// [`ShapeMismatch`](crate::ErrorKind::ShapeMismatch) unless the two have one shape, and the other errors of
    /// [`copy`](Self::copy).
    pub fn copy_nd<T: Element, const N: usize>(
        &mut self,
        to: &mut NdSlice<T, N>,
        from: &NdSlice<T, N>,
    ) -> Result<()> {
        to.check_shape(from)
            .and_then(|()| self.recording.copy_strided(from.held(Mode::Read), to.held(Mode::Write)))
            .doing("recording a copy")
    }

    /// Records setting every element of a strided view to `value`.
    ///
    /// # Errors
    /// Those of [`fill`](Self::fill).
    pub fn fill_nd<T: Element, const N: usize>(&mut self, to: &mut NdSlice<T, N>, value: T) -> Result<()> {
        self.recording
            .fill_strided(to.held(Mode::Write), bytemuck::bytes_of(&value))
            .doing("recording a fill")
    }

    /// Records a [reduction](crate::reduce), with its result in the one element of `to`.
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
        self.recording
            .reduce(describe(reduction), from.held(Mode::Read), to.held(Mode::Write))
            .doing("recording a reduction")
    }

    /// Records starting a queue's next level, as [`WorkQueue::advance`] would.
    ///
    /// # Errors
    /// [`WrongDevice`](crate::ErrorKind::WrongDevice) for a queue of another device.
    pub fn advance<T: Element>(&mut self, queue: &mut WorkQueue<T>) -> Result<()> {
        self.recording.advance(queue.held()).doing("recording a queue's next level")
    }

    /// Records steps that run only if the one element of `flag` is not zero by then.
    ///
    /// # Errors
    /// [`OldDriver`](crate::ErrorKind::OldDriver) before CUDA 12.3,
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) unless the flag has one element, and any error that `body` returns.
    #[doc(alias("cudaGraphConditionalHandleCreate", "cuGraphConditionalHandleCreate"))]
    pub fn when(&mut self, flag: &Slice<u32>, body: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let flag = flag.held(Mode::Read);
        self.nest("recording `when`", |inner, _| body(inner), |outer, id, body| outer.when(id.0, &flag, body))
    }

    /// Records steps that run for as long as the one element of `flag` is not zero.
    ///
    /// It is tested before each turn, the first too, by a small kernel that [`repeat`](Self::repeat)
    /// does without. `body` gets the flag back, to write it.
    ///
    /// # Errors
    /// [`OldDriver`](crate::ErrorKind::OldDriver) before CUDA 12.3,
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) unless the flag has one element and a step of the
    /// body writes it, and any error that `body` returns.
    pub fn repeat_while(
        &mut self,
        flag: &mut Slice<u32>,
        body: impl FnOnce(&mut Self, &mut Slice<u32>) -> Result<()>,
    ) -> Result<()> {
        let held = flag.held(Mode::Read);
        self.nest(
            "recording `repeat_while`",
            |inner, _| body(inner, flag),
            |outer, id, body| outer.repeat_while(id.0, &held, body),
        )
    }

    /// Records steps that run once, and then again until a kernel among them has set the
    /// [`Condition`] to false.
    ///
    /// It is true whenever the loop starts, and keeps its value until it is set. Nothing else ends
    /// the loop, so let that kernel count the turns too.
    ///
    /// # Errors
    /// [`OldDriver`](crate::ErrorKind::OldDriver) before CUDA 12.3,
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if no launch in the body takes the condition,
    /// and any error that `body` returns.
    pub fn repeat(&mut self, body: impl FnOnce(&mut Self, &Condition) -> Result<()>) -> Result<()> {
        self.nest("recording `repeat`", body, |outer, id, body| outer.repeat(id.0, body))
    }

    /// Records steps that run once for each level of a queue. It is [advanced](WorkQueue::advance) before each turn,
    /// the first too, and `body` gets it back to pass to its kernels.
    ///
    /// The loop also ends if the queue overflows or stalls, so replay it within [`WorkQueue::drain`], or ask
    /// [`WorkQueue::is_finished`] afterwards.
    ///
    /// # Errors
    /// [`OldDriver`](crate::ErrorKind::OldDriver) before CUDA 12.3,
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if no launch in the body takes the queue, and any error that
    /// `body` returns.
    pub fn repeat_until_empty<T: Element>(
        &mut self,
        queue: &mut WorkQueue<T>,
        body: impl FnOnce(&mut Self, &mut WorkQueue<T>) -> Result<()>,
    ) -> Result<()> {
        let held = queue.held();
        self.nest(
            "recording `repeat_until_empty`",
            |inner, _| body(inner, queue),
            |outer, id, body| outer.repeat_until_empty(id.0, held, body),
        )
    }

    /// A body has a recorder of its own, so that an error or a panic in it leaves this one as it was.
    fn nest(
        &mut self,
        action: &'static str,
        record: impl FnOnce(&mut Self, &Condition) -> Result<()>,
        attach: impl FnOnce(&mut Recording, &Condition, Recording) -> Result<()>,
    ) -> Result<()> {
        let condition = Condition(self.recording.new_condition().doing(action)?);
        let mut inner = Self::new(self.recording.device());
        record(&mut inner, &condition)?;
        attach(&mut self.recording, &condition, inner.recording).doing(action)?;
        if let Some(waiter) = inner.waiter {
            inner.live_arrays.values().for_each(|array| self.keep(array, &waiter));
        }
        Ok(())
    }

    fn keep(&mut self, array: &Arc<SharedEnd>, kernel: &str) {
        self.waiter.get_or_insert_with(|| kernel.into());
        self.live_arrays.insert(Arc::as_ptr(array).addr(), array.clone());
    }
}

impl fmt::Debug for Recorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recorder").field("device", self.recording.device()).finish_non_exhaustive()
    }
}
