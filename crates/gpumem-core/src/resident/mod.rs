//! Resident kernels, and the driver calls that wait for every kernel.
//!
//! These calls synchronise with the whole device, whichever stream the kernels are on:
//!
//! | Call | When |
//! |---|---|
//! | `cuMemFree`, `cuMemFreeHost`, `cuMemHostUnregister` | always |
//! | `cuModuleLoadDataEx`, `cuModuleUnload`, `cuCtxSetLimit` | always |
//! | `cuStreamCreate` | when the driver needs room for more streams, about every 43rd time |
//! | `cuGraphInstantiate` | now and then |
//! | `cuGraphExecDestroy` | with a conditional node, and for some shapes with independent nodes |
//! | `cuLaunchKernel` | the first time that a kernel could call `malloc`, `printf` or `assert` |
//! | `cuGraphicsGLRegisterBuffer`, `cuGraphicsGLRegisterImage`, `cuGraphicsUnregisterResource` | always |
//! | `cuCtxEnablePeerAccess`, `cuMemPoolSetAccess`, `cuDestroyExternalMemory`, `cuDestroyExternalSemaphore` | NVIDIA does not say that they never do |
//!
//! A *resident kernel* is one from `spawn`, which may be waiting for the host. Beside it any such call is a
//! deadlock, and the driver holds up other threads' launches meanwhile. So every such call goes through
//! [`ResidentKernels::synchronize`], which fails with `Busy` while there is a resident kernel, and keeps new
//! ones from starting. [`StreamPool`] makes streams ahead, so that there are some to be had beside one.
//!
//! Resident kernels also hold room on the card. A [`Crowd`] says what is sure to fit beside them.
//!
//! A worker is no resident kernel, because it leaves the card after each turn. These calls wait for two turns at most.

mod crowd;
mod kernels;
mod occupancy;
mod streams;
mod workers;

pub(crate) use crowd::Crowd;
pub(crate) use kernels::{ResidentKernel, ResidentKernels};
pub(crate) use occupancy::{Need, Occupancy, Together};
pub(crate) use streams::StreamPool;
pub(crate) use workers::{Seat, Workers};
