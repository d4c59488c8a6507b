//! Modules, kernels and their arguments.

mod arguments;
mod condition;
mod handle;
mod module;
mod tuples;

pub use arguments::{Arg, In, InOut, Param, RawArg};
pub use condition::Condition;
pub use handle::{Kernel, RawKernel};
pub use module::Module;
pub use tuples::{Args, RawArgs, Signature};
