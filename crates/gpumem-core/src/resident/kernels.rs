//! A device's resident kernels, and the lock that keeps them apart from device-wide synchronisation.
//!
//! Invariant: no call that waits for every kernel runs while a resident kernel does. Both sides hold
//! `device_wide`: [`ResidentKernels::synchronize`] from checking the list until its call has returned, and
//! [`ResidentKernels::launch`] from launching a kernel until that is in the list.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::occupancy::Occupancy;
use crate::error::{ErrorKind, Result};
use crate::sync::{Mutex, outside_locks, rank};

/// How long a launch waits for a foreign destructor. A slower one is blocked on our caller or inside
/// `cuMemFree`, so more waiting would not help.
const DESTRUCTOR_GRACE: Duration = Duration::from_secs(1);
/// When resident kernels hold more than this share of the card, a block of the largest size has no room.
const CROWDED: f64 = 0.5;
/// Work that takes this long on a crowded card is taken to be waiting for room.
const STARVED_AFTER: Duration = Duration::from_secs(1);

/// One for each device. It does not hold the `Context`, so that the thread which drops owners cannot keep
/// that open.
#[derive(Debug)]
pub(crate) struct ResidentKernels {
    multiprocessors: usize,
    /// Those that were not known to have left when somebody last looked.
    kernels: Mutex<Vec<Arc<ResidentKernel>>>,
    device_wide: Mutex<(), { rank::DEVICE_WIDE }>,
    /// Held while a foreign destructor runs. It is outside the lock order, because nobody else waits for it
    /// for longer than [`DESTRUCTOR_GRACE`].
    destructor: parking_lot::Mutex<()>,
}

pub(crate) struct ResidentKernel {
    pub(crate) name: String,
    /// The grids that it may have on the card at once. A graph can have several.
    pub(crate) grids: Vec<Occupancy>,
    /// Fails with `Busy` unless the kernel has ended or has been cancelled.
    pub(crate) check_has_left: Box<dyn Fn() -> Result<()> + Send + Sync>,
}

impl ResidentKernels {
    pub(crate) fn new(multiprocessors: usize) -> Arc<Self> {
        let (kernels, device_wide, destructor) = Default::default();
        Arc::new(Self { multiprocessors, kernels, device_wide, destructor })
    }

    /// Makes driver calls that wait for every kernel, or fails with `Busy` beside a resident one.
    pub(crate) fn synchronize<T>(&self, calls: impl FnOnce() -> Result<T>) -> Result<T> {
        let _device_wide = self.device_wide.lock();
        self.check_none().and_then(|()| calls())
    }

    /// Like [`Self::synchronize`], for calls that can be left until another time: `Busy` is no error.
    pub(crate) fn synchronize_or_put_off(&self, calls: impl FnOnce() -> Result<()>) -> Result<()> {
        Self::or_put_off(self.synchronize(calls))
    }

    /// Turns `Busy` into a `tracing` event.
    pub(crate) fn or_put_off(outcome: Result<()>) -> Result<()> {
        match outcome {
            Err(error) if matches!(error.kind(), ErrorKind::Busy { .. }) => {
                outside_locks(
                    move || tracing::debug!(because = %error.kind(), "putting off a call that waits for every kernel"),
                );
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// Runs a foreign destructor, which may well call `cuMemFree`, or fails with `Busy` beside a resident kernel.
    ///
    /// It does not run under `device_wide`, because it may call gpumem, or need a lock of somebody who does.
    pub(crate) fn run_destructor(&self, destructor: impl FnOnce()) -> Result<()> {
        let _destructor = self.destructor.lock();
        self.synchronize(|| Ok(())).map(|()| destructor())
    }

    /// Calls `launch`, and on success counts the kernel as resident.
    pub(crate) fn launch(&self, kernel: ResidentKernel, launch: impl FnOnce() -> Result<()>) -> Result<()> {
        let _destructor = self.destructor.try_lock_for(DESTRUCTOR_GRACE);
        let _device_wide = self.device_wide.lock();
        launch()?;
        let still_running = self.running();
        *self.kernels.lock() = [still_running, vec![Arc::new(kernel)]].concat();
        Ok(())
    }

    /// Fails with `Busy` if there is a resident kernel now, or with the error of asking about one.
    pub(crate) fn check_none(&self) -> Result<()> {
        let kernels = self.kernels.lock().clone();
        kernels.iter().try_for_each(|kernel| (kernel.check_has_left)())
    }

    /// Fails with `Busy`, naming the largest resident kernel, if work that the host has waited for since then may
    /// be kept from starting. Work that shares no memory with resident kernels still needs a multiprocessor, so
    /// if they leave none, waiting for that work is waiting for them.
    pub(crate) fn check_progress(&self, since: Instant) -> Result<()> {
        if since.elapsed() <= STARVED_AFTER {
            return Ok(());
        }
        let running = self.running();
        let loads =
            || running.iter().flat_map(|kernel| kernel.grids.iter().map(move |grid| (kernel, grid.load())));
        let is_crowded = loads().map(|(_, load)| load).sum::<f64>() > CROWDED * self.multiprocessors as f64;
        let largest = loads().max_by(|a, b| a.1.total_cmp(&b.1)).filter(|_| is_crowded);
        largest.map_or(Ok(()), |(kernel, _)| Err(ErrorKind::Busy { kernel: kernel.name.clone() }.into()))
    }

    /// Fails with `NotResident` unless all of a grid is sure to be on the card at once beside the others.
    pub(crate) fn check_fits(&self, grid: &Occupancy) -> Result<()> {
        let (running, empty_card) = (self.running(), grid.per_multiprocessor * self.multiprocessors);
        let others = running.iter().flat_map(|kernel| &kernel.grids);
        let room = others.fold(empty_card, |room, other| room.saturating_sub(other.displaces(grid)));
        if grid.blocks <= room {
            Ok(())
        } else {
            Err(ErrorKind::NotResident { blocks: grid.blocks, room }.into())
        }
    }

    fn running(&self) -> Vec<Arc<ResidentKernel>> {
        let mut kernels = self.kernels.lock().clone();
        kernels.retain(|kernel| (kernel.check_has_left)().is_err());
        kernels
    }
}

impl fmt::Debug for ResidentKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
