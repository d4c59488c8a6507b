//! A heap for kernels, in ordinary device memory.

use std::marker::PhantomData;

use gpumem_core::{Argument, Doing, Mode, Result};

use super::bump::{self, Bump, Layout, bump_param};
use super::host::HostArena;
use crate::array::Element;
use crate::device::Stream;

/// Device memory in which kernels build lists, trees and runs, with a fixed number of roots `R` to find
/// them by. A root is usually a [`Link`](super::Link) or a [`Run`](super::Run).
///
/// It is also the parameter `gpumem::Arena<R>`, for which you pass `&mut arena`. Launches add to what is
/// there, until it is [reset](Self::reset).
///
/// ```cpp
#[doc = include_str!("../../examples/cuda/digits.cu")]
/// ```
///
/// ```
/// # use gpumem::{collect::*, *};
/// #[repr(C)]
/// #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
/// struct Digit {
///     value: u64,
///     next: Link<Digit>,
/// }
///
/// # sim::use_if_no_card();
/// # let gpu = Device::open(0)?;
/// # let ptx = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/cuda/digits.ptx"));
/// # let (stream, module) = (gpu.stream()?, gpu.load(ptx)?);
/// // SAFETY: `list_digits` has this signature, and checks every index and link.
/// let list_digits = unsafe { module.kernel::<(In<u32>, Arena<Link<Digit>>)>("list_digits")? };
/// let numbers = DeviceArray::from_slice(&stream, &[7, 409])?;
///
/// let mut arena = Arena::new(&stream, numbers.len(), 1024)?;
/// list_digits.launch(&stream, numbers.len(), (&numbers, &mut arena))?;
/// let host = arena.download()?;
/// let digits = host.list(host.roots()[1], |digit| digit.next).map(|digit| Ok(digit?.value));
/// assert_eq!(digits.collect::<Result<Vec<_>>>()?, [4, 0, 9]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug)]
pub struct Arena<R> {
    pub(crate) bump: Bump,
    root: PhantomData<R>,
}

/// The parameter `gpumem::ConstArena<R>`: an arena that the kernel only reads. Pass `&arena`.
#[derive(Debug)]
pub struct ConstArena<R>(PhantomData<R>);

bump_param!(Arena<T>, Mode::Write, from &mut Arena<T>);
bump_param!(ConstArena<T>, Mode::Read, from &Arena<T>);

impl<R: Element> Arena<R> {
    /// Allocates an empty one, with `roots` roots that are all zeros and room for `capacity` bytes more.
    ///
    /// # Errors
    /// [`TooLarge`](crate::ErrorKind::TooLarge), [`OutOfMemory`](crate::ErrorKind::OutOfMemory) or
    /// [`OverLimit`](crate::ErrorKind::OverLimit) if the memory cannot be allocated.
    pub fn new(stream: &Stream, roots: usize, capacity: usize) -> Result<Self> {
        Self::allocate(stream, Layout::with_roots::<R>(roots), capacity, None)
    }

    /// Like [`new`](Self::new), for one that [grows](Self::grow) in place up to `max_capacity` bytes, also while a
    /// graph or a worker has it. Its memory is that of a [`GrowableArray`](crate::GrowableArray), so it takes at least 2 MiB.
    ///
    /// # Errors
    /// [`OverMaximum`](crate::ErrorKind::OverMaximum), [`OutOfAddresses`](crate::ErrorKind::OutOfAddresses), and
    /// those of [`new`](Self::new).
    pub fn with_max_capacity(
        stream: &Stream,
        roots: usize,
        capacity: usize,
        max_capacity: usize,
    ) -> Result<Self> {
        Self::allocate(stream, Layout::with_roots::<R>(roots), capacity, Some(max_capacity))
    }

    fn allocate(
        stream: &Stream,
        layout: Result<Layout>,
        capacity: usize,
        max_capacity: Option<usize>,
    ) -> Result<Self> {
        let bump = layout.and_then(|layout| Bump::new(stream, layout, capacity, max_capacity));
        Ok(Self { bump: bump.doing("allocating an arena")?, root: PhantomData })
    }

