//! Modules, kernels and their arguments.

mod arguments;
mod condition;
mod end;
mod handle;
mod lasting;
mod module;
mod port;
mod running;
mod tuples;

pub use arguments::{Arg, In, InOut, Param, RawArg};
pub use condition::Condition;
pub(crate) use end::KernelEnd;
pub use handle::{Kernel, RawKernel};
pub(crate) use lasting::Lasting;
pub use module::Module;
pub(crate) use port::Port;
pub use running::Running;
pub use tuples::{Args, RawArgs, Signature};
