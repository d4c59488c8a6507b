//! Fills and copies.

use std::mem::MaybeUninit;

use gpumem_core::{Doing, ErrorKind, Result, check_lengths};

use super::element::Element;
use super::slice::Slice;
use crate::device::Stream;

impl<T: Element> Slice<T> {
    /// Queues setting every element to `value`.
    ///
    /// # Errors
    /// Only [the general ones](crate#errors).
    pub fn fill(&mut self, stream: &Stream, value: T) -> Result<()> {
        self.about(stream.0.fill(self.region(), bytemuck::bytes_of(&value))).doing("filling an array")
    }

    /// Queues a copy from an array or a view of any kind.
    ///
    /// The two may be on different devices, and `stream` on either. The copy is then direct if the cards
    /// have peer access, and the first one between them may wait for every kernel on both.
    ///
    /// # Errors
    /// [`ErrorKind::LengthMismatch`].
    pub fn copy_from(&mut self, stream: &Stream, from: &Self) -> Result<()> {
        let (source, target) = (from.buffer().device(), self.buffer().device());
        let copy = check_lengths(from.len(), self.len()).and_then(|()| {
            if source == target {
                stream.0.copy(from.region(), self.region())
            } else {
                stream.0.copy_across((source, from.region()), (target, self.region()))
            }
        });
        self.about(copy).doing("copying between arrays")
    }

    /// Copies from the host, and has finished with `from` on return.
    ///
    /// Later work on any stream sees the new elements. If earlier work is still using these, a copy
    /// of up to 8 MiB is queued on `stream`, and a larger one waits for that work.
    ///
    /// # Errors
    /// [`ErrorKind::LengthMismatch`].
    pub fn copy_from_slice(&mut self, stream: &Stream, from: &[T]) -> Result<()> {
        let copy = check_lengths(from.len(), self.len())
            .and_then(|()| stream.0.upload(bytemuck::cast_slice(from), self.region()));
        self.about(copy).doing("copying from the host")
    }

    /// Waits for the operations that write these elements, and copies them to the host.
    ///
    /// # Errors
    /// [`ErrorKind::LengthMismatch`], or [`ErrorKind::Fault`] if a kernel faulted.
    pub fn copy_to_slice(&self, to: &mut [T]) -> Result<()> {
        let copy = check_lengths(self.len(), to.len())
            .and_then(|()| self.buffer().download(self.span.bytes(), bytemuck::cast_slice_mut(to)));
        self.about(copy).doing("copying to the host")
    }

    /// The same into mapped memory. It is over when this returns.
    pub(crate) fn copy_to_mapped(&self, to: &Self) -> Result<()> {
        self.buffer().download_to_mapped(self.span.bytes(), to.region())
    }

    /// Like [`copy_to_slice`](Self::copy_to_slice), into a new vector.
    ///
    /// # Errors
    /// [`ErrorKind::OutOfMemory`], or [`ErrorKind::Fault`] if a kernel faulted.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let (mut vec, bytes) = (Vec::<T>::new(), self.span.bytes().len());
        vec.try_reserve_exact(self.len())
            .map_err(|_| ErrorKind::OutOfMemory { bytes })
            .doing("copying to the host")?;
        // SAFETY: the vector has room for these bytes. A successful download has written them all,
        // and any bytes are valid elements.
        unsafe {
            let spare = std::slice::from_raw_parts_mut(vec.as_mut_ptr().cast::<MaybeUninit<u8>>(), bytes);
            self.buffer().download_fresh(self.span.bytes(), spare).doing("copying to the host")?;
            vec.set_len(self.len());
        }
        Ok(vec)
    }
}
