//! An error that hands back what the call would have consumed.

use std::fmt;

use gpumem_core::Error;

/// An error together with the value that the call took, unchanged. `?` converts it to [`Error`].
#[non_exhaustive]
pub struct Rejected<V> {
    /// Why the call failed.
    pub error: Error,
    /// What it took.
    pub value: V,
}

impl<V> From<Rejected<V>> for Error {
    fn from(rejected: Rejected<V>) -> Self {
        rejected.error
    }
}

impl<V> fmt::Display for Rejected<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.error, f)
    }
}

impl<V> fmt::Debug for Rejected<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.error, f)
    }
}

impl<V> std::error::Error for Rejected<V> {}