    /// Allocates a copy of what the host has built, with room for `spare` bytes more. Its links stay valid.
    ///
    /// # Errors
    /// [`TooLarge`](crate::ErrorKind::TooLarge), [`OutOfMemory`](crate::ErrorKind::OutOfMemory) or
    /// [`OverLimit`](crate::ErrorKind::OverLimit) if the memory cannot be allocated.
    pub fn from_host(stream: &Stream, from: &HostArena<R>, spare: usize) -> Result<Self> {
        let layout = Layout { nodes: None, ..from.layout };
        let mut arena = Self::allocate(stream, Ok(layout), from.used().saturating_add(spare), None)?;
        let mut to = arena.bump.memory.slice_mut(..from.bytes().len());
        to.copy_from_slice(stream, from.bytes()).doing("uploading an arena").map(|()| arena)
    }

    /// The bytes that it has for allocations.
    pub fn capacity(&self) -> usize {
        self.bump.capacity()
    }

    /// Queues making room for at least `capacity` bytes. The contents and their links stay, and so does an overflow.
    ///
    /// One from [`with_max_capacity`](Self::with_max_capacity) grows in place, and its graphs and workers get the new
    /// room too. Any other moves to a larger block, which it cannot do while a graph or a worker has it.
    ///
    /// # Errors
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if it cannot move, [`OverMaximum`](crate::ErrorKind::OverMaximum),
    /// [`TooLarge`](crate::ErrorKind::TooLarge), [`OutOfMemory`](crate::ErrorKind::OutOfMemory) or
    /// [`OverLimit`](crate::ErrorKind::OverLimit). It is then as it was.
    pub fn grow(&mut self, stream: &Stream, capacity: usize) -> Result<()> {
        self.bump.grow(stream, capacity).doing("growing an arena")
    }

    /// Waits for the launches that write it, and gives the bytes that are allocated.
    ///
    /// # Errors
    /// [`Overflow`](crate::ErrorKind::Overflow) if an allocation has failed since the last reset, or
    /// [`Fault`](crate::ErrorKind::Fault) if a kernel faulted.
    pub fn used(&self) -> Result<usize> {
        self.bump.used().doing("reading an arena")
    }

    /// Queues freeing all that is in it, and zeroing its roots.
    ///
    /// # Errors
    /// [`WrongDevice`](crate::ErrorKind::WrongDevice) if the stream is of another device, or
    /// [`Busy`](crate::ErrorKind::Busy) if a spawned kernel has the arena.
    pub fn reset(&mut self, stream: &Stream) -> Result<()> {
        self.bump.reset(stream).doing("resetting an arena")
    }

    /// Waits for the launches that write it, and brings the used part to the host in one copy.
    ///
    /// # Errors
    /// [`Overflow`](crate::ErrorKind::Overflow) if an allocation has failed since the last reset,
    /// [`OutOfMemory`](crate::ErrorKind::OutOfMemory) or [`OverLimit`](crate::ErrorKind::OverLimit) if there
    /// is no mapped memory for the copy, or [`Fault`](crate::ErrorKind::Fault) if a kernel faulted.
    pub fn download(&self) -> Result<HostArena<R>> {
        self.copy_to_host().doing("downloading an arena")
    }

    fn copy_to_host(&self) -> Result<HostArena<R>> {
        let (Bump { memory, layout, .. }, mut used) = (&self.bump, self.bump.used()?);
        loop {
            let host = HostArena::copy_of(&memory.slice(..layout.first + used), *layout)?;
            // A worker or another thread's graph may have allocated between reading the count and copying. The copy
            // has a count of its own. They may never stop, so the next copy takes more than that.
            let copied = self.bump.used_by(bytemuck::pod_read_unaligned(&host.bytes()[..16]))?;
            if copied <= used {
                return Ok(host.finished(layout.first + copied, None));
            }
            used = self.bump.capacity().min(2 * copied);
        }
    }

    /// Resets it and calls `fill`, which launches the kernels, and waits for them. After an overflow it
    /// grows and does all that again, so `fill` must be repeatable, and empty any other output itself. For a
    /// kernel that cannot be repeated, see [`WorkQueue::set_fan_out`](super::WorkQueue::set_fan_out).
    ///
    /// # Errors
    /// Any error that `fill` returns, [`Overflow`](crate::ErrorKind::Overflow) if it is at its maximum or a
    /// graph keeps it from [growing](Self::grow), and [`TooLarge`](crate::ErrorKind::TooLarge),
    /// [`OutOfMemory`](crate::ErrorKind::OutOfMemory) or [`OverLimit`](crate::ErrorKind::OverLimit) if the
    /// memory cannot be allocated.
    pub fn build(&mut self, stream: &Stream, fill: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        bump::build(self, |arena| &mut arena.bump, stream, fill)
    }
}
