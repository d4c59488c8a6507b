//! What a pipeline reads and writes.

use std::ops::Range;

use gpumem_core::{Held, MemoryKind, Mode, Result};

use crate::array::{Array, Element, GrowableArray, Slice, View, ViewMut};
use crate::device::Stream;

/// What a [`pipeline()`](crate::pipeline()) reads: a `&` of a Rust slice, array or `Vec`, or of a gpumem array or view.
pub struct PipelineInput<'a, T>(End<&'a [T], &'a Slice<T>>);

/// What a [`pipeline()`](crate::pipeline()) writes: a `&mut` of a Rust slice, array or `Vec`, or of a gpumem array or view.
pub struct PipelineOutput<'a, T>(End<&'a mut [T], &'a mut Slice<T>>);

enum End<R, A> {
    Rust(R),
    Array(A),
}

impl<T: Element> PipelineInput<'_, T> {
    pub(super) fn len(&self) -> usize {
        match self.0 {
            End::Rust(all) => all.len(),
            End::Array(all) => all.len(),
        }
    }

    /// Returns when the elements are on the card.
    pub(super) fn upload(&self, stream: &Stream, range: Range<usize>, to: &mut Slice<T>) -> Result<()> {
        match self.0 {
            End::Rust(all) => to.copy_from_slice(stream, &all[range])?,
            End::Array(all) => {
                let from = all.slice(range);
                stream.0.device().check_same(&from.device().0)?;
                wait_on_the_host(&from, Mode::Read)?;
                to.copy_from(stream, &from)?;
            }
        }
        stream.synchronize()
    }
}

impl<T: Element> PipelineOutput<'_, T> {
    pub(super) fn len(&self) -> usize {
        match &self.0 {
            End::Rust(all) => all.len(),
            End::Array(all) => all.len(),
        }
    }

    /// Returns when the elements have arrived.
    pub(super) fn download(&mut self, stream: &Stream, range: Range<usize>, from: &Slice<T>) -> Result<()> {
        match &mut self.0 {
            End::Rust(all) => from.copy_to_slice(&mut all[range]),
            End::Array(all) => {
                let mut to = all.slice_mut(range);
                stream.0.device().check_same(&to.device().0)?;
                wait_on_the_host(&to, Mode::Write)?;
                to.copy_from(stream, from)?;
                stream.synchronize()
            }
        }
    }
}

/// Waits for the caller's earlier work on host memory, which keeps our copy from being queued behind that work.
/// A host view would do so too, but would make other threads' graph replays fail with `Locked` meanwhile.
fn wait_on_the_host<T: Element>(slice: &Slice<T>, mode: Mode) -> Result<()> {
    let Held { buffer, range, .. } = slice.held(mode);
    if buffer.region().kind() == MemoryKind::Device { Ok(()) } else { buffer.wait(range, mode) }
}

macro_rules! ends {
    ($end:ident: $($variant:ident($from:ty $(, $($generic:ident)+ $(: $of:ty)?)?);)*) => {
        $(
            impl<'a, T: Element $(, $($generic)+ $(: $of)?)?> From<$from> for $end<'a, T> {
                fn from(elements: $from) -> Self {
                    Self(End::$variant(elements))
                }
            }
        )*

        /// Shows the type and the length.
        impl<T: Element> std::fmt::Debug for $end<'_, T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(f, "{}([{}; {}])", stringify!($end), std::any::type_name::<T>(), self.len())
            }
        }
    };
}
ends! { PipelineInput:
    Rust(&'a [T]); Rust(&'a [T; N], const N: usize); Rust(&'a Vec<T>);
    Array(&'a Slice<T>); Array(&'a Array<T, K>, K); Array(&'a View<'_, T>); Array(&'a ViewMut<'_, T>);
    Array(&'a GrowableArray<T>);
}
ends! { PipelineOutput:
    Rust(&'a mut [T]); Rust(&'a mut [T; N], const N: usize); Rust(&'a mut Vec<T>);
    Array(&'a mut Slice<T>); Array(&'a mut Array<T, K>, K); Array(&'a mut ViewMut<'_, T>);
    Array(&'a mut GrowableArray<T>);
}
