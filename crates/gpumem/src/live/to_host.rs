//! The two ends of a channel from a kernel's threads to the host. `reader.rs` has the host's half of the protocol.

use std::marker::PhantomData;
use std::task::Poll;
use std::time::Duration;

use gpumem_core::{Deadline, Doing, Result};

use super::reader::{Reader, Until};
use super::ring::Ring;
use crate::array::{Element, until_an_error};
use crate::device::Stream;
use crate::kernel::{KernelEnd, many_launches_arg, one_launch_param};

/// Makes a channel with room for `capacity` records, rounded up to a power of two.
///
/// ```
/// # use gpumem::{live::*, *};
/// # sim::use_if_no_card();
/// # let gpu = Device::open(0)?;
/// # let ptx = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/cuda/squares.ptx"));
/// # let (stream, module) = (gpu.stream()?, gpu.load(ptx)?);
/// // SAFETY: the kernel has this signature, and gets one thread.
/// let kernel = unsafe { module.kernel::<(FromHost<u32>, ToHost<u32>)>("square_each")? };
/// let (mut numbers, from_host) = channel_to_device(&stream, 4)?;
/// let (to_host, mut squares) = channel_to_host(&stream, 4)?;
/// kernel.spawn(1, (from_host, to_host))?;
/// numbers.send_all(&[2, 3])?;
/// numbers.close()?;
/// assert_eq!(squares.iter().collect::<Result<Vec<_>>>()?, [4, 9]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// [`InvalidInput`](crate::ErrorKind::InvalidInput) unless the capacity is from 1 to 2^30 and a record has a
/// size, and [`TooLarge`](crate::ErrorKind::TooLarge), [`OutOfMemory`](crate::ErrorKind::OutOfMemory) or
/// [`OverLimit`](crate::ErrorKind::OverLimit) if the memory cannot be allocated.
pub fn channel_to_host<T: Element>(stream: &Stream, capacity: usize) -> Result<(ToHost<T>, Receiver<T>)> {
    let (ring, end) = Ring::new(stream, capacity, false).doing("making a channel")?;
    Ok((ToHost { end, record: PhantomData }, Receiver { reader: Reader::new(ring) }))
}

/// The kernel's end of a [`channel_to_host`], and the parameter `gpumem::ToHost<T>`.
///
/// Pass it by `&mut` to one launch after another, or by value to the last. Each launch must have ended or been
/// cancelled before the next is spawned. The channel ends when this end is dropped and its last launch has ended.
/// [`Receiver::drain`] has an example.
#[derive(Debug)]
pub struct ToHost<T> {
    pub(super) end: KernelEnd,
    record: PhantomData<T>,
}

one_launch_param!(ToHost<T>, 4 words);
many_launches_arg!(ToHost);

impl<T> ToHost<T> {
    /// Sets how long one `send` may wait for room. A `send` that passes this deadline cancels the channel,
    /// which then has no further launch.
    #[must_use]
    pub fn with_wait_limit(mut self, deadline: Duration) -> Self {
        self.end.set_wait_limit(deadline);
        self
    }
}

/// The host's end of a [`channel_to_host`]. One thread's records arrive in order, and one launch's arrive before
/// the next one's. Dropping the receiver ends the kernel's waits.
#[derive(Debug)]
pub struct Receiver<T> {
    pub(super) reader: Reader<T>,
}

impl<T: Element> Receiver<T> {
    /// Waits for a record. `None` means that there are no more: the [`ToHost`] is dropped, and its last launch
    /// has ended.
    ///
    /// # Errors
    /// [`Fault`](crate::ErrorKind::Fault) if a kernel faulted. After the last record,
    /// [`KernelGaveUp`](crate::ErrorKind::KernelGaveUp) if a `send` passed its deadline.
    #[inline]
    pub fn recv(&mut self) -> Result<Option<T>> {
        self.reader.recv(Deadline::Forever)
    }

    /// Like [`recv`](Self::recv), but does not wait.
    ///
    /// # Errors
    /// [`NotReady`](crate::ErrorKind::NotReady) if there is no record yet, [`Fault`](crate::ErrorKind::Fault)
    /// if a kernel faulted, or after the last record [`KernelGaveUp`](crate::ErrorKind::KernelGaveUp) if a
    /// `send` passed its deadline.
    pub fn try_recv(&mut self) -> Result<Option<T>> {
        self.reader.recv(Deadline::Poll)
    }

    /// Like [`recv`](Self::recv), but waits for at most `timeout`.
    ///
    /// # Errors
    /// [`TimedOut`](crate::ErrorKind::TimedOut) if the time runs out, [`Fault`](crate::ErrorKind::Fault) if a
    /// kernel faulted, or after the last record [`KernelGaveUp`](crate::ErrorKind::KernelGaveUp) if a `send`
    /// passed its deadline.
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Option<T>> {
        self.reader.recv(Deadline::at_most(timeout))
    }

    /// Like [`recv`](Self::recv), as a future. Dropping that loses no record.
    ///
    /// # Errors
    /// [`Fault`](crate::ErrorKind::Fault) if a kernel faulted, or after the last record
    /// [`KernelGaveUp`](crate::ErrorKind::KernelGaveUp) if a `send` passed its deadline.
    pub async fn recv_async(&mut self) -> Result<Option<T>> {
        if self.reader.wait_async(Until::ChannelEnds).await? { self.recv() } else { Ok(None) }
    }

