//! The typed handle of a worker.

use std::marker::PhantomData;
use std::time::Duration;

use gpumem_core::{Deadline, Doing, ErrorKind, Messages, Result, WorkerPlan};

use super::calls::{Calls, Message};
use super::options::WorkerOptions;
use crate::array::bytes_for;
use crate::kernel::sealed::Reach;
use crate::kernel::{Args, Kernel, Signature};

/// One block on the card that answers each request `Q` with a response `A`, in a few microseconds.
///
/// `Q` and `A` are both small values, or both slices such as `[f32]`.
///
/// ```cpp
#[doc = include_str!("../../examples/cuda/gain.cu")]
/// ```
///
/// ```
/// # use gpumem::*;
/// # sim::use_if_no_card();
/// # let gpu = Device::open(0)?;
/// # let ptx = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/cuda/gain.ptx"));
/// # let (stream, module) = (gpu.stream()?, gpu.load(ptx)?);
/// let mut gain = DeviceArray::from_slice(&stream, &[2.0_f32])?;
/// // SAFETY: `amplify` has this signature, and checks every index.
/// let amplify = unsafe { module.kernel::<(Calls<[f32], [f32]>, In<f32>)>("amplify")? };
///
/// let options = WorkerOptions::default().max_len(512, 512);
/// let mut worker = Worker::<[f32], [f32]>::start(&amplify, options, |calls| (calls, &gain))?;
/// assert_eq!(worker.call(&[1.0, 2.0, 3.0])?, [2.0, 4.0, 6.0]);
///
/// gain.fill(&stream, 10.0)?;
/// assert_eq!(worker.call(&[1.0])?, [10.0]);
/// worker.shutdown()?;
/// # Ok::<(), Error>(())
/// ```
///
/// # Turns
///
/// The kernel serves for a *turn* of 10 ms and returns, with its next turn queued already. So nothing that waits for
/// every kernel hangs, whichever library calls it, and no display watchdog fires. Registers and shared memory do not
/// outlast a turn, so the kernel keeps its state in arrays.
///
/// Copies, launches and host views of those arrays work as usual, and run between two turns. A request that is sent after
/// such a call has returned sees what it wrote.
///
/// # Real time
///
/// Calling, sending and receiving make no driver call and wait for no lock. They allocate nothing, even when they fail
/// with `NotReady` or `TimedOut`. Starting, dropping and [`recv_async`](Self::recv_async) are not for a real-time thread.
///
/// # When a call fails
///
/// No turn starts while a host view or a loan conflicts with an argument, while a [spawned](Kernel::spawn) kernel has one,
/// or while such kernels fill the card. A call waits for a second, and then fails with the error that `start` would give.
/// As after `TimedOut`, its request is still answered once, and [`recv`](Self::recv) gives that response. The next call
/// waits for it and discards it.
///
/// If the worker's thread panics, every call fails with [`WorkerPanicked`](ErrorKind::WorkerPanicked).
pub struct Worker<Q: ?Sized, A: ?Sized> {
    inner: gpumem_core::Worker,
    messages: PhantomData<fn(&Q) -> &A>,
}

