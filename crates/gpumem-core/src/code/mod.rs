//! Code for the card: compiling it, loading it and launching it.

mod compile;
mod kernel;
mod load;
mod ptx;
mod shape;

pub use compile::{Compiled, compile};
pub use kernel::Argument;
pub(crate) use kernel::Kernel;
pub(crate) use load::{Loaded, Loader};
pub(crate) use shape::Fixed;
pub use shape::{Dims, Shape};
