//! Kernels that may wait for the host, and how much of the card they hold while they do.
//!
//! Work that shares no memory with them still needs a multiprocessor. If they leave none, waiting for
//! that work is waiting for them.

use std::fmt::Debug;
use std::sync::Weak;

use parking_lot::Mutex;

use crate::error::{ErrorKind, Result};

/// Above this share, a block of the largest size has no room.
const CROWDED: f64 = 0.5;

pub(crate) trait Occupant: Debug + Send + Sync {
    /// Its name, unless it has ended or been cancelled.
    fn waiting_kernel(&self) -> Option<String>;
}

/// Each with its grid as a share of what the card can hold of it at once.
#[derive(Debug, Default)]
pub(crate) struct Occupants(Mutex<Vec<(Weak<dyn Occupant>, f64)>>);

impl Occupants {
    pub(crate) fn add(&self, occupant: Weak<dyn Occupant>, share: f64) {
        let mut all = self.0.lock();
        all.retain(|(earlier, _)| earlier.strong_count() > 0);
        all.push((occupant, share));
    }

    /// Fails with `Busy`, naming the largest, if together they may be keeping other work from starting.
    pub(crate) fn check_room(&self) -> Result<()> {
        let all = self.0.lock().clone();
        let waiting =
            all.iter().filter_map(|(occupant, share)| Some((occupant.upgrade()?.waiting_kernel()?, *share)));
        let waiting: Vec<_> = waiting.collect();
        if waiting.iter().map(|(_, share)| share).sum::<f64>() <= CROWDED {
            return Ok(());
        }
        let largest = waiting.into_iter().max_by(|a, b| a.1.total_cmp(&b.1));
        Err(ErrorKind::Busy { kernel: largest.map(|(kernel, _)| kernel) }.into())
    }
}
