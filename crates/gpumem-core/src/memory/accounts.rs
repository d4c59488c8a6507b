//! How much of one kind of memory is in use, and how much may be.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use crate::error::{Error, ErrorKind, Result};

/// How much of one kind of memory gpumem holds, in bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryUsage {
    /// The total size of the live arrays.
    pub in_use: usize,
    /// Kept for reuse, or waiting to be freed.
    pub cached: usize,
    /// The most that has been in use at once.
    pub peak: usize,
    /// The part of `cached` that cannot be reused, and has not been freed yet.
    pub pending: usize,
    /// All that gpumem has from the driver: what is in use, its padding, and what is cached.
    pub held: usize,
}

#[derive(Debug)]
pub(super) struct Accounts {
    /// Includes `reserved`.
    pub(super) in_use: usize,
    /// Counted before their blocks exist, so that threads cannot pass the limit together.
    pub(super) reserved: usize,
    /// What the blocks in use have beyond their arrays.
    pub(super) padding: usize,
    pub(super) peak: usize,
    pub(super) limit: usize,
    /// `None` until the user has set one.
    pub(super) cache_budget: Option<usize>,
    /// How long an allocation waits for room under the limit, if it does.
    pub(super) room_timeout: Option<Duration>,
}

impl Accounts {
    pub(super) fn new() -> Self {
        let (in_use, reserved, padding, peak, cache_budget, room_timeout) = Default::default();
        Self { in_use, reserved, padding, peak, limit: usize::MAX, cache_budget, room_timeout }
    }

    /// What would be in use with `bytes` more.
    #[inline]
    pub(super) fn admit(&self, bytes: usize) -> Result<usize> {
        match self.in_use.checked_add(bytes) {
            Some(total) if total <= self.limit => Ok(total),
            Some(_) => Err(self.over_limit(bytes, self.in_use)),
            None => Err(ErrorKind::OutOfMemory { bytes }.into()),
        }
    }

    pub(super) fn over_limit(&self, bytes: usize, in_use: usize) -> Error {
        ErrorKind::OverLimit { bytes, in_use, limit: self.limit }.into()
    }

    /// What the limit leaves for the memory of dropped arrays.
    pub(super) fn below_limit(&self) -> usize {
        self.limit.saturating_sub(self.in_use)
    }

    #[inline]
    pub(super) fn note_peak(&mut self) {
        self.peak = self.peak.max(self.in_use - self.reserved);
    }
}

/// The bytes that wait in the retirement queue.
#[derive(Debug, Default)]
pub(super) struct Pending(Arc<AtomicUsize>);

impl Pending {
    pub(super) fn get(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }

    /// Counts `bytes` until the result is dropped.
    pub(super) fn add(&self, bytes: usize) -> impl Send + use<> {
        struct Counted(Arc<AtomicUsize>, usize);
        impl Drop for Counted {
            fn drop(&mut self) {
                self.0.fetch_sub(self.1, Ordering::Relaxed);
            }
        }
        self.0.fetch_add(bytes, Ordering::Relaxed);
        Counted(self.0.clone(), bytes)
    }
}
