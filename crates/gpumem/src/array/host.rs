//! Ordinary Rust slices over an array's elements.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::time::Duration;

use gpumem_core::{Buffer, Deadline, Doing, HostBytes, Mode, Result};

use super::element::Element;
use super::slice::{Slice, Span};
use super::view::{View, ViewMut};

/// An array's elements as a `&[T]`. While it lives, the GPU may read them but not write them.
///
/// To copy it with cudarc, pass `&view` itself and not the slice that it derefs to, or cudarc does not wait
/// for the copy. See the module `with_cudarc`.
///
/// It cannot outlive its array:
///
/// ```compile_fail,E0505
/// # fn f(array: gpumem::MappedArray<f32>) -> gpumem::Result<f32> {
/// let view = array.host()?;
/// drop(array);
/// Ok(view[0])
/// # }
/// ```
///
/// Nor can it overlap a launch that writes:
///
/// ```compile_fail,E0502
/// # use gpumem::*;
/// # fn f(stream: Stream, kernel: Kernel<(InOut<f32>,)>, mut array: MappedArray<f32>) -> Result<f32> {
/// let view = array.host()?;
/// kernel.launch(&stream, 1, (&mut array,))?;
/// Ok(view[0])
/// # }
/// ```
///
/// A launch that reads is fine:
///
/// ```
/// # use gpumem::*;
/// # fn f(stream: Stream, kernel: Kernel<(In<f32>,)>, array: MappedArray<f32>) -> Result<f32> {
/// let view = array.host()?;
/// kernel.launch(&stream, 1, (&array,))?;
/// Ok(view[0])
/// # }
/// ```
pub struct HostView<'a, T> {
    bytes: HostBytes<'a>,
    elements: PhantomData<&'a [T]>,
}

/// An array's elements as a `&mut [T]`. While it lives, the GPU may not use them.
///
/// For a device array it is a pinned copy, which is written back when it is dropped. Dropping does
/// not wait for that, but later uses of the elements do. If the write-back cannot be queued, they
/// fail with [`WriteBackFailed`](crate::ErrorKind::WriteBackFailed).
///
/// To copy it with cudarc, pass `&mut view` itself and not the slice that it derefs to, or cudarc does not
/// wait for the copy. See the module `with_cudarc`.
///
/// It cannot overlap any launch:
///
/// ```compile_fail,E0502
/// # use gpumem::*;
/// # fn f(stream: Stream, kernel: Kernel<(In<f32>,)>, mut array: MappedArray<f32>) -> Result<()> {
/// let mut view = array.host_mut()?;
/// kernel.launch(&stream, 1, (&array,))?;
/// view[0] = 1.0;
/// # Ok(()) }
/// ```
pub struct HostViewMut<'a, T> {
    bytes: HostBytes<'a>,
    elements: PhantomData<&'a mut [T]>,
}