impl<Q: Message + ?Sized, A: Message + ?Sized> Worker<Q, A> {
    /// Starts `kernel` with the arguments that `arguments` makes around the kernel's end of the worker. The worker keeps
    /// their arrays alive, and does not borrow them.
    ///
    /// # Errors
    /// [`InvalidShape`](ErrorKind::InvalidShape) unless the card and the handle admit the block and that has 32 threads,
    /// [`InvalidInput`](ErrorKind::InvalidInput) for values over 64 bytes or slices over 1 GiB,
    /// [`Locked`](ErrorKind::Locked) if a host view, a loan or a lease of an argument is in the way,
    /// [`Busy`](ErrorKind::Busy) if a spawned kernel has one, [`NotResident`](ErrorKind::NotResident) or
    /// [`TooManyKernels`](ErrorKind::TooManyKernels) if such kernels may leave no room, [`NoSpareStream`](ErrorKind::NoSpareStream), or [`OutOfMemory`](ErrorKind::OutOfMemory).
    pub fn start<S: Signature, List: Args<S>>(
        kernel: &Kernel<S>,
        options: WorkerOptions,
        arguments: impl FnOnce(Calls<Q, A>) -> List,
    ) -> Result<Self> {
        const { assert!(Q::IS_SLICE == A::IS_SLICE, "a worker's messages are both values or both slices") };
        const {
            assert!(
                !(S::IS_LIVE || S::SERVES_ONE_LAUNCH || S::NEEDS_GRAPH),
                "a worker's other parameters are arrays and values, which every turn can be given"
            )
        };
        let (function, calls) = (&kernel.function, Calls::new());
        let (id, arguments) = (calls.id, arguments(calls));
        let start = || {
            let plan = Self::plan(options, id, arguments.reaches())?;
            // SAFETY: the promise that made the handle covers every launch that it admits, and the `Calls` is for `Q` and `A`.
            arguments.with_typed(|arguments| unsafe { gpumem_core::Worker::start(function, plan, arguments) })
        };
        let inner = start().doing_with(|| format!("starting the worker `{}`", function.name()))?;
        Ok(Self { inner, messages: PhantomData })
    }

    fn plan(
        WorkerOptions { shape, max_len, stay_warm }: WorkerOptions,
        id: u64,
        reaches: Vec<Reach>,
    ) -> Result<WorkerPlan> {
        let element_bytes = [bytes_for::<Q::Element>(1)?, bytes_for::<A::Element>(1)?];
        let messages = if Q::IS_SLICE {
            Messages::Slices { element_bytes, max_len }
        } else {
            Messages::Values(element_bytes)
        };
        let misused = || {
            ErrorKind::invalid(
                "pass the `Calls` that the closure is given, and otherwise only arrays and values",
            )
        };
        let (mut calls, mut arrays) = (None, Vec::new());
        for (index, reach) in reaches.into_iter().enumerate() {
            match reach {
                Reach::Nothing => {}
                Reach::Array(held) => arrays.push((held, None)),
                Reach::Strided(held, layout) => arrays.push((held, Some(*layout))),
                Reach::Calls(own) if own == id => calls = Some(index),
                _ => return Err(misused().into()),
            }
        }
        Ok(WorkerPlan { shape, messages, calls: calls.ok_or_else(misused)?, arrays, stay_warm })
    }

    /// Sends a request, and waits for its response.
    ///
    /// # Errors
    /// [`InvalidInput`](ErrorKind::InvalidInput) if it is over [`max_len`](WorkerOptions::max_len),
    /// [`Locked`](ErrorKind::Locked), [`Busy`](ErrorKind::Busy) or [`NotResident`](ErrorKind::NotResident) if
    /// [something keeps the worker from running](Self#when-a-call-fails), [`KernelEnded`](ErrorKind::KernelEnded) if the
    /// kernel returned without calling `serve`, or [`Fault`](ErrorKind::Fault) if a kernel faulted.
    #[inline]
    pub fn call(&mut self, request: &Q) -> Result<&A> {
        self.call_within(request, Deadline::Forever)
    }

    /// Like [`call`](Self::call), but waits for at most `timeout`. A late response is never taken for a later call's.
    ///
    /// # Errors
    /// [`TimedOut`](ErrorKind::TimedOut) if the request was sent and its response is late,
    /// [`NotReady`](ErrorKind::NotReady) if it was not sent because the one before is still unanswered, and those of
    /// [`call`](Self::call).
    #[inline]
    pub fn call_timeout(&mut self, request: &Q, timeout: Duration) -> Result<&A> {
        self.call_within(request, Deadline::at_most(timeout))
    }

