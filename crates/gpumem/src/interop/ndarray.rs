//! `ndarray` views of host views.

use gpumem_core::{Doing, ErrorKind, Result, check_lengths};
use ndarray::{ArrayView, ArrayViewMut, Dimension, IntoDimension, ShapeError};

use crate::array::{Element, HostView, HostViewMut};

impl<T: Element> HostView<'_, T> {
    /// The elements in this shape, row by row. It needs the `ndarray` feature.
    ///
    /// ```
    /// # use gpumem::*;
    /// # sim::use_if_no_card();
    /// # let stream = Device::open(0)?.stream()?;
    /// let array = DeviceArray::arange(&stream, 0..6, 1)?;
    /// assert_eq!(array.host()?.as_ndarray((2, 3))?.column(1).to_vec(), [1, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// [`ErrorKind::LengthMismatch`] unless the shape has exactly as many elements.
    pub fn as_ndarray<S: IntoDimension>(&self, shape: S) -> Result<ArrayView<'_, T, S::Dim>> {
        shaped(self.len(), shape, |shape| ArrayView::from_shape(shape, self))
    }
}

impl<T: Element> HostViewMut<'_, T> {
    /// The elements in this shape, row by row, to change. It needs the `ndarray` feature.
    ///
    /// # Errors
    /// [`LengthMismatch`](crate::ErrorKind::LengthMismatch) unless the shape has exactly as many elements.
    pub fn as_ndarray_mut<S: IntoDimension>(&mut self, shape: S) -> Result<ArrayViewMut<'_, T, S::Dim>> {
        shaped(self.len(), shape, |shape| ArrayViewMut::from_shape(shape, self))
    }
}

fn shaped<S: IntoDimension, View>(
    len: usize,
    shape: S,
    view: impl FnOnce(S::Dim) -> Result<View, ShapeError>,
) -> Result<View> {
    let shape = shape.into_dimension();
    check_lengths(len, shape.size_checked().unwrap_or(usize::MAX))
        .and_then(|()| {
            view(shape).map_err(|_| ErrorKind::invalid("the shape is too large for ndarray").into())
        })
        .doing("shaping a host view")
}
