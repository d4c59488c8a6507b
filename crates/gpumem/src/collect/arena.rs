//! A heap for kernels, in ordinary device memory.

use std::marker::PhantomData;

use gpumem_core::{Doing, Mode, Result};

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
/// # let (stream, module) = (gpu.stream()?, gpu.load(include_str!("../../examples/cuda/digits.ptx"))?);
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
        let bump = Layout::with_roots::<R>(roots).and_then(|layout| Bump::new(stream, layout, capacity));
        Ok(Self { bump: bump.doing("allocating an arena")?, root: PhantomData })
    }

    /// Allocates a copy of what the host has built, with room for `spare` bytes more. Its links stay valid.
    ///
    /// # Errors
    /// [`TooLarge`](crate::ErrorKind::TooLarge), [`OutOfMemory`](crate::ErrorKind::OutOfMemory) or
    /// [`OverLimit`](crate::ErrorKind::OverLimit) if the memory cannot be allocated.
    pub fn from_host(stream: &Stream, from: &HostArena<R>, spare: usize) -> Result<Self> {
        let mut arena = Self::new(stream, from.roots().len(), from.used().saturating_add(spare))?;
        let mut to = arena.bump.memory.slice_mut(..from.bytes().len());
        to.copy_from_slice(stream, from.bytes()).doing("uploading an arena").map(|()| arena)
    }

    /// The bytes that it has for allocations.
    pub fn capacity(&self) -> usize {
        self.bump.capacity()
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
            // Another thread's graph may have allocated between reading the count and copying. The copy has a
            // count of its own, and is whole only if the two agree.
            let copied = self.bump.used_by(bytemuck::pod_read_unaligned(&host.bytes()[..16]))?;
            if std::mem::replace(&mut used, copied) == copied {
                return Ok(host);
            }
        }
    }

    /// Resets it and calls `fill`, which launches the kernels, and waits for them. After an overflow it
    /// grows and does all that again, so `fill` must be repeatable, and empty any other output itself.
    ///
    /// # Errors
    /// Any error that `fill` returns, [`Overflow`](crate::ErrorKind::Overflow) if it cannot grow because a
    /// graph has it, and [`TooLarge`](crate::ErrorKind::TooLarge),
    /// [`OutOfMemory`](crate::ErrorKind::OutOfMemory) or [`OverLimit`](crate::ErrorKind::OverLimit) if the
    /// memory cannot be allocated.
    pub fn build(&mut self, stream: &Stream, fill: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        bump::build(self, |arena| &mut arena.bump, stream, fill)
    }
}
