//! A kernel's parameter types, and what can be passed for each.

use std::marker::PhantomData;
use std::sync::Arc;

use bytemuck::Pod;
use gpumem_core::{Argument, Mode, Reach};

use super::end::KernelEnd;
use super::shared_end::SharedEnd;
use crate::array::{Array, Element, Slice, View, ViewMut};
use crate::collect::{Append, AppendBuffer, Arena, ConstArena};
use crate::live::reply::ReplyTo;
use crate::live::{FromHost, Live, LiveArray, LiveValue, Output, Publisher, Requests, ToHost};

/// The parameter `gpumem::In<T>`: elements that the kernel only reads. Pass `&array` or a view.
#[derive(Debug)]
pub struct In<T>(PhantomData<T>);

/// The parameter `gpumem::InOut<T>`: elements that it may write. Pass `&mut array` or a [`ViewMut`].
#[derive(Debug)]
pub struct InOut<T>(PhantomData<T>);

/// A parameter in a [`Signature`](crate::Signature): [`In`], [`InOut`], a `Pod` passed by value,
/// a [`ReplyTo`], a [`Condition`](crate::Condition), or one from [`live`](crate::live) or
/// [`collect`](crate::collect). This trait is sealed.
pub trait Param: sealed::Param {}
impl<P: sealed::Param> Param for P {}

/// What can be passed for the parameter `P`. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed for the kernel parameter `{P}`",
    note = "`In<T>` takes `&array`, `InOut<T>` takes `&mut array`, and a scalar takes exactly its own type"
)]
pub trait Arg<P>: sealed::Arg<P> {}
#[diagnostic::do_not_recommend]
impl<P, A: sealed::Arg<P>> Arg<P> for A {}

/// What can be passed to a [`RawKernel`](crate::RawKernel): a `Pod` by value, `&array` as a pointer
/// that is only read, or `&mut array` as one that may be written. Views work too, and so do a
/// [`ReplyTo`], an [`Arena`] and an [`AppendBuffer`]. This trait is sealed.
pub trait RawArg: sealed::RawArg {}
impl<A: sealed::RawArg> RawArg for A {}

pub(super) mod sealed {
    use super::{Arc, Argument, KernelEnd, Reach, SharedEnd};

    pub trait Param {
        const SIZE: usize;
        const IS_LIVE: bool = false;
        /// A graph refuses it, since every replay would pass it again.
        const SERVES_ONE_LAUNCH: bool = Self::IS_LIVE;
        const NEEDS_GRAPH: bool = false;
    }

    pub trait Arg<P> {
        fn typed(&self) -> Argument<'_>;

        /// What a graph must keep and order. Any that points to memory, and that a graph takes, says so.
        fn reach(&self) -> Reach {
            Reach::Nothing
        }

        fn shared_end(&self) -> Option<&Arc<SharedEnd>> {
            None
        }

        fn live_end(&self) -> Option<&KernelEnd> {
            None
        }
    }

    pub trait RawArg {
        const SERVES_ONE_LAUNCH: bool = false;

        fn raw(&self) -> Argument<'_>;

        fn raw_reach(&self) -> Reach {
            Reach::Nothing
        }
    }
}

impl<T: Pod> sealed::Param for T {
    const SIZE: usize = size_of::<T>();
}

impl<T: Pod> sealed::Arg<T> for T {
    #[inline]
    fn typed(&self) -> Argument<'_> {
        Argument::value(self)
    }
}

impl<T: Pod> sealed::RawArg for T {
    #[inline]
    fn raw(&self) -> Argument<'_> {
        Argument::value(self)
    }
}

