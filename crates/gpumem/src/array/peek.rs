//! Reading and writing beside a kernel that knows nothing of gpumem.

use gpumem_core::{Doing, Result, check_lengths};

use super::element::Element;
use super::slice::Slice;

impl<T: Element> Slice<T> {
    /// Copies the elements as they are now, without waiting for any kernel that is writing them.
    ///
    /// The result may be torn: part old and part new, even within one element. A kernel's stores may
    /// also stay in its registers until it ends, unless they are `volatile` or atomic. Only the array's
    /// allocation and first fill are waited for.
    ///
    /// # Errors
    /// [`LengthMismatch`](crate::ErrorKind::LengthMismatch) unless `to` is as long as the elements.
    pub fn peek(&self, to: &mut [T]) -> Result<()> {
        check_lengths(self.len(), to.len())
            .and_then(|()| self.buffer().peek(self.span.bytes(), bytemuck::cast_slice_mut(to)))
            .doing("peeking at an array")
    }

    /// Overwrites the elements now, without waiting for any kernel that is using them.
    ///
    /// A kernel is sure to see the change only through `volatile` or atomic loads. One that waits for it
    /// must be started with `spawn`.
    ///
    /// # Errors
    /// [`LengthMismatch`](crate::ErrorKind::LengthMismatch) unless `from` is as long as the elements.
    ///
    /// # Safety
    /// No host view of these elements is alive, and no other thread is copying them to the host.
    /// Every unfinished kernel that uses them keeps its promises while they change, byte by byte.
    pub unsafe fn poke(&self, from: &[T]) -> Result<()> {
        check_lengths(from.len(), self.len())
            // SAFETY: the caller promises that the host has no view, and that kernels bear the change.
            .and_then(|()| unsafe { self.buffer().poke(self.span.bytes(), bytemuck::cast_slice(from)) })
            .doing("poking an array")
    }
}
