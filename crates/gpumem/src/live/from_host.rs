//! A channel from the host to a kernel's threads. `gpumem/ring.cuh` gives the steps.
//!
//! The sender writes a record only into a slot whose previous record has a receipt, and then raises the count
//! in the status. The kernel's threads wait on that count.

use std::marker::PhantomData;
use std::time::Duration;

use gpumem_core::{Deadline, Doing, ErrorKind, Result};

use super::ring::Ring;
use crate::array::Element;
use crate::device::Stream;
use crate::kernel::{KernelEnd, one_launch_param};

/// The count is raised after at most this many records, so that the kernel starts early on a long batch.
const ANNOUNCE_EVERY: usize = 1024;

/// Makes a channel for one launch, with room for `capacity` records, rounded up to a power of two.
/// [`channel_to_host`](super::channel_to_host) has an example of both.
///
/// # Errors
/// [`InvalidInput`](crate::ErrorKind::InvalidInput) unless the capacity is from 1 to 2^30 and a record has a
/// size, and [`TooLarge`](crate::ErrorKind::TooLarge), [`OutOfMemory`](crate::ErrorKind::OutOfMemory) or
/// [`OverLimit`](crate::ErrorKind::OverLimit) if the memory cannot be allocated.
pub fn channel_to_device<T: Element>(stream: &Stream, capacity: usize) -> Result<(Sender<T>, FromHost<T>)> {
    let (ring, end) = Ring::new(stream, capacity, true).doing("making a channel")?;
    Ok((Sender { next: ring.first_position(), ring }, FromHost { end, record: PhantomData }))
}

/// The kernel's end of a [`channel_to_device`], and the parameter `gpumem::FromHost<T>`. Pass it by value.
#[derive(Debug)]
pub struct FromHost<T> {
    pub(super) end: KernelEnd,
    record: PhantomData<T>,
}

one_launch_param!(FromHost<T>, 4 words);

impl<T> FromHost<T> {
    /// Sets how long one `recv` may wait for a record.
    #[must_use]
    pub fn with_wait_limit(mut self, deadline: Duration) -> Self {
        self.end.set_wait_limit(deadline);
        self
    }
}

/// The host's end of a [`channel_to_device`]. The channel can be filled before the launch. Dropping the
/// sender closes the channel.
#[derive(Debug)]
pub struct Sender<T> {
    ring: Ring<T>,
    /// The position of the next record to send.
    next: u64,
}

impl<T: Element> Sender<T> {
    /// Waits for room and sends a record.
    ///
    /// # Errors
    /// [`KernelGaveUp`](crate::ErrorKind::KernelGaveUp) once a `recv` in the kernel has passed its deadline,
    /// [`KernelEnded`](crate::ErrorKind::KernelEnded) if the channel is full and the kernel has ended, or
    /// [`Fault`](crate::ErrorKind::Fault) if a kernel faulted.
    pub fn send(&mut self, record: T) -> Result<()> {
        self.send_within(&[record], Deadline::Forever)
    }

    /// Like [`send`](Self::send), but does not wait.
    ///
    /// # Errors
    /// [`NotReady`](crate::ErrorKind::NotReady) if the channel is full,
    /// [`KernelGaveUp`](crate::ErrorKind::KernelGaveUp) once a `recv` in the kernel has passed its deadline,
    /// [`KernelEnded`](crate::ErrorKind::KernelEnded) if the channel is full and the kernel has ended, or
    /// [`Fault`](crate::ErrorKind::Fault) if a kernel faulted.
    pub fn try_send(&mut self, record: T) -> Result<()> {
        self.send_within(&[record], Deadline::Poll)
    }

    /// Like [`send`](Self::send), but waits for at most `timeout`.
    ///
    /// # Errors
    /// [`TimedOut`](crate::ErrorKind::TimedOut) if the time runs out,
    /// [`KernelGaveUp`](crate::ErrorKind::KernelGaveUp) once a `recv` in the kernel has passed its deadline,
    /// [`KernelEnded`](crate::ErrorKind::KernelEnded) if the channel is full and the kernel has ended, or
    /// [`Fault`](crate::ErrorKind::Fault) if a kernel faulted.
    pub fn send_timeout(&mut self, record: T, timeout: Duration) -> Result<()> {
        self.send_within(&[record], Deadline::at_most(timeout))
    }

    /// Sends every record, waiting for room as needed.
    ///
    /// # Errors
    /// [`KernelGaveUp`](crate::ErrorKind::KernelGaveUp) once a `recv` in the kernel has passed its deadline,
    /// [`KernelEnded`](crate::ErrorKind::KernelEnded) if the channel is full and the kernel has ended, or
    /// [`Fault`](crate::ErrorKind::Fault) if a kernel faulted. Some records may have been sent by then.
    pub fn send_all(&mut self, records: &[T]) -> Result<()> {
        self.send_within(records, Deadline::Forever)
    }

    /// Closes the channel, and waits until the kernel has taken every record.
    ///
    /// # Errors
    /// [`KernelEnded`](crate::ErrorKind::KernelEnded) if the kernel has ended and left some records,
    /// [`KernelGaveUp`](crate::ErrorKind::KernelGaveUp) if a `recv` in the kernel passed its deadline, or
    /// [`Fault`](crate::ErrorKind::Fault) if a kernel faulted.
    pub fn close(self) -> Result<()> {
        self.ring.control.close();
        let last_lap = (1..=self.ring.capacity()).rev().map(|back| self.next.wrapping_sub(back));
        (self.ring.control.check_usable())
            .and_then(|()| {
                last_lap
                    .into_iter()
                    .try_for_each(|position| self.wait_for_receipt(position, Deadline::Forever))
            })
            .doing("closing a channel")
    }

    fn send_within(&mut self, mut records: &[T], deadline: Deadline) -> Result<()> {
        let Self { ring, .. } = self;
        ring.control
            .check_usable()
            .and_then(|()| ring.control.check_deadline())
            .doing("sending to a kernel")?;
        while !records.is_empty() {
            self.wait_for_receipt(self.next.wrapping_sub(self.ring.capacity()), deadline)
                .doing("sending to a kernel")?;
            let Self { ring, next } = self;
            let mut sent = 0;
            for record in records.iter().take(ANNOUNCE_EVERY) {
                if !ring.has_receipt(next.wrapping_sub(ring.capacity())) {
                    break;
                }
                ring.put(*next, record);
                (*next, sent) = (next.wrapping_add(1), sent + 1);
            }
            ring.control.add_to_count(sent as u64);
            records = &records[sent..];
        }
        Ok(())
    }

    #[inline]
    fn wait_for_receipt(&self, position: u64, deadline: Deadline) -> Result<()> {
        let (ring, control) = (&self.ring, &self.ring.control);
        // A thread that passed its deadline has drawn a position that no other thread will take, so the
        // receipt may never come.
        let look = || {
            if ring.has_receipt(position) { Some(Ok(())) } else { control.check_deadline().err().map(Err) }
        };
        if ring.has_receipt(position) {
            return Ok(());
        }
        control.watch(deadline, look)?.unwrap_or_else(|| Err(ErrorKind::KernelEnded.into()))
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        self.ring.control.close();
    }
}
