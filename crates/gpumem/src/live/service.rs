//! Resident workers that answer requests with no launch.
//!
//! `requests.rs` has the host's half of the protocol. This file adds the kernel's lifetime, and a queue of
//! responses that had to be taken early: to free a worker for `send`, or while `call` waited for its own
//! response.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::time::Duration;

use gpumem_core::{Deadline, Doing, Residency, Result, Shape, pending_if_not_ready};

use super::requests::{Requests, Workers};
use crate::array::Element;
use crate::device::Device;
use crate::kernel::{Args, Kernel, Running, Signature};

const RECEIVING: &str = "waiting for a service";

/// A kernel that stays on the card and answers each request `Q` with a response `A`.
///
/// Prefer a [`Worker`](crate::Worker), which lets loads, frees and work on its arrays go on beside it.
///
/// Each block of its grid is a worker, which takes one request at a time. Dropping the service stops the
/// workers and does not wait for them. Until then it is a [spawned](Kernel::spawn) kernel, so whatever
/// conflicts with its other arguments fails with [`Busy`](crate::ErrorKind::Busy).
///
/// ```cpp
#[doc = include_str!("../../examples/cuda/lookup.cu")]
/// ```
///
/// ```
/// # use gpumem::{live::Requests, *};
/// # use std::time::Duration;
/// # sim::use_if_no_card();
/// # let gpu = Device::open(0)?;
/// # let ptx = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/cuda/lookup.ptx"));
/// # let (stream, module) = (gpu.stream()?, gpu.load(ptx)?);
/// let table = DeviceArray::from_slice(&stream, &[0.5_f32, 1.5, 2.5])?;
/// // SAFETY: `look_up` has this signature, and checks every index.
/// let look_up = unsafe { module.kernel::<(Requests<u32, f32>, In<f32>)>("look_up")? };
///
/// let (workers, idle_limit) = (Shape::grid(2).block(1), Duration::from_secs(60));
/// let mut service = Service::start(&look_up, workers, idle_limit, |requests| (requests, &table))?;
/// assert_eq!(service.call(2)?, 2.5);
/// service.shutdown()?;
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug)]
pub struct Service<Q, A> {
    workers: Workers<Q, A>,
    /// Responses that were taken from their workers and are not yet received, oldest first.
    answered: VecDeque<(u64, A)>,
    running: Running,
}

impl<Q: Element, A: Element> Service<Q, A> {
    /// Spawns `kernel` with the arguments that `arguments` makes around the kernel's end of the service.
    ///
    /// `workers` is its grid, such as `Shape::grid(16).block(1)` for 16 workers of one thread.
    ///
    /// The workers give up once none has had a request for `idle_limit`. `Duration::MAX` means never. Another
    /// library's call that waits for every kernel, such as a free or a module load, hangs until the service ends.
    /// The idle limit does not end that while requests keep coming.
    ///
    /// # Errors
    /// [`NotResident`](crate::ErrorKind::NotResident) unless the whole grid is sure to fit beside the
    /// services and other spawned kernels that are running, [`Watchdog`](crate::ErrorKind::Watchdog) on a
    /// card whose display would kill the kernel, [`InvalidShape`](crate::ErrorKind::InvalidShape) if the card
    /// or the handle does not admit the shape, [`InvalidInput`](crate::ErrorKind::InvalidInput) without a
    /// worker or for messages of no size, [`Locked`](crate::ErrorKind::Locked) if a host view, a loan or a
    /// lease of an argument is in the way, [`Busy`](crate::ErrorKind::Busy) if a spawned kernel has one,
    /// [`TooManyKernels`](crate::ErrorKind::TooManyKernels),
    /// [`LaunchBlocking`](crate::ErrorKind::LaunchBlocking) or
    /// [`NoSpareStream`](crate::ErrorKind::NoSpareStream).
    pub fn start<S: Signature, List: Args<S>>(
        kernel: &Kernel<S>,
        workers: Shape,
        idle_limit: Duration,
        arguments: impl FnOnce(Requests<Q, A>) -> List,
    ) -> Result<Self> {
        let (function, shape) = (&kernel.function, workers);
        let start = || {
            let (stream, count) =
                (Device(function.device().clone()).stream()?, function.count_resident_blocks(&shape)?);
            let (workers, requests) = Workers::new(&stream, count, idle_limit)?;
            let running = kernel.spawn_as(Residency::Required, shape, arguments(requests))?;
            Result::<_>::Ok(Self { workers, answered: VecDeque::new(), running })
        };
        start().doing_with(|| format!("starting the service `{}`", function.name()))
    }

    /// How many workers it has, and so how many requests it can work on at once.
    pub fn workers(&self) -> usize {
        self.workers.count()
    }

    /// How many requests have been sent whose responses have not been received.
    pub fn in_flight(&self) -> usize {
        self.workers.count_busy() + self.answered.len()
    }

