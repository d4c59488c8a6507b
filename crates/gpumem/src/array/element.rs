//! What an array can hold, and the checks on its size and alignment.

use gpumem_core::{ErrorKind, MAX_ALIGN, Region, Result};

/// What an array can hold: any [`Pod`](bytemuck::Pod) type that threads may share.
///
/// Types of size zero, or aligned to more than 256 bytes, are refused when an array is made.
pub trait Element: bytemuck::Pod + Send + Sync {}

impl<T: bytemuck::Pod + Send + Sync> Element for T {}

pub(super) fn check_layout<T>() -> Result<()> {
    if size_of::<T>() == 0 || align_of::<T>() > MAX_ALIGN {
        let problem = "an element needs a size above zero and an alignment of at most 256 bytes";
        return Err(ErrorKind::invalid(problem).into());
    }
    Ok(())
}

/// The size of `len` elements.
#[inline]
pub(crate) fn bytes_for<T>(len: usize) -> Result<usize> {
    check_layout::<T>()?;
    let layout = std::alloc::Layout::array::<T>(len);
    layout
        .map(|layout| layout.size())
        .map_err(|_| ErrorKind::TooLarge { len, element_size: size_of::<T>() }.into())
}

/// How many whole, aligned elements the region is.
pub(super) fn count_in<T>(region: Region) -> Result<usize> {
    check_layout::<T>()?;
    let (bytes, size, align) = (region.len(), size_of::<T>(), align_of::<T>());
    if bytes.is_multiple_of(size) && region.is_aligned_to(align) {
        Ok(bytes / size)
    } else {
        Err(ErrorKind::Misaligned { address: region.address(), bytes, size, align }.into())
    }
}
