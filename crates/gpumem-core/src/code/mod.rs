//! Code for the card: compiling it, loading it and launching it.
//!
//! A [`Loader`] turns source, PTX or a binary into a [`Loaded`] module, which has a [`Kernel`] for each entry.
//! Loading waits for every running kernel, so all that a first launch could wait for is done at the load.

mod arguments;
mod compile;
mod kernel;
mod load;
mod loaded;
mod node;
mod ptx;
mod runtime;
mod shape;

pub use arguments::Arguments;
pub use compile::{Compiled, compile};
pub(crate) use kernel::Kernel;
pub(crate) use load::Loader;
pub(crate) use loaded::Loaded;
pub(crate) use node::KernelNode;
pub(crate) use runtime::Runtime;
pub(crate) use shape::Fixed;
pub use shape::{Dims, Shape};
