//! Resident kernels, and the driver calls that wait for every kernel.
//!
//! These calls synchronise with the whole device, whichever stream the kernels are on:
//!
//! | Call | When |
//! |---|---|
//! | `cuMemFree`, `cuMemFreeHost`, `cuMemHostUnregister` | always |
//! | `cuModuleLoadDataEx`, `cuModuleUnload`, `cuCtxSetLimit` | always |
//! | `cuStreamCreate` | when the driver needs room for more streams, about every 43rd time |
//! | `cuGraphInstantiate`, `cuGraphExecDestroy` | now and then |
//! | `cuLaunchKernel` | the first time that a kernel could call `malloc`, `printf` or `assert` |
//! | `cuCtxEnablePeerAccess`, `cuMemPoolSetAccess` | NVIDIA does not say that they never do |
//!
//! A *resident kernel* is one from `spawn`, which may be waiting for the host. Beside it any such call is a
//! deadlock, and the driver holds up other threads' launches meanwhile. So every such call goes through
//! [`ResidentKernels::synchronize`], which fails with `Busy` while there is a resident kernel, and keeps new
//! ones from starting. [`StreamPool`] makes streams ahead, so that there are some to be had beside one.

mod kernels;
mod occupancy;
mod streams;

pub(crate) use kernels::{ResidentKernel, ResidentKernels};
pub(crate) use occupancy::Occupancy;
pub(crate) use streams::StreamPool;
