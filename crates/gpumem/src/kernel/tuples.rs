//! Parameter lists and argument lists, as tuples of up to 24.

use gpumem_core::{Arguments, ParameterType};

use super::arguments::sealed::Reach;
use super::arguments::{Arg, Param, RawArg};
use super::end::KernelEnd;

/// A kernel's parameters: a tuple of [`Param`]s, such as `(In<f32>, InOut<f32>, f32)`. This trait is
/// sealed.
pub trait Signature: sealed::Signature {}

/// A tuple with an [`Arg`] for each parameter of `S`. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not the arguments for the kernel parameters `{S}`",
    note = "pass a tuple with one argument for each parameter; a tuple of one is written `(x,)`"
)]
pub trait Args<S>: sealed::Args<S> {}

/// A tuple of [`RawArg`]s, or an [`ArgList`](crate::ArgList). This trait is sealed.
pub trait RawArgs: sealed::RawArgs {}

pub(super) mod sealed {
    use super::{Arguments, KernelEnd, ParameterType, Reach};

    pub trait Signature {
        const SIZES: &[usize];
        const IS_LIVE: bool;
        const SERVES_ONE_LAUNCH: bool;
        const NEEDS_GRAPH: bool;
        const NEEDS_WORKER: bool;

        fn types() -> Vec<ParameterType>;
    }

    pub trait Args<S> {
        fn with_typed<Out>(&self, call: impl FnOnce(Arguments) -> Out) -> Out;
        fn live_ends(&self) -> Vec<&KernelEnd>;
        fn each_reach<'a>(&'a self, call: impl FnMut(Reach<'a>));

        fn reaches(&self) -> Vec<Reach<'_>> {
            let mut reaches = Vec::new();
            self.each_reach(|reach| reaches.push(reach));
            reaches
        }
    }

    pub trait RawArgs {
        const SERVES_ONE_LAUNCH: bool;

        fn with_raw<Out>(&self, call: impl FnOnce(Arguments) -> Out) -> Out;
        fn raw_reaches(&self) -> Vec<Reach<'_>>;
    }
}

macro_rules! tuples {
    () => { tuples!(@one); };
    ($param:ident $arg:ident $($rest:ident)*) => {
        tuples!(@one $param $arg $($rest)*);
        tuples!($($rest)*);
    };
    (@one $($param:ident $arg:ident)*) => {
        impl<$($param: Param),*> Signature for ($($param,)*) {}
        impl<$($param: Param),*> sealed::Signature for ($($param,)*) {
            const SIZES: &[usize] = &[$($param::SIZE),*];
            const IS_LIVE: bool = $($param::CLASS.is_live() ||)* false;
            const SERVES_ONE_LAUNCH: bool = $($param::CLASS.serves_one_launch() ||)* false;
            const NEEDS_GRAPH: bool = $($param::CLASS.needs_graph() ||)* false;
            const NEEDS_WORKER: bool = $($param::CLASS.needs_worker() ||)* false;

            fn types() -> Vec<ParameterType> {
                vec![$($param::describe()),*]
            }
        }

        impl<$($param, $arg: Arg<$param>),*> Args<($($param,)*)> for ($($arg,)*) {}
        #[allow(non_snake_case)]
        impl<$($param, $arg: Arg<$param>),*> sealed::Args<($($param,)*)> for ($($arg,)*) {
            #[inline]
            fn with_typed<Out>(&self, call: impl FnOnce(Arguments) -> Out) -> Out {
                let ($($arg,)*) = self;
                Arguments::with(&[$($arg.typed()),*], call)
            }

            fn live_ends(&self) -> Vec<&KernelEnd> {
                let ($($arg,)*) = self;
                [None, $($arg.live_end()),*].into_iter().flatten().collect()
            }

            #[inline(always)]
            #[allow(unused_mut, unused_variables, reason = "the tuple may be empty")]
            fn each_reach<'a>(&'a self, mut call: impl FnMut(Reach<'a>)) {
                let ($($arg,)*) = self;
                $(call($arg.reach());)*
            }
        }

        impl<$($arg: RawArg),*> RawArgs for ($($arg,)*) {}
        #[allow(non_snake_case)]
        impl<$($arg: RawArg),*> sealed::RawArgs for ($($arg,)*) {
            const SERVES_ONE_LAUNCH: bool = $($arg::CLASS.serves_one_launch() ||)* false;

            #[inline]
            fn with_raw<Out>(&self, call: impl FnOnce(Arguments) -> Out) -> Out {
                let ($($arg,)*) = self;
                Arguments::with(&[$($arg.raw()),*], call)
            }

            fn raw_reaches(&self) -> Vec<Reach<'_>> {
                let ($($arg,)*) = self;
                vec![$($arg.raw_reach()),*]
            }
        }
    };
}
tuples! {
    Pa Aa Pb Ab Pc Ac Pd Ad Pe Ae Pf Af Pg Ag Ph Ah Pi Ai Pj Aj Pk Ak Pl Al
    Pm Am Pn An Po Ao Pp Ap Pq Aq Pr Ar Ps As Pt At Pu Au Pv Av Pw Aw Px Ax
}
