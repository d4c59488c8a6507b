//! A channel from a kernel's threads to the host. `gpumem/ring.cuh` gives the steps.
//!
//! The receiver takes records in the order of their positions, and raises the count in the status to give
//! their slots back. A `send` that fails leaves a *hole*: a position that was drawn and is never written. The
//! receiver cannot tell a hole from a slow sender while the kernel runs, so it looks behind holes only after
//! the kernel has ended.

use std::marker::PhantomData;
use std::time::Duration;

use gpumem_core::{Deadline, Doing, Result};

use super::ring::Ring;
use crate::array::{Element, until_an_error};
use crate::device::Stream;
use crate::kernel::{KernelEnd, one_launch_param};

/// Makes a channel for one launch, with room for `capacity` records, rounded up to a power of two.
///
/// ```
/// # use gpumem::{live::*, *};
/// # sim::use_if_no_card();
/// # let gpu = Device::open(0)?;
/// # let (stream, module) = (gpu.stream()?, gpu.load(include_str!("../../examples/cuda/squares.ptx"))?);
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
    let first = ring.first_position();
    Ok((
        ToHost { end, record: PhantomData },
        Receiver { ring, next: first, counted: first, left_to_search: None },
    ))
}

/// The kernel's end of a [`channel_to_host`], and the parameter `gpumem::ToHost<T>`. Pass it by value.
#[derive(Debug)]
pub struct ToHost<T> {
    pub(super) end: KernelEnd,
    record: PhantomData<T>,
}

one_launch_param!(ToHost<T>, 4 words);

impl<T> ToHost<T> {
    /// Sets how long one `send` may wait for room. A `send` that passes this deadline cancels the channel.
    #[must_use]
    pub fn with_wait_limit(mut self, deadline: Duration) -> Self {
        self.end.set_wait_limit(deadline);
        self
    }
}

/// The host's end of a [`channel_to_host`]. One thread's records arrive in order. Dropping the receiver ends
/// the kernel's waits.
#[derive(Debug)]
pub struct Receiver<T> {
    ring: Ring<T>,
    /// The position of the next record to take.
    next: u64,
    /// The count in the status: the kernel has been told that every record before this position is taken.
    counted: u64,
    /// `None` until the kernel has ended. Then it is the number of further positions that may hold a record.
    left_to_search: Option<u64>,
}

impl<T: Element> Receiver<T> {
    /// Waits for a record. `None` means that the kernel has ended and there are no more.
    ///
    /// # Errors
    /// [`Fault`](crate::ErrorKind::Fault) if a kernel faulted. After the last record,
    /// [`KernelGaveUp`](crate::ErrorKind::KernelGaveUp) if a `send` passed its deadline.
    #[inline]
    pub fn recv(&mut self) -> Result<Option<T>> {
        self.recv_within(Deadline::Forever)
    }

    /// Like [`recv`](Self::recv), but does not wait.
    ///
    /// # Errors
    /// [`NotReady`](crate::ErrorKind::NotReady) if there is no record yet, [`Fault`](crate::ErrorKind::Fault)
    /// if a kernel faulted, or after the last record [`KernelGaveUp`](crate::ErrorKind::KernelGaveUp) if a
    /// `send` passed its deadline.
    pub fn try_recv(&mut self) -> Result<Option<T>> {
        self.recv_within(Deadline::Poll)
    }

    /// Like [`recv`](Self::recv), but waits for at most `timeout`.
    ///
    /// # Errors
    /// [`TimedOut`](crate::ErrorKind::TimedOut) if the time runs out, [`Fault`](crate::ErrorKind::Fault) if a
    /// kernel faulted, or after the last record [`KernelGaveUp`](crate::ErrorKind::KernelGaveUp) if a `send`
    /// passed its deadline.
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Option<T>> {
        self.recv_within(Deadline::at_most(timeout))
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
        let more = self.ring.slots().take(self.next, rest);
        self.next = self.next.wrapping_add(more as u64);
        self.make_room();
        Ok(1 + more)
    }

    #[inline]
    pub(super) fn recv_within(&mut self, deadline: Deadline) -> Result<Option<T>> {
        self.ring.control.check_usable().doing("receiving from a kernel")?;
        let record = self
            .take_next()
            .map_or_else(|| self.wait(deadline).doing("receiving from a kernel"), |record| Ok(Some(record)));
        // The caller may not come back for a while, and a sender may be waiting for this very slot.
        self.make_room();
        record
    }

    /// Takes the next record if it has arrived, without giving its slot back yet.
    #[inline]
    pub(super) fn take_next(&mut self) -> Option<T> {
        self.ring.slots().take_one(self.next).inspect(|_| self.next = self.next.wrapping_add(1))
    }

    /// Gives the slots of all taken records back to the kernel.
    #[inline]
    fn make_room(&mut self) {
        if self.next != self.counted {
            self.ring
                .control
                .add_to_count(self.next.wrapping_sub(std::mem::replace(&mut self.counted, self.next)));
        }
    }

    /// Waits for the next record. Once the kernel has ended, searches behind any holes instead.
    fn wait(&mut self, deadline: Deadline) -> Result<Option<T>> {
        if self.left_to_search.is_none() {
            self.make_room();
            let look = || {
                // The count cannot move past the hole of a sender that passed its deadline. Stopping the
                // channel spares the other senders a wait for their own deadlines.
                let _ = self.ring.control.check_deadline().inspect_err(|_| self.ring.control.stop());
                self.ring.slots().take_one::<T>(self.next)
            };
            if self.ring.control.watch(deadline, look)?.is_some() {
                return Ok(self.take_next());
            }
            // Later sends may have succeeded behind a hole, but only within one lap of the count.
            self.left_to_search =
                Some(if self.ring.control.was_abandoned() { self.ring.capacity() } else { 0 });
        }
        while let Some(left @ 1..) = &mut self.left_to_search {
            *left -= 1;
            self.next = self.next.wrapping_add(1);
            if let Some(record) = self.take_next() {
                return Ok(Some(record));
            }
        }
        self.ring.control.check_deadline().map(|()| None)
    }

    /// Receives until the kernel has ended and every record is taken, or until after the first error.
    pub fn iter(&mut self) -> impl Iterator<Item = Result<T>> {
        until_an_error(|| self.recv())
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        self.ring.control.stop();
    }
}
