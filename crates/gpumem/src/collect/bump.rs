//! The host's half of the bump allocator under arenas and append buffers. `gpumem/bump.cuh` states the layout
//! and the invariant.
//!
//! Kernels take pieces by adding to a byte count at the start of the memory, and keep counting past the end.
//! So the host learns from the count both how much is used and, after an overflow, how much was needed.

use std::sync::Arc;

use gpumem_core::{Argument, ErrorKind, MAX_ALIGN, Mode, Result};

use crate::array::{DeviceArray, Element, bytes_for};
use crate::device::Stream;

/// How a bump allocator's memory is divided: a header, then the roots, then the pieces.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Layout {
    /// The number of roots.
    pub(super) roots: usize,
    /// The offset of the first piece, in bytes.
    pub(crate) first: usize,
}

#[derive(Debug)]
pub(crate) struct Bump {
    pub(crate) memory: DeviceArray<u8>,
    pub(crate) layout: Layout,
    /// The parameter's value: the address, the offsets of the first piece and of the end, and the number of
    /// roots.
    words: [u64; 4],
}

impl Layout {
    pub(crate) const HEADER: usize = MAX_ALIGN;

    pub(crate) fn with_roots<R: Element>(roots: usize) -> Result<Self> {
        Ok(Self { roots, first: Self::HEADER + bytes_for::<R>(roots)?.next_multiple_of(MAX_ALIGN) })
    }
}

impl Bump {
    pub(super) fn new(stream: &Stream, layout: Layout, capacity: usize) -> Result<Self> {
        let memory = DeviceArray::unfilled(stream, layout.first.saturating_add(capacity))?;
        let words = [memory.device_address(), layout.first as u64, memory.len() as u64, layout.roots as u64];
        let mut bump = Self { memory, layout, words };
        bump.reset(stream).map(|()| bump)
    }

    #[inline]
    pub(super) fn argument(&self, mode: Mode) -> Argument<'_> {
        Argument::described(bytemuck::bytes_of(&self.words), self.memory.region(), mode)
    }

    pub(super) fn capacity(&self) -> usize {
        self.memory.len() - self.layout.first
    }

    /// Queues zeroing the header and the roots, which frees every piece.
    pub(super) fn reset(&mut self, stream: &Stream) -> Result<()> {
        self.memory.slice_mut(..self.layout.first).fill(stream, 0)
    }

    /// Waits for the launches that write the memory, and gives the bytes that they have taken.
    pub(super) fn used(&self) -> Result<usize> {
        let mut counts = [0_u64; 2];
        self.memory.slice(..16).copy_to_slice(bytemuck::bytes_of_mut(&mut counts))?;
        self.used_by(counts)
    }

    /// The bytes that are taken according to `counts`, a copy of the header's two words. Fails after an
    /// overflow.
    pub(super) fn used_by(&self, counts: [u64; 2]) -> Result<usize> {
        let (needed, capacity) = (counts[0].max(counts[1]) as usize, self.capacity());
        if needed <= capacity { Ok(needed) } else { Err(ErrorKind::Overflow { needed, capacity }.into()) }
    }
}

/// Empties the owner's memory and calls `fill`. After each overflow, replaces the memory by a larger one and
/// calls `fill` again.
pub(super) fn build<Owner>(
    owner: &mut Owner,
    bump_of: fn(&mut Owner) -> &mut Bump,
    stream: &Stream,
    mut fill: impl FnMut(&mut Owner) -> Result<()>,
) -> Result<()> {
    bump_of(owner).reset(stream)?;
    loop {
        fill(owner)?;
        let bump = bump_of(owner);
        let Err(error) = bump.used() else { return Ok(()) };
        let &ErrorKind::Overflow { needed, capacity } = error.kind() else { return Err(error) };
        // A graph would go on writing the old memory.
        if Arc::strong_count(bump.memory.shared_buffer()) > 1 {
            return Err(error);
        }
        // A kernel that stops at its first null link reports a need just above the capacity, so grow at least
        // twofold.
        *bump = Bump::new(stream, bump.layout, needed.max(2 * capacity))?;
    }
}

/// Implements the argument traits for the parameter `$param`, whose argument `$arg` has a [`Bump`] in its
/// field `bump`. The launch uses all of that memory in `$mode`.
macro_rules! bump_param {
    ($param:ident<T>, $mode:expr, from $arg:ty) => {
        const _: () = {
            use gpumem_core::Argument;
            use $crate::kernel::KernelEnd;
            use $crate::kernel::sealed::{Arg, Class, Param, RawArg, Reach};

            impl<T: Element> Param for $param<T> {
                const SIZE: usize = size_of::<[u64; 4]>();
                const CLASS: Class = Class::Ordinary;
            }

            impl<T: Element> Arg<$param<T>> for $arg {
                #[inline]
                fn typed(&self) -> Argument<'_> {
                    self.bump.argument($mode)
                }

                fn reach(&self) -> Reach<'_> {
                    Reach::Array(self.bump.memory.held($mode))
                }

                fn live_end(&self) -> Option<&KernelEnd> {
                    None
                }
            }

            impl<T: Element> RawArg for $arg {
                const CLASS: Class = Class::Ordinary;

                #[inline]
                fn raw(&self) -> Argument<'_> {
                    self.bump.argument($mode)
                }

                fn raw_reach(&self) -> Reach<'_> {
                    Reach::Array(self.bump.memory.held($mode))
                }
            }
        };
    };
}
pub(super) use bump_param;