    /// Sends a request and waits for its response. Others in flight are kept for [`recv`](Self::recv).
    ///
    /// # Errors
    /// [`KernelGaveUp`](crate::ErrorKind::KernelGaveUp) once the idle limit has passed,
    /// [`KernelEnded`](crate::ErrorKind::KernelEnded) if the kernel has returned, or
    /// [`Fault`](crate::ErrorKind::Fault) if a kernel faulted.
    #[inline]
    pub fn call(&mut self, request: Q) -> Result<A> {
        let own = self.send(request)?;
        loop {
            match self.workers.collect(Deadline::Forever).doing(RECEIVING)? {
                (number, response) if number == own => return Ok(response),
                other => self.answered.push_back(other),
            }
        }
    }

    /// Gives a request to a worker, and says its number: 0 for the first, then 1, and so on. It waits
    /// only if every worker is busy.
    ///
    /// # Errors
    /// [`KernelGaveUp`](crate::ErrorKind::KernelGaveUp) once the idle limit has passed,
    /// [`KernelEnded`](crate::ErrorKind::KernelEnded) if the kernel has returned, or
    /// [`Fault`](crate::ErrorKind::Fault) if a kernel faulted.
    #[inline]
    pub fn send(&mut self, request: Q) -> Result<u64> {
        loop {
            match self.workers.assign(&request).doing("sending to a service")? {
                Some(number) => return Ok(number),
                None => self.answered.push_back(self.workers.collect(Deadline::Forever).doing(RECEIVING)?),
            }
        }
    }

    /// Waits for whichever response comes first, and gives it with its request's number. `None` means
    /// that no request is in flight.
    ///
    /// # Errors
    /// [`KernelGaveUp`](crate::ErrorKind::KernelGaveUp) once the idle limit has passed,
    /// [`KernelEnded`](crate::ErrorKind::KernelEnded) if the kernel has returned, or
    /// [`Fault`](crate::ErrorKind::Fault) if a kernel faulted.
    #[inline]
    pub fn recv(&mut self) -> Result<Option<(u64, A)>> {
        self.recv_within(Deadline::Forever)
    }

    /// Like [`recv`](Self::recv), but does not wait.
    ///
    /// # Errors
    /// [`NotReady`](crate::ErrorKind::NotReady) if there is no response yet,
    /// [`KernelGaveUp`](crate::ErrorKind::KernelGaveUp) once the idle limit has passed,
    /// [`KernelEnded`](crate::ErrorKind::KernelEnded) if the kernel has returned, or
    /// [`Fault`](crate::ErrorKind::Fault) if a kernel faulted.
    pub fn try_recv(&mut self) -> Result<Option<(u64, A)>> {
        self.recv_within(Deadline::Poll)
    }

    /// Like [`recv`](Self::recv), but waits for at most `timeout`.
    ///
    /// # Errors
    /// [`TimedOut`](crate::ErrorKind::TimedOut) if the time runs out,
    /// [`KernelGaveUp`](crate::ErrorKind::KernelGaveUp) once the idle limit has passed,
    /// [`KernelEnded`](crate::ErrorKind::KernelEnded) if the kernel has returned, or
    /// [`Fault`](crate::ErrorKind::Fault) if a kernel faulted.
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Option<(u64, A)>> {
        self.recv_within(Deadline::at_most(timeout))
    }

    /// Like [`recv`](Self::recv), as a future. Dropping that loses no response.
    ///
    /// # Errors
    /// [`KernelGaveUp`](crate::ErrorKind::KernelGaveUp) once the idle limit has passed,
    /// [`KernelEnded`](crate::ErrorKind::KernelEnded) if the kernel has returned, or
    /// [`Fault`](crate::ErrorKind::Fault) if a kernel faulted.
    pub async fn recv_async(&mut self) -> Result<Option<(u64, A)>> {
        let mut alarm = None;
        poll_fn(|task| pending_if_not_ready(self.try_recv(), &mut alarm, || self.workers.alarm(task.waker())))
            .await
    }

    /// Lets the workers finish the requests that they have, stops them, and waits for the kernel to end.
    ///
    /// # Errors
    /// [`KernelGaveUp`](crate::ErrorKind::KernelGaveUp) once the idle limit has passed,
    /// [`KernelEnded`](crate::ErrorKind::KernelEnded) if the kernel has returned, or
    /// [`Fault`](crate::ErrorKind::Fault) if a kernel faulted.
    pub fn shutdown(mut self) -> Result<()> {
        while self.recv()?.is_some() {}
        self.running.cancel();
        self.running.join_timeout(Duration::MAX).doing("shutting a service down")
    }

    #[inline]
    fn recv_within(&mut self, deadline: Deadline) -> Result<Option<(u64, A)>> {
        self.workers.check_usable().doing(RECEIVING)?;
        match self.answered.pop_front() {
            None if self.workers.count_busy() > 0 => {
                self.workers.collect(deadline).map(Some).doing(RECEIVING)
            }
            answered => Ok(answered),
        }
    }
}

impl<Q, A> Drop for Service<Q, A> {
    fn drop(&mut self) {
        self.running.cancel();
    }
}