impl<T: Element> Slice<T> {
    /// Waits for the operations that write these elements, and shows them to the host.
    ///
    /// Mapped and unified memory is shown in place. Device memory is copied, so slice first if you
    /// need only a part.
    ///
    /// # Errors
    /// [`Locked`](crate::ErrorKind::Locked) if a conflicting view, loan or lease of the elements is alive,
    /// [`Busy`](crate::ErrorKind::Busy) if a spawned kernel is using them, or
    /// [`Fault`](crate::ErrorKind::Fault) if a kernel faulted.
    #[inline(always)]
    pub fn host(&self) -> Result<HostView<'_, T>> {
        HostView::new((self.buffer(), self.span), Deadline::Forever)
    }

    /// Like [`host`](Self::host), but waits for no operation. Device memory still takes its copy.
    ///
    /// # Errors
    /// [`NotReady`](crate::ErrorKind::NotReady) if an operation that conflicts is unfinished,
    /// [`Locked`](crate::ErrorKind::Locked) if a conflicting view, loan or lease of the elements is alive,
    /// [`Busy`](crate::ErrorKind::Busy) if a spawned kernel is using them, or
    /// [`Fault`](crate::ErrorKind::Fault) if a kernel faulted.
    pub fn try_host(&self) -> Result<HostView<'_, T>> {
        HostView::new((self.buffer(), self.span), Deadline::Poll)
    }

    /// Like [`host`](Self::host), but waits for other operations for at most `timeout`.
    ///
    /// # Errors
    /// [`TimedOut`](crate::ErrorKind::TimedOut) if the time runs out, [`Locked`](crate::ErrorKind::Locked) if
    /// a conflicting view, loan or lease of the elements is alive, [`Busy`](crate::ErrorKind::Busy) if a
    /// spawned kernel is using them, or [`Fault`](crate::ErrorKind::Fault) if a kernel faulted.
    pub fn host_timeout(&self, timeout: Duration) -> Result<HostView<'_, T>> {
        HostView::new((self.buffer(), self.span), Deadline::at_most(timeout))
    }

    /// Like [`host`](Self::host), as a future for any executor. Device memory's copy is awaited too.
    ///
    /// # Errors
    /// [`Locked`](crate::ErrorKind::Locked) if a conflicting view, loan or lease of the elements is alive,
    /// [`Busy`](crate::ErrorKind::Busy) if a spawned kernel is using them, or
    /// [`Fault`](crate::ErrorKind::Fault) if a kernel faulted.
    pub async fn host_async(&self) -> Result<HostView<'_, T>> {
        let bytes = self.buffer().host_view_async(self.span.bytes(), Mode::Read).await;
        Ok(HostView { bytes: bytes.doing("taking a host view")?, elements: PhantomData })
    }

    /// Waits for the operations that read or write these elements, and lets the host change them.
    ///
    /// # Errors
    /// [`Locked`](crate::ErrorKind::Locked) if a conflicting view, loan or lease of the elements is alive,
    /// [`Busy`](crate::ErrorKind::Busy) if a spawned kernel is using them, or
    /// [`Fault`](crate::ErrorKind::Fault) if a kernel faulted.
    #[inline(always)]
    pub fn host_mut(&mut self) -> Result<HostViewMut<'_, T>> {
        HostViewMut::new((self.buffer(), self.span), Deadline::Forever)
    }

    /// Like [`host_mut`](Self::host_mut), but waits for no operation.
    ///
    /// # Errors
    /// [`NotReady`](crate::ErrorKind::NotReady) if an operation that conflicts is unfinished,
    /// [`Locked`](crate::ErrorKind::Locked) if a conflicting view, loan or lease of the elements is alive,
    /// [`Busy`](crate::ErrorKind::Busy) if a spawned kernel is using them, or
    /// [`Fault`](crate::ErrorKind::Fault) if a kernel faulted.
    pub fn try_host_mut(&mut self) -> Result<HostViewMut<'_, T>> {
        HostViewMut::new((self.buffer(), self.span), Deadline::Poll)
    }

    /// Like [`host_mut`](Self::host_mut), but waits for other operations for at most `timeout`.
    ///
    /// # Errors
    /// [`TimedOut`](crate::ErrorKind::TimedOut) if the time runs out, [`Locked`](crate::ErrorKind::Locked) if
    /// a conflicting view, loan or lease of the elements is alive, [`Busy`](crate::ErrorKind::Busy) if a
    /// spawned kernel is using them, or [`Fault`](crate::ErrorKind::Fault) if a kernel faulted.
    pub fn host_mut_timeout(&mut self, timeout: Duration) -> Result<HostViewMut<'_, T>> {
        HostViewMut::new((self.buffer(), self.span), Deadline::at_most(timeout))
    }

    /// Like [`host_mut`](Self::host_mut), as a future for any executor.
    ///
    /// # Errors
    /// [`Locked`](crate::ErrorKind::Locked) if a conflicting view, loan or lease of the elements is alive,
    /// [`Busy`](crate::ErrorKind::Busy) if a spawned kernel is using them, or
    /// [`Fault`](crate::ErrorKind::Fault) if a kernel faulted.
    pub async fn host_mut_async(&mut self) -> Result<HostViewMut<'_, T>> {
        let bytes = self.buffer().host_view_async(self.span.bytes(), Mode::Write).await;
        Ok(HostViewMut { bytes: bytes.doing("taking a host view")?, elements: PhantomData })
    }
}

