//! A launch's arguments, as `cuLaunchKernel` and `submit` take them.

use std::ffi::c_void;

use crate::order::Access;

/// A whole list of arguments, made by [`Arguments::with`].
#[derive(Debug)]
pub struct Arguments<'list, 'a> {
    /// Each points to as many bytes as `sizes` says.
    pub(crate) values: &'list mut [*mut c_void],
    pub(crate) sizes: &'list [usize],
    pub(crate) accesses: &'list mut [Access<'a>],
    /// Whether one lets the kernel write what was bound as a constant.
    pub(crate) writes_constant: bool,
}
