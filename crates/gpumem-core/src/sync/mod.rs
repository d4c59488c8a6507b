//! The crate's locks and atomics. [`rank`] has the order in which the locks are taken.
//!
//! In unit tests they are those of shuttle, a model checker. So a unit test that makes a timeline or a
//! tracker must run under shuttle, as those in `order/interleavings` do.

#[cfg(test)]
mod checked;
mod held;
pub(crate) mod rank;

#[cfg(not(test))]
pub(crate) use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};
#[cfg(not(test))]
pub(crate) use std::thread;

#[cfg(test)]
use checked::RawMutex;
#[cfg(test)]
pub(crate) use checked::{AtomicBool, AtomicU8, AtomicU64, switch, yield_to_checker};
pub(crate) use held::{AsIfLocked, Copying, outside_locks};
#[cfg(not(test))]
use parking_lot::RawMutex;
use parking_lot::lock_api;
#[cfg(test)]
pub(crate) use shuttle::thread;

/// A mutex with a place in the lock order.
pub(crate) type Mutex<T, const RANK: u8 = { rank::LEAF }> = lock_api::Mutex<held::Ranked<RANK>, T>;
pub(crate) type MutexGuard<'a, T, const RANK: u8 = { rank::LEAF }> =
    lock_api::MutexGuard<'a, held::Ranked<RANK>, T>;
