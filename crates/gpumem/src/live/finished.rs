//! A mapped output that the host reads chunk by chunk, while the rest is being computed.
//! `gpumem/finished.cuh` gives the steps.
//!
//! Invariant: the kernel never writes a chunk after sending the chunk's index. So the host reads a received
//! chunk in place, with no host lock.

use std::marker::PhantomData;
use std::time::Duration;

use gpumem_core::{Deadline, Doing, Result};

use super::to_host::{Receiver, channel_to_host};
use crate::array::{DeviceArray, Element, MappedArray, check_chunk_len, until_an_error};
use crate::device::Stream;
use crate::kernel::{KernelEnd, one_launch_param};

/// Allocates `len` mapped elements for one launch to fill, in chunks of `chunk_len`.
///
/// ```
/// # use gpumem::{live::*, *};
/// # sim::use_if_no_card();
/// # let gpu = Device::open(0)?;
/// # let ptx = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/cuda/squares.ptx"));
/// # let (stream, module) = (gpu.stream()?, gpu.load(ptx)?);
/// // SAFETY: the kernel has this signature, and gets one thread.
/// let kernel = unsafe { module.kernel::<(Output<u32>,)>("write_squares")? };
/// let (output, mut chunks) = finished_ranges(&stream, 4, 2)?;
/// kernel.spawn(1, (output,))?;
/// assert_eq!(chunks.recv()?, Some((0, &[0, 1][..])));
/// assert_eq!(chunks.recv()?, Some((2, &[4, 9][..])));
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// [`InvalidInput`](crate::ErrorKind::InvalidInput) unless there are at most 2^30 chunks of at least one
/// element, and [`TooLarge`](crate::ErrorKind::TooLarge), [`OutOfMemory`](crate::ErrorKind::OutOfMemory) or
/// [`OverLimit`](crate::ErrorKind::OverLimit) if the memory cannot be allocated.
pub fn finished_ranges<T: Element>(
    stream: &Stream,
    len: usize,
    chunk_len: usize,
) -> Result<(Output<T>, FinishedRanges<T>)> {
    check_chunk_len(chunk_len).doing("making an output")?;
    let count = len.div_ceil(chunk_len);
    let (to_host, chunks) = channel_to_host(stream, count.max(1))?;
    let (counters, array) = (DeviceArray::<u64>::zeros(stream, count)?, MappedArray::unfilled(stream, len)?);
    let end = to_host.end.pointing_to(counters.shared_buffer()).pointing_to(array.shared_buffer());
    Ok((
        Output { end: end.with_number(len).with_number(chunk_len), element: PhantomData },
        FinishedRanges { chunks, array, chunk_len },
    ))
}

/// The kernel's end of [`finished_ranges`], and the parameter `gpumem::Output<T>`. Pass it by value.
#[derive(Debug)]
pub struct Output<T> {
    end: KernelEnd,
    element: PhantomData<T>,
}

one_launch_param!(Output<T>, 8 words);

/// The host's end of [`finished_ranges`]. It gets each chunk once, in the order in which the chunks are
/// finished.
///
/// The chunks are in pinned memory, so pass them to cudarc's copies through `with_cudarc::synced`, or cudarc
/// does not wait for the copy.
#[derive(Debug)]
pub struct FinishedRanges<T: Element> {
    chunks: Receiver<u64>,
    array: MappedArray<T>,
    chunk_len: usize,
}

impl<T: Element> FinishedRanges<T> {
    /// Waits for a chunk, and gives its first element's index and its elements. `None` means that the
    /// kernel has ended, and has finished no others.
    ///
    /// # Errors
    /// [`Fault`](crate::ErrorKind::Fault) if a kernel faulted.
    pub fn recv(&mut self) -> Result<Option<(usize, &[T])>> {
        next(&mut self.chunks, &self.array, self.chunk_len, Deadline::Forever)
    }

    /// Like [`recv`](Self::recv), but does not wait.
    ///
    /// # Errors
    /// [`NotReady`](crate::ErrorKind::NotReady) if no chunk is finished yet, or
    /// [`Fault`](crate::ErrorKind::Fault) if a kernel faulted.
    pub fn try_recv(&mut self) -> Result<Option<(usize, &[T])>> {
        next(&mut self.chunks, &self.array, self.chunk_len, Deadline::Poll)
    }

    /// Like [`recv`](Self::recv), but waits for at most `timeout`.
    ///
    /// # Errors
    /// [`TimedOut`](crate::ErrorKind::TimedOut) if the time runs out, or [`Fault`](crate::ErrorKind::Fault)
    /// if a kernel faulted.
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Option<(usize, &[T])>> {
        next(&mut self.chunks, &self.array, self.chunk_len, Deadline::at_most(timeout))
    }

    /// Receives until the end or until after the first error. The chunks can be kept side by side.
    pub fn iter(&mut self) -> impl Iterator<Item = Result<(usize, &[T])>> {
        let Self { chunks, array, chunk_len } = self;
        let array = &*array;
        until_an_error(move || next(chunks, array, *chunk_len, Deadline::Forever))
    }

    /// The whole output, as an ordinary array. Like dropping, this sets the kernel's `cancelled()`.
    pub fn into_array(self) -> MappedArray<T> {
        self.array
    }
}

/// Receives a chunk's index, checks it, and gives the chunk's start and elements.
fn next<'a, T: Element>(
    chunks: &mut Receiver<u64>,
    array: &'a MappedArray<T>,
    chunk_len: usize,
    deadline: Deadline,
) -> Result<Option<(usize, &'a [T])>> {
    let Some(chunk) = chunks.reader.recv(deadline)? else { return Ok(None) };
    let start = (chunk as usize).saturating_mul(chunk_len);
    let len = array.try_slice(start..)?.len().min(chunk_len);
    // SAFETY: the range is in the array. The kernel has finished the chunk and will not write it again,
    // and no other operation can reach the array while its `FinishedRanges` is borrowed.
    Ok(Some((start, unsafe { std::slice::from_raw_parts(array.host_pointer().add(start).as_ptr(), len) })))
}
