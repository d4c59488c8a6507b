//! What errors and reports know an allocation by.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use crate::sync::Mutex;

/// It lasts as long as its block, so allocating a cached one only stores a number here.
#[derive(Debug, Default)]
pub(crate) struct Label {
    /// The size of the allocation, or 0 while the block has none.
    pub(crate) bytes: AtomicUsize,
    has_name: AtomicBool,
    name: Mutex<Option<Arc<str>>>,
}

impl Label {
    pub(crate) fn name(&self) -> Option<Arc<str>> {
        self.has_name.load(Ordering::Relaxed).then(|| self.name.lock().clone())?
    }

    pub(crate) fn set_name(&self, name: &str) {
        *self.name.lock() = Some(name.into());
        self.has_name.store(true, Ordering::Relaxed);
    }

    #[inline]
    pub(crate) fn clear(&self) {
        self.bytes.store(0, Ordering::Relaxed);
        self.has_name.store(false, Ordering::Relaxed);
    }
}