macro_rules! arrays_for {
    ($param:ident, $mode:expr; $($array:ty $(, $kind:ident)?;)*) => {
        impl<T: Element> sealed::Param for $param<T> {
            const SIZE: usize = size_of::<[u64; 2]>();
        }
        $(
            impl<T: Element $(, $kind)?> sealed::Arg<$param<T>> for $array {
                #[inline]
                fn typed(&self) -> Argument<'_> {
                    Argument::span(self.region(), self.len(), $mode)
                }

                fn reach(&self) -> Reach {
                    Reach::Array(self.held($mode))
                }
            }

            impl<T: Element $(, $kind)?> sealed::RawArg for $array {
                #[inline]
                fn raw(&self) -> Argument<'_> {
                    Argument::pointer(self.region(), $mode)
                }

                fn raw_reach(&self) -> Reach {
                    Reach::Array(self.held($mode))
                }
            }
        )*
    };
}
arrays_for!(In, Mode::Read; &Array<T, K>, K; &Slice<T>; &View<'_, T>; &ViewMut<'_, T>; View<'_, T>;);
arrays_for!(InOut, Mode::Write; &mut Array<T, K>, K; &mut Slice<T>; &mut ViewMut<'_, T>; ViewMut<'_, T>;);

impl<T: LiveValue> sealed::Param for Live<T> {
    const SIZE: usize = size_of::<[u64; 4]>();
    const IS_LIVE: bool = true;
    const SERVES_ONE_LAUNCH: bool = false;
}

impl<T: LiveValue> sealed::Arg<Live<T>> for &LiveArray<T> {
    fn typed(&self) -> Argument<'_> {
        self.end.argument()
    }

    fn reach(&self) -> Reach {
        Reach::Live(Arc::as_ptr(&self.shared_end).addr())
    }

    fn shared_end(&self) -> Option<&Arc<SharedEnd>> {
        Some(&self.shared_end)
    }

    fn live_end(&self) -> Option<&KernelEnd> {
        Some(&self.end)
    }
}

macro_rules! live_ends {
    ($($param:ident of $words:literal words, T: $bound:ident, from $arg:ty;)*) => {$(
        impl<T: $bound> sealed::Param for $param<T> {
            const SIZE: usize = size_of::<[u64; $words]>();
            const IS_LIVE: bool = true;
        }

        impl<T: $bound> sealed::Arg<$param<T>> for $arg {
            fn typed(&self) -> Argument<'_> {
                self.end.argument()
            }

            fn live_end(&self) -> Option<&KernelEnd> {
                Some(&self.end)
            }
        }
    )*};
}
live_ends! {
    ToHost of 4 words, T: Element, from ToHost<T>;
    FromHost of 4 words, T: Element, from FromHost<T>;
    Output of 8 words, T: Element, from Output<T>;
    Publisher of 11 words, T: Element, from Publisher<T>;
}

impl<Q: Element, A: Element> sealed::Param for Requests<Q, A> {
    const SIZE: usize = size_of::<[u64; 8]>();
    const IS_LIVE: bool = true;
}

impl<Q: Element, A: Element> sealed::Arg<Self> for Requests<Q, A> {
    fn typed(&self) -> Argument<'_> {
        self.end.argument()
    }

    fn live_end(&self) -> Option<&KernelEnd> {
        Some(&self.end)
    }
}

impl<T: Element> sealed::Param for ReplyTo<T> {
    const SIZE: usize = size_of::<[u64; 2]>();
    const SERVES_ONE_LAUNCH: bool = true;
}

impl<T: Element> sealed::Arg<Self> for ReplyTo<T> {
    #[inline]
    fn typed(&self) -> Argument<'_> {
        self.argument()
    }
}

impl<T: Element> sealed::RawArg for ReplyTo<T> {
    const SERVES_ONE_LAUNCH: bool = true;

    #[inline]
    fn raw(&self) -> Argument<'_> {
        self.argument()
    }
}

macro_rules! collectors {
    ($($param:ident, $mode:expr, from $arg:ty;)*) => {$(
        impl<T: Element> sealed::Param for $param<T> {
            const SIZE: usize = size_of::<[u64; 4]>();
        }

        impl<T: Element> sealed::Arg<$param<T>> for $arg {
            #[inline]
            fn typed(&self) -> Argument<'_> {
                self.bump.argument($mode)
            }

            fn reach(&self) -> Reach {
                Reach::Array(self.bump.memory.held($mode))
            }
        }

        impl<T: Element> sealed::RawArg for $arg {
            #[inline]
            fn raw(&self) -> Argument<'_> {
                self.bump.argument($mode)
            }

            fn raw_reach(&self) -> Reach {
                Reach::Array(self.bump.memory.held($mode))
            }
        }
    )*};
}
collectors! {
    Arena, Mode::Write, from &mut Arena<T>;
    ConstArena, Mode::Read, from &Arena<T>;
    Append, Mode::Write, from &mut AppendBuffer<T>;
}