    /// Waits for one record, takes more if they are there and fit, and says how many. 0 means the end,
    /// or an empty `to`. The rest of `to` is left arbitrary.
    ///
    /// # Errors
    /// [`Fault`](crate::ErrorKind::Fault) if a kernel faulted, or after the last record
    /// [`KernelGaveUp`](crate::ErrorKind::KernelGaveUp) if a `send` passed its deadline.
    pub fn recv_many(&mut self, to: &mut [T]) -> Result<usize> {
        let Some((first, rest)) = to.split_first_mut() else { return Ok(0) };
        let Some(record) = self.recv()? else { return Ok(0) };
        *first = record;
        let (most, mut rest) = (rest.len(), rest.iter_mut());
        Ok(1 + self.reader.take_run(most, |record| rest.next().map_or((), |place| *place = record)))
    }

    /// Like [`recv_many`](Self::recv_many), as a future. Dropping that loses no record.
    ///
    /// # Errors
    /// [`Fault`](crate::ErrorKind::Fault) if a kernel faulted, or after the last record
    /// [`KernelGaveUp`](crate::ErrorKind::KernelGaveUp) if a `send` passed its deadline.
    pub async fn recv_many_async(&mut self, to: &mut [T]) -> Result<usize> {
        let has_record = !to.is_empty() && self.reader.wait_async(Until::ChannelEnds).await?;
        if has_record { self.recv_many(to) } else { Ok(0) }
    }

    /// Waits for one record, calls `take` with it and with more if they are there, and says how many. 0 means
    /// the end.
    ///
    /// This is the quickest way to receive, because each record goes straight from the ring to `take`. If `take`
    /// panics, the next call goes on with the record after the one that it was given.
    ///
    /// ```
    /// # fn sum(mut receiver: gpumem::live::Receiver<u64>) -> gpumem::Result<u64> {
    /// let mut sum = 0;
    /// while receiver.recv_each(|record| sum += record)? > 0 {}
    /// # Ok(sum)
    /// # }
    /// ```
    ///
    /// # Errors
    /// [`Fault`](crate::ErrorKind::Fault) if a kernel faulted, or after the last record
    /// [`KernelGaveUp`](crate::ErrorKind::KernelGaveUp) if a `send` passed its deadline.
    #[inline]
    pub fn recv_each(&mut self, take: impl FnMut(T)) -> Result<usize> {
        let has_record = self.reader.wait(Until::ChannelEnds, Deadline::Forever)?;
        Ok(if has_record { self.reader.take_run(self.reader.run_len(), take) } else { 0 })
    }

    /// Like [`recv_each`](Self::recv_each), as a future. Dropping that loses no record.
    ///
    /// # Errors
    /// [`Fault`](crate::ErrorKind::Fault) if a kernel faulted, or after the last record
    /// [`KernelGaveUp`](crate::ErrorKind::KernelGaveUp) if a `send` passed its deadline.
    pub async fn recv_each_async(&mut self, take: impl FnMut(T)) -> Result<usize> {
        let has_record = self.reader.wait_async(Until::ChannelEnds).await?;
        Ok(if has_record { self.reader.take_run(self.reader.run_len(), take) } else { 0 })
    }

    /// Calls `take` with each record, as [`recv_each`](Self::recv_each) does, until no launch is running and all
    /// are taken. So one thread can launch and receive in turn.
    ///
    /// ```
    /// # use gpumem::{live::*, *};
    /// # sim::use_if_no_card();
    /// # let gpu = Device::open(0)?;
    /// # let ptx = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/cuda/squares.ptx"));
    /// # let (stream, module) = (gpu.stream()?, gpu.load(ptx)?);
    /// // SAFETY: the kernel has this signature, and gets one thread.
    /// let kernel = unsafe { module.kernel::<(FromHost<u32>, ToHost<u32>)>("square_each")? };
    /// let (mut to_host, mut squares) = channel_to_host(&stream, 4)?;
    /// let mut sum = 0;
    /// for number in 1..=3 {
    ///     let (mut sender, from_host) = channel_to_device(&stream, 1)?;
    ///     kernel.spawn(1, (from_host, &mut to_host))?;
    ///     sender.send(number).and_then(|()| sender.close())?;
    ///     squares.drain(|square| sum += square)?;
    /// }
    /// assert_eq!(sum, 1 + 4 + 9);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Fault`](crate::ErrorKind::Fault) if a kernel faulted, or after the last record
    /// [`KernelGaveUp`](crate::ErrorKind::KernelGaveUp) if a `send` passed its deadline.
    #[inline]
    pub fn drain(&mut self, mut take: impl FnMut(T)) -> Result<()> {
        while self.reader.wait(Until::LaunchEnds, Deadline::Forever)? {
            self.reader.take_run(self.reader.run_len(), &mut take);
        }
        Ok(())
    }

    /// Like [`drain`](Self::drain), as a future. Dropping that leaves the records that `take` has not been given.
    ///
    /// # Errors
    /// [`Fault`](crate::ErrorKind::Fault) if a kernel faulted, or after the last record
    /// [`KernelGaveUp`](crate::ErrorKind::KernelGaveUp) if a `send` passed its deadline.
    pub async fn drain_async(&mut self, mut take: impl FnMut(T)) -> Result<()> {
        while self.reader.wait_async(Until::LaunchEnds).await? {
            self.reader.take_run(self.reader.run_len(), &mut take);
            // A kernel that stays ahead would otherwise keep the executor's thread here.
            yield_now().await;
        }
        Ok(())
    }

    /// Receives until the channel has ended and every record is taken, or until after the first error.
    pub fn iter(&mut self) -> impl Iterator<Item = Result<T>> {
        until_an_error(|| self.recv())
    }
}

/// Is pending once, and wakes its task at once.
async fn yield_now() {
    let mut has_yielded = false;
    std::future::poll_fn(|task| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        task.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