    /// Sends a request, without waiting for its response. It first waits for the response to the one before, and discards that.
    ///
    /// # Errors
    /// Those of [`call`](Self::call). It has then not been sent.
    #[inline]
    pub fn send(&mut self, request: &Q) -> Result<()> {
        self.inner.send(request.as_bytes(), Deadline::Forever)
    }

    /// Like [`send`](Self::send), but does not wait.
    ///
    /// # Errors
    /// [`NotReady`](ErrorKind::NotReady) if the one before is still unanswered, and those of [`send`](Self::send).
    #[inline]
    pub fn try_send(&mut self, request: &Q) -> Result<()> {
        self.inner.send(request.as_bytes(), Deadline::Poll)
    }

    /// Waits for the response to the latest request, and gives it as often as you ask.
    ///
    /// # Errors
    /// [`InvalidInput`](ErrorKind::InvalidInput) before the first request,
    /// [`Locked`](ErrorKind::Locked), [`Busy`](ErrorKind::Busy) or [`NotResident`](ErrorKind::NotResident) if
    /// [something keeps the worker from running](Self#when-a-call-fails), [`KernelEnded`](ErrorKind::KernelEnded) if the
    /// kernel returned without calling `serve`, or [`Fault`](ErrorKind::Fault) if a kernel faulted.
    #[inline]
    pub fn recv(&mut self) -> Result<&A> {
        self.recv_within(Deadline::Forever)
    }

    /// Like [`recv`](Self::recv), but does not wait.
    ///
    /// # Errors
    /// [`NotReady`](ErrorKind::NotReady) if there is no response yet, and those of [`recv`](Self::recv).
    #[inline]
    pub fn try_recv(&mut self) -> Result<&A> {
        self.recv_within(Deadline::Poll)
    }

    /// Like [`recv`](Self::recv), but waits for at most `timeout`.
    ///
    /// # Errors
    /// [`TimedOut`](ErrorKind::TimedOut) if the time runs out, and those of [`recv`](Self::recv).
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<&A> {
        self.recv_within(Deadline::at_most(timeout))
    }

    /// Like [`recv`](Self::recv), as a future. Dropping that loses no response.
    ///
    /// # Errors
    /// Those of [`recv`](Self::recv).
    pub async fn recv_async(&mut self) -> Result<&A> {
        self.inner.answered().await?;
        self.try_recv()
    }

    /// Has the worker go on the card now, as a call would, so that a call which is about to come is quick. It returns at once.
    pub fn warm_up(&self) {
        self.inner.warm_up();
    }

    /// Waits for the latest request to be answered, stops the worker, and waits until its kernel and its thread have ended.
    ///
    /// Dropping a worker stops it too, without waiting. A handler that has begun then runs to its end, and the worker lets go
    /// of its arrays a moment later. A plugin must call this before its code is unloaded.
    ///
    /// # Errors
    /// [`Locked`](ErrorKind::Locked), [`Busy`](ErrorKind::Busy) or [`NotResident`](ErrorKind::NotResident) if
    /// [something keeps the worker from running](Self#when-a-call-fails), [`KernelEnded`](ErrorKind::KernelEnded) if the
    /// kernel returned without calling `serve`, or [`Fault`](ErrorKind::Fault) if a kernel faulted. The worker is stopped all the same.
    pub fn shutdown(self) -> Result<()> {
        self.inner.shutdown().doing("shutting a worker down")
    }

    #[inline]
    fn call_within(&mut self, request: &Q, deadline: Deadline) -> Result<&A> {
        self.inner.send(request.as_bytes(), deadline)?;
        self.recv_within(deadline)
    }

    #[inline]
    fn recv_within(&mut self, deadline: Deadline) -> Result<&A> {
        self.inner.recv(deadline).map(A::from_bytes)
    }
}

impl<Q: ?Sized, A: ?Sized> std::fmt::Debug for Worker<Q, A> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Worker").field(&self.inner).finish()
    }
}
