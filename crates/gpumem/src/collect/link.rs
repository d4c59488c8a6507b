//! Typed offsets into an arena.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;

/// One `T` in an arena, or null: `gpumem::Link<T>`. It has the layout of a pointer.
///
/// It is [`Pod`](bytemuck::Pod), so it can be a field of a node, and any bits are a link. Following a
/// wrong one is an error. The default, and all zeros, is null.
#[repr(transparent)]
pub struct Link<T> {
    pub(crate) offset: u64,
    target: PhantomData<fn() -> T>,
}

/// Consecutive `T`s in an arena, or null: `gpumem::Run<T>`. It is an offset and a length.
///
/// It is [`Pod`](bytemuck::Pod), so it can be a field of a node, and any bits are a run. Following a wrong
/// one is an error. The default, and all zeros, is null and empty.
#[repr(C)]
pub struct Run<T> {
    pub(crate) offset: u64,
    pub(crate) len: u64,
    target: PhantomData<fn() -> T>,
}

impl<T> Link<T> {
    /// The link to nothing.
    pub const NULL: Self = Self::at(0);

    pub(crate) const fn at(offset: usize) -> Self {
        Self { offset: offset as u64, target: PhantomData }
    }

    /// Whether it leads nowhere.
    pub fn is_null(self) -> bool {
        self.offset == 0
    }
}

impl<T> Run<T> {
    /// The run that is nowhere.
    pub const NULL: Self = Self::at(0, 0);

    pub(crate) const fn at(offset: usize, len: usize) -> Self {
        Self { offset: offset as u64, len: len as u64, target: PhantomData }
    }

    /// Whether it is nowhere, and not merely empty.
    pub fn is_null(self) -> bool {
        self.offset == 0
    }

    /// How many elements it claims to have.
    pub fn len(self) -> usize {
        self.len as usize
    }

    /// Whether it has no elements.
    pub fn is_empty(self) -> bool {
        self.len == 0
    }
}

/// The traits of a pointer, which a derive would give only if `T` had them.
macro_rules! plain_words {
    ($name:ident: $($field:ident),*) => {
        impl<T> Clone for $name<T> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<T> Copy for $name<T> {}

        impl<T> Default for $name<T> {
            fn default() -> Self {
                Self::NULL
            }
        }

        impl<T> PartialEq for $name<T> {
            fn eq(&self, other: &Self) -> bool {
                [$(self.$field),*] == [$(other.$field),*]
            }
        }

        impl<T> Eq for $name<T> {}

        impl<T> Hash for $name<T> {
            fn hash<H: Hasher>(&self, state: &mut H) {
                $(self.$field.hash(state);)*
            }
        }

        impl<T> fmt::Debug for $name<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name))$(.field(stringify!($field), &self.$field))*.finish()
            }
        }

        // SAFETY: it is only `u64`s, with no padding, and nothing trusts their values.
        unsafe impl<T> bytemuck::Zeroable for $name<T> {}
        // SAFETY: the type is only `u64`s, with no padding, and any bits are a value.
        unsafe impl<T: 'static> bytemuck::Pod for $name<T> {}
    };
}
pub(crate) use plain_words;

plain_words!(Link: offset);
plain_words!(Run: offset, len);
