//! Code for the card: compiling it, loading it and launching it.

mod arguments;
mod compile;
mod kernel;
mod load;
mod node;
mod ptx;
mod runtime;
mod shape;

pub use arguments::{Argument, Arguments};
pub use compile::{Compiled, compile};
pub(crate) use kernel::Kernel;
pub(crate) use load::{Loaded, Loader};
pub(crate) use node::KernelNode;
pub(crate) use runtime::Runtime;
pub(crate) use shape::Fixed;
pub use shape::{Dims, Shape};
