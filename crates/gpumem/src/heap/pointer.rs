//! A kernel's pointer, as the host stores it.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;

use crate::collect::plain_words;

/// A kernel's `T*`, as the element of an array or of a bound global. The host cannot follow it.
#[repr(transparent)]
pub struct HeapPtr<T> {
    pub(super) address: u64,
    target: PhantomData<fn() -> T>,
}

impl<T> HeapPtr<T> {
    /// `nullptr`, which is also what `malloc` gives when the heap is full.
    pub const NULL: Self = Self { address: 0, target: PhantomData };

    /// Whether it is `nullptr`.
    pub fn is_null(self) -> bool {
        self.address == 0
    }
}

plain_words!(HeapPtr: address);
