//! Modules, kernels and their arguments.

mod arguments;
mod condition;
mod control_block;
mod end;
mod handle;
mod module;
mod running;
mod shared_end;
mod tuples;

pub use arguments::{Arg, In, InOut, Param, RawArg};
pub use condition::Condition;
pub(crate) use control_block::ControlBlock;
pub(crate) use end::KernelEnd;
pub use handle::{Kernel, RawKernel};
pub use module::Module;
pub use running::Running;
pub(crate) use shared_end::SharedEnd;
pub use tuples::{Args, RawArgs, Signature};
