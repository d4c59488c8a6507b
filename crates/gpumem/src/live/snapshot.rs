//! The latest whole frame from a running kernel. `gpumem/snapshot.cuh` gives the steps.
//!
//! Invariant: the host owns a slot from the message that announces the slot until the message that returns
//! it. A [`Frame`] borrows its [`Snapshots`] exclusively, and only a later call of `latest` returns the
//! frame's slot, so the kernel never writes a frame that the host can read.

use std::marker::PhantomData;
use std::ops::Deref;
use std::time::Duration;

use gpumem_core::{Deadline, Doing, ErrorKind, Result};

use super::from_host::{Sender, channel_to_device};
use super::to_host::{Receiver, channel_to_host};
use crate::array::{DeviceArray, Element, MappedArray};
use crate::device::Stream;
use crate::kernel::{KernelEnd, one_launch_param};

/// One slot is for the host to read, one for the kernel to write, and one is in between. The final frame has
/// one more slot, which is never returned.
const REUSED_SLOTS: u32 = 3;
const SLOTS: usize = REUSED_SLOTS as usize + 1;
/// The size of `Publisher::State` in `gpumem/snapshot.cuh`.
const STATE_WORDS: usize = 1 + 2 * SLOTS;
/// Far more than there are slots. The kernel reads the host's count across the bus only when the ring looks
/// full, and a large ring keeps that rare.
const RING_CAPACITY: usize = 256;

/// Allocates mapped frames of `len` elements for one launch to publish.
///
/// ```
/// # use gpumem::{live::*, *};
/// # sim::use_if_no_card();
/// # let gpu = Device::open(0)?;
/// # let ptx = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/cuda/squares.ptx"));
/// # let (stream, module) = (gpu.stream()?, gpu.load(ptx)?);
/// // SAFETY: the kernel has this signature, and gets one thread.
/// let kernel = unsafe { module.kernel::<(Publisher<u32>, u32)>("publish_squares")? };
/// let (publisher, mut frames) = snapshots(&stream, 1)?;
/// kernel.spawn(1, (publisher, 10))?;
/// let mut last = 0;
/// while let Some(frame) = frames.latest()? {
///     assert_eq!(u64::from(frame[0]), frame.number().pow(2));
///     last = frame.number();
/// }
/// assert_eq!(last, 10);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// [`TooLarge`](crate::ErrorKind::TooLarge), [`OutOfMemory`](crate::ErrorKind::OutOfMemory) or
/// [`OverLimit`](crate::ErrorKind::OverLimit) if the memory cannot be allocated.
pub fn snapshots<T: Element>(stream: &Stream, len: usize) -> Result<(Publisher<T>, Snapshots<T>)> {
    let (to_host, announcements) = channel_to_host(stream, RING_CAPACITY)?;
    let (mut returns, from_host) = channel_to_device(stream, RING_CAPACITY)?;
    (0..REUSED_SLOTS).try_for_each(|slot| returns.send(slot))?;
    let state = DeviceArray::<u64>::zeros(stream, STATE_WORDS)?;
    let frames = MappedArray::unfilled(stream, len.saturating_mul(SLOTS))?;
    let end = to_host
        .end
        .followed_by(from_host.end)
        .pointing_to(state.shared_buffer())
        .pointing_to(frames.shared_buffer());
    Ok((
        Publisher { end: end.with_number(len), element: PhantomData },
        Snapshots { announcements, returns, frames, held: None },
    ))
}

/// The kernel's end of [`snapshots`], and the parameter `gpumem::Publisher<T>`. Pass it by value.
#[derive(Debug)]
pub struct Publisher<T> {
    end: KernelEnd,
    element: PhantomData<T>,
}

one_launch_param!(Publisher<T>, 11 words);

/// The host's end of [`snapshots`]. The kernel never waits for the host, and skips frames while no slot is
/// free.
#[derive(Debug)]
pub struct Snapshots<T: Element> {
    /// Each announcement is a frame's number and the frame's slot.
    announcements: Receiver<[u64; 2]>,
    returns: Sender<u32>,
    frames: MappedArray<T>,
    /// The slot of the frame that the caller was last given.
    held: Option<u32>,
}

/// One whole frame. It derefs to its elements.
///
/// The elements are in pinned memory. To copy them with cudarc, pass `&frame` itself and not the slice, or
/// cudarc does not wait for the copy.
#[derive(Debug, Clone, Copy)]
pub struct Frame<'a, T> {
    number: u64,
    elements: &'a [T],
}

impl<T: Element> Snapshots<T> {
    /// Waits for a frame that is newer than the last, and gives the latest. `None` means that the kernel
    /// has ended, and its final frame has been taken.
    ///
    /// # Errors
    /// [`ErrorKind::Fault`] if a kernel faulted.
    pub fn latest(&mut self) -> Result<Option<Frame<'_, T>>> {
        self.latest_within(Deadline::Forever)
    }

    /// Like [`latest`](Self::latest), but does not wait.
    ///
    /// # Errors
    /// [`NotReady`](crate::ErrorKind::NotReady) if there is no new frame yet, or
    /// [`Fault`](crate::ErrorKind::Fault) if a kernel faulted.
    pub fn try_latest(&mut self) -> Result<Option<Frame<'_, T>>> {
        self.latest_within(Deadline::Poll)
    }

    /// Like [`latest`](Self::latest), but waits for at most `timeout`.
    ///
    /// # Errors
    /// [`TimedOut`](crate::ErrorKind::TimedOut) if the time runs out, or [`Fault`](crate::ErrorKind::Fault)
    /// if a kernel faulted.
    pub fn latest_timeout(&mut self, timeout: Duration) -> Result<Option<Frame<'_, T>>> {
        self.latest_within(Deadline::at_most(timeout))
    }

    fn latest_within(&mut self, deadline: Deadline) -> Result<Option<Frame<'_, T>>> {
        self.hold(None)?;
        let Some(first) = self.announcements.reader.recv(deadline)? else { return Ok(None) };
        // Collect the announcements before returning any slot. Each returned slot lets the kernel announce
        // another frame, so a fast kernel could otherwise keep us here for ever.
        let all: Vec<_> = std::iter::once(first)
            .chain(std::iter::from_fn(|| self.announcements.reader.take_next()))
            .collect();
        all.iter().try_for_each(|&[_, slot]| self.hold(Some(slot as u32)))?;

        let ([number, slot], len) = (all[all.len() - 1], self.frames.len() / SLOTS);
        if slot >= SLOTS as u64 {
            return Err(ErrorKind::invalid("the kernel has overwritten its publisher"))
                .doing("taking a snapshot");
        }
        // SAFETY: the slot is in the array. The kernel has announced the slot, and gets it back only
        // through another exclusive borrow of `self`.
        let elements = unsafe {
            std::slice::from_raw_parts(self.frames.host_pointer().add(slot as usize * len).as_ptr(), len)
        };
        Ok(Some(Frame { number, elements }))
    }

    /// Holds `slot` from now on, and returns the previously held slot to the kernel.
    fn hold(&mut self, slot: Option<u32>) -> Result<()> {
        match std::mem::replace(&mut self.held, slot) {
            Some(before @ ..REUSED_SLOTS) => self.returns.send(before),
            _ => Ok(()),
        }
    }
}

impl<T> Frame<'_, T> {
    /// The number that the kernel published it under.
    pub fn number(&self) -> u64 {
        self.number
    }
}

impl<T> Deref for Frame<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        self.elements
    }
}