impl<'a, T: Element> View<'a, T> {
    /// Like [`Slice::host`], but borrows the array and not this view, so the result can be kept:
    /// `let head = array.slice(..4).into_host()?;`
    ///
    /// # Errors
    /// [`Locked`](crate::ErrorKind::Locked) if a conflicting view, loan or lease of the elements is alive,
    /// [`Busy`](crate::ErrorKind::Busy) if a spawned kernel is using them, or
    /// [`Fault`](crate::ErrorKind::Fault) if a kernel faulted.
    pub fn into_host(self) -> Result<HostView<'a, T>> {
        HostView::new(self.into_parts(), Deadline::Forever)
    }
}

impl<'a, T: Element> ViewMut<'a, T> {
    /// Like [`Slice::host_mut`], but borrows the array and not this view, so the result can be kept.
    ///
    /// # Errors
    /// [`Locked`](crate::ErrorKind::Locked) if a conflicting view, loan or lease of the elements is alive,
    /// [`Busy`](crate::ErrorKind::Busy) if a spawned kernel is using them, or
    /// [`Fault`](crate::ErrorKind::Fault) if a kernel faulted.
    pub fn into_host_mut(self) -> Result<HostViewMut<'a, T>> {
        HostViewMut::new(self.into_parts(), Deadline::Forever)
    }
}

impl<T> HostViewMut<'_, T> {
    /// Ends the view, and waits until its changes are in the array.
    ///
    /// # Errors
    /// [`Driver`](crate::ErrorKind::Driver) or [`Fault`](crate::ErrorKind::Fault) if the write-back fails.
    /// The array then has its earlier contents, or will get the new ones.
    pub fn commit(self) -> Result<()> {
        self.bytes.commit().doing("writing a host view back")
    }
}

macro_rules! host_views {
    ($($view:ident: $mode:expr),*) => {$(
        impl<'a, T: Element> $view<'a, T> {
            #[inline(always)]
            fn new((buffer, span): (&'a Buffer, Span<T>), deadline: Deadline) -> Result<Self> {
                let bytes = match HostBytes::if_quiet(buffer.region().part(span.bytes()), $mode) {
                    Some(bytes) => bytes,
                    None => {
                        buffer.host_view(span.bytes(), $mode, deadline).doing("taking a host view")?.by_fields()
                    }
                };
                Ok(Self { bytes, elements: PhantomData })
            }
        }

        impl<T: Element> Deref for $view<'_, T> {
            type Target = [T];

            #[inline]
            fn deref(&self) -> &[T] {
                bytemuck::cast_slice(self.bytes.get())
            }
        }

        impl<T: Element> AsRef<[T]> for $view<'_, T> {
            fn as_ref(&self) -> &[T] {
                self
            }
        }

        impl<'a, T: Element> IntoIterator for &'a $view<'_, T> {
            type Item = &'a T;
            type IntoIter = std::slice::Iter<'a, T>;

            fn into_iter(self) -> Self::IntoIter {
                self.iter()
            }
        }

        impl<T: Element + fmt::Debug> fmt::Debug for $view<'_, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                (**self).fmt(f)
            }
        }
    )*};
}
host_views!(HostView: Mode::Read, HostViewMut: Mode::Write);

impl<T: Element> DerefMut for HostViewMut<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(self.bytes.get_mut())
    }
}

impl<'a, T: Element> IntoIterator for &'a mut HostViewMut<'_, T> {
    type Item = &'a mut T;
    type IntoIter = std::slice::IterMut<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter_mut()
    }
}

impl<T: Element> AsMut<[T]> for HostViewMut<'_, T> {
    fn as_mut(&mut self) -> &mut [T] {
        self
    }
}
