//! What the tests share.

mod allocations;
mod gate;
mod process;
mod rig;

pub use allocations::allocations_so_far;
pub use gpumem::kind::Kind;
pub use gpumem::*;
pub use process::*;
pub use rig::{PTX, Rig};

pub const MIB: usize = 1 << 20;

pub fn random<T: Element>(len: usize) -> Vec<T> {
    let mut values = vec![T::zeroed(); len];
    // In a debug build this is many times quicker than `fastrand`.
    getrandom::fill(bytemuck::cast_slice_mut(&mut values)).expect("the system has random numbers");
    values
}

/// Asserts that a result is an error of this kind, and gives its message.
macro_rules! fails {
    ($result:expr, $kind:pat $(if $guard:expr)?) => {
        match $result.map(drop).map_err(Error::from) {
            Err(error) if matches!(error.kind(), $kind $(if $guard)?) => error.to_string(),
            other => panic!("expected {}, got {other:?}", stringify!($kind)),
        }
    };
}
pub(crate) use fails;

/// Makes a test for each kind of memory from each of these generic functions.
macro_rules! for_each_kind {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use gpumem::{Result, kind};

            #[test]
            fn device() -> Result<()> {
                super::$test::<kind::Device>()
            }

            #[test]
            fn mapped() -> Result<()> {
                super::$test::<kind::Mapped>()
            }

            #[test]
            fn unified() -> Result<()> {
                super::$test::<kind::Unified>()
            }
        }
    )*};
}
pub(crate) use for_each_kind;
