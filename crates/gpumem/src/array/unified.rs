//! Steering the pages of a unified array.

use std::ops::RangeBounds;

use gpumem_core::{Advice, Doing, Location, Result};

use super::element::Element;
use super::owned::UnifiedArray;
use crate::device::Stream;

impl<T: Element> UnifiedArray<T> {
    /// Queues moving a range's pages, which is faster than faulting them in one by one.
    ///
    /// It counts as a read, so it follows the range's writers and other readers do not wait for it.
    ///
    /// # Errors
    /// [`OutOfRange`](crate::ErrorKind::OutOfRange) unless the range lies within the array,
    /// [`WrongDevice`](crate::ErrorKind::WrongDevice) if the stream is of another device,
    /// [`Locked`](crate::ErrorKind::Locked) if a host view, a loan or a lease of the elements is in the way,
    /// or [`Busy`](crate::ErrorKind::Busy) if a spawned kernel has the elements.
    #[doc(alias("cudaMemPrefetchAsync", "cuMemPrefetchAsync"))]
    pub fn prefetch(&self, stream: &Stream, range: impl RangeBounds<usize>, to: Location) -> Result<()> {
        self.try_slice(range)
            .and_then(|view| stream.0.prefetch(view.region(), to))
            .doing("prefetching an array")
    }

    /// Tells the driver how a range will be used. It applies at once, and to whole pages.
    ///
    /// # Errors
    /// [`OutOfRange`](crate::ErrorKind::OutOfRange) unless the range lies within the array.
    #[doc(alias("cudaMemAdvise", "cuMemAdvise"))]
    pub fn advise(&self, range: impl RangeBounds<usize>, advice: Advice) -> Result<()> {
        self.try_slice(range).and_then(|view| view.region().advise(advice)).doing("advising on an array")
    }
}
