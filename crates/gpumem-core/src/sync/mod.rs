//! The locks and atomics of the ordering core. In unit tests they are a model checker's, so a unit
//! test that makes a timeline or a tracker must run under it, as those in `order/interleavings` do.

#[cfg(test)]
mod checked;

#[cfg(not(test))]
pub(crate) use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};
#[cfg(not(test))]
pub(crate) use std::thread;

#[cfg(test)]
pub(crate) use checked::{AtomicBool, AtomicU8, AtomicU64, Mutex, MutexGuard, switch};
#[cfg(not(test))]
pub(crate) use parking_lot::{Mutex, MutexGuard};
#[cfg(test)]
pub(crate) use shuttle::thread;
