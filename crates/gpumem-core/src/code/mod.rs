//! Code for the card: compiling it, loading it and launching it.
//!
//! A [`Loader`] turns source, PTX or a binary into a [`Loaded`] module, which has a [`Kernel`] for each entry.
//! Loading waits for every running kernel, so all that a first launch could wait for is done at the load.

mod arguments;
mod atomics;
mod cache;
mod compile;
mod declarations;
mod fingerprint;
mod grid_rules;
mod includes;
mod jit_log;
mod kernel;
mod link;
mod load;
mod loaded;
mod names;
mod node;
mod options;
mod ptx;
mod recent;
mod resources;
mod runtime;
mod shape;
mod source;
mod standard;
mod text;
mod tokens;
mod types;

pub use arguments::Arguments;
pub use compile::{Compiled, compile};
pub(crate) use grid_rules::GridRules;
pub(crate) use kernel::Kernel;
pub(crate) use load::Loader;
pub(crate) use loaded::Loaded;
pub(crate) use node::KernelNode;
pub use options::CompileOptions;
pub use resources::{KernelAttributes, KernelOccupancy};
pub(crate) use runtime::Runtime;
pub(crate) use shape::Fixed;
pub use shape::{Dims, Shape};
pub use types::{ParameterType, ValueType};
