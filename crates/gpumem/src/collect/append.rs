//! A flat output of unknown length.

use std::marker::PhantomData;

use gpumem_core::{Argument, Doing, Mode, Result};

use super::bump::{self, Bump, Layout, bump_param};
use super::memory::check_maximum;
use crate::array::{Element, View, bytes_for};
use crate::device::Stream;

/// The parameter `gpumem::Append<T>`. Pass `&mut buffer`.
#[derive(Debug)]
pub struct Append<T>(PhantomData<T>);

/// Device memory that a kernel's threads push values to, in an arbitrary order.
///
/// Launches add to what is there, until it is [cleared](Self::clear).
///
/// ```
/// # use gpumem::{collect::*, *};
/// # sim::use_if_no_card();
/// # let gpu = Device::open(0)?;
/// # let ptx = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/cuda/digits.ptx"));
/// # let (stream, module) = (gpu.stream()?, gpu.load(ptx)?);
/// // SAFETY: `keep_even` has this signature, and checks every index.
/// let keep_even = unsafe { module.kernel::<(In<u32>, Append<u32>)>("keep_even")? };
/// let numbers = DeviceArray::from_slice(&stream, &[3, 8, 5, 2])?;
///
/// let mut even = AppendBuffer::new(&stream, 1)?;
/// even.build(&stream, |even| keep_even.launch(&stream, numbers.len(), (&numbers, even)))?;
/// assert_eq!(even.filled()?.host()?.iter().sum::<u32>(), 10);
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug)]
pub struct AppendBuffer<T> {
    bump: Bump,
    element: PhantomData<T>,
}

bump_param!(Append<T>, Mode::Write, from &mut AppendBuffer<T>);

impl<T: Element> AppendBuffer<T> {
    /// Allocates an empty one with room for `capacity` elements.
    ///
    /// # Errors
    /// [`TooLarge`](crate::ErrorKind::TooLarge), [`OutOfMemory`](crate::ErrorKind::OutOfMemory) or
    /// [`OverLimit`](crate::ErrorKind::OverLimit) if the memory cannot be allocated.
    pub fn new(stream: &Stream, capacity: usize) -> Result<Self> {
        Self::allocate(stream, capacity, None)
    }

    /// Like [`new`](Self::new), for one that [grows](Self::grow) in place up to `max_capacity` elements, also while a
    /// graph or a worker has it. Its memory is that of a [`GrowableArray`](crate::GrowableArray), so it takes at least 2 MiB.
    ///
    /// # Errors
    /// [`OverMaximum`](crate::ErrorKind::OverMaximum), [`OutOfAddresses`](crate::ErrorKind::OutOfAddresses), and
    /// those of [`new`](Self::new).
    pub fn with_max_capacity(stream: &Stream, capacity: usize, max_capacity: usize) -> Result<Self> {
        Self::allocate(stream, capacity, Some(max_capacity))
    }

    fn allocate(stream: &Stream, capacity: usize, max_capacity: Option<usize>) -> Result<Self> {
        let new = || {
            check_maximum(capacity, max_capacity)?;
            let max_bytes = max_capacity.map(|most| most.saturating_mul(size_of::<T>()));
            Bump::new(stream, Layout::with_roots::<T>(0)?, bytes_for::<T>(capacity)?, max_bytes)
        };
        Ok(Self { bump: new().doing("allocating an append buffer")?, element: PhantomData })
    }

    /// Queues making room for at least `capacity` elements. What was pushed stays, and so does an overflow.
    ///
    /// # Errors
    /// Those of [`Arena::grow`](super::Arena::grow), which grows in the same way.
    pub fn grow(&mut self, stream: &Stream, capacity: usize) -> Result<()> {
        check_maximum(capacity, self.bump.max_capacity.map(|bytes| bytes / size_of::<T>()))
            .and_then(|()| self.bump.grow(stream, bytes_for::<T>(capacity)?))
            .doing("growing an append buffer")
    }

    /// How many elements it has room for.
    pub fn capacity(&self) -> usize {
        self.bump.capacity() / size_of::<T>()
    }

    /// Queues emptying it, which also forgets an overflow.
    ///
    /// # Errors
    /// [`WrongDevice`](crate::ErrorKind::WrongDevice) if the stream is of another device, or
    /// [`Busy`](crate::ErrorKind::Busy) if a spawned kernel has the buffer.
    pub fn clear(&mut self, stream: &Stream) -> Result<()> {
        self.bump.reset(stream).doing("clearing an append buffer")
    }

    /// Waits for the launches that push, and gives what they have pushed: for a host view, a copy or
    /// another kernel.
    ///
    /// # Errors
    /// [`Overflow`](crate::ErrorKind::Overflow) if a push has failed since the buffer was last cleared, or
    /// [`Fault`](crate::ErrorKind::Fault) if a kernel faulted.
    pub fn filled(&self) -> Result<View<'_, T>> {
        let first = self.bump.layout.first;
        let filled =
            self.bump.used().and_then(|used| self.bump.memory.slice(first..first + used).into_cast());
        filled.doing("reading an append buffer")
    }

    /// Clears it and calls `fill`, which launches the kernels, and waits for them. After an overflow it
    /// grows and does all that again, so `fill` must be repeatable, and empty any other output itself. For a
    /// kernel that cannot be repeated, see [`WorkQueue::set_fan_out`](super::WorkQueue::set_fan_out).
    ///
    /// # Errors
    /// Any error that `fill` returns, [`Overflow`](crate::ErrorKind::Overflow) if it is at its maximum or a
    /// graph keeps it from [growing](Self::grow), and [`TooLarge`](crate::ErrorKind::TooLarge),
    /// [`OutOfMemory`](crate::ErrorKind::OutOfMemory) or [`OverLimit`](crate::ErrorKind::OverLimit) if the
    /// memory cannot be allocated.
    pub fn build(&mut self, stream: &Stream, fill: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        bump::build(self, |buffer| &mut buffer.bump, stream, fill)
    }
}
