//! A device's resident kernels, and the lock that keeps them apart from device-wide synchronisation.
//!
//! Invariant: no call that waits for every kernel runs while a resident kernel does. Both sides hold
//! `device_wide`: [`ResidentKernels::synchronize`] from checking the list until its call has returned, and
//! [`ResidentKernels::launch`] from launching a kernel until that is in the list.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::crowd::{Capacity, Crowd};
use super::occupancy::Occupancy;
use crate::context::Context;
use crate::error::{ErrorKind, Result, Version};
use crate::sync::{Mutex, outside_locks, rank};

/// How long a launch waits for a foreign destructor. A slower one is blocked on our caller or inside
/// `cuMemFree`, so more waiting would not help.
const DESTRUCTOR_GRACE: Duration = Duration::from_secs(1);
/// How long a launch waits for a holder of [`ResidentKernels::keep_out`]. A slower one is blocked on a full stream, which
/// may be waiting for our caller.
const REPLAY_GRACE: Duration = Duration::from_millis(100);

/// One for each device. It does not hold the `Context`, so that the thread which drops owners cannot keep
/// that open.
#[derive(Debug)]
pub(crate) struct ResidentKernels {
    capacity: Capacity,
    /// Whether `CUDA_LAUNCH_BLOCKING` makes each launch wait for its kernel.
    launches_block: bool,
    /// Whether those in `kernels` may leave no multiprocessor empty, or no room for one more kernel. It changes
    /// only while that list is locked.
    is_crowded: AtomicBool,
    /// See [`Crowd::expects_together`].
    expects_together: AtomicBool,
    /// Those that were not known to have left when somebody last looked.
    kernels: Mutex<Vec<Arc<ResidentKernel>>>,
    device_wide: Mutex<(), { rank::DEVICE_WIDE }>,
    /// Held while a foreign destructor runs. It is outside the lock order, because nobody else waits for it
    /// for longer than [`DESTRUCTOR_GRACE`].
    destructor: parking_lot::Mutex<()>,
    /// Written while a kernel is launched. It is outside the lock order, because nobody waits for it for longer than
    /// [`REPLAY_GRACE`].
    launching: parking_lot::RwLock<()>,
}

pub(crate) struct ResidentKernel {
    pub(crate) name: String,
    /// The grids that it may have on the card at once. A graph can have several.
    pub(crate) grids: Vec<Occupancy>,
    /// Whether it stays until the host stops it.
    pub(crate) is_service: bool,
    /// Fails with `Busy` unless the kernel has ended or has been cancelled.
    pub(crate) check_has_left: Box<dyn Fn() -> Result<()> + Send + Sync>,
}

impl ResidentKernels {
    pub(crate) fn new(context: &Context) -> Arc<Self> {
        // From the programming guide's table of limits: "maximum number of resident grids per device".
        let most_kernels =
            if context.info.compute_capability == (Version { major: 7, minor: 2 }) { 16 } else { 128 };
        let capacity = Capacity { multiprocessors: context.own_multiprocessors(), most_kernels };
        let launches_block = std::env::var_os("CUDA_LAUNCH_BLOCKING").is_some_and(|value| value == "1");
        let (is_crowded, expects_together, kernels, device_wide, destructor, launching) = Default::default();
        Arc::new(Self {
            capacity,
            launches_block,
            is_crowded,
            expects_together,
            kernels,
            device_wide,
            destructor,
            launching,
        })
    }

    pub(crate) fn capacity(&self) -> Capacity {
        self.capacity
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
        let _launching = self.launching.try_write_for(REPLAY_GRACE);
        let _device_wide = self.device_wide.lock();
        self.check_one_more(&self.crowd())?;
        launch()?;
        self.change(|kernels| kernels.push(Arc::new(kernel)));
        Ok(())
    }

    /// If there is no resident kernel, keeps it so until the result is dropped, or for [`REPLAY_GRACE`]. It waits for nothing.
    pub(crate) fn keep_out(&self) -> Option<impl Sized> {
        self.launching.try_read().filter(|_| self.check_none().is_ok())
    }

    /// Fails with `Busy` if there is a resident kernel now, or with the error of asking about one.
    pub(crate) fn check_none(&self) -> Result<()> {
        let kernels = self.kernels.lock().clone();
        kernels.iter().try_for_each(|kernel| (kernel.check_has_left)())
    }

    /// Fails unless one more kernel may start, with all of this grid on the card at once.
    pub(crate) fn check_fits(&self, grid: &Occupancy) -> Result<()> {
        let crowd = self.crowd();
        self.check_one_more(&crowd).and_then(|()| crowd.check_fits(grid))
    }

    /// Fails unless a worker's turn is sure to find room.
    pub(crate) fn check_room_for_turn(&self, block: &Occupancy) -> Result<()> {
        self.crowd_if_tight()
            .map_or(Ok(()), |crowd| crowd.check_has_slot().and_then(|()| crowd.check_fits(block)))
    }

    fn check_one_more(&self, crowd: &Crowd) -> Result<()> {
        if self.launches_block { Err(ErrorKind::LaunchBlocking.into()) } else { crowd.check_has_slot() }
    }

    /// Has any resident kernel count as crowding the card from now on.
    pub(crate) fn expect_together(&self) {
        self.expects_together.store(true, Relaxed);
        drop(self.crowd());
    }

    /// Whether some work might find no room, as far as was known when somebody last looked. It makes no driver call.
    pub(crate) fn is_crowded(&self) -> bool {
        self.is_crowded.load(Relaxed)
    }

    /// The resident kernels, unless they are sure to leave room for any work.
    pub(crate) fn crowd_if_tight(&self) -> Option<Crowd> {
        self.is_crowded().then(|| self.crowd()).filter(|crowd| !crowd.leaves_room_for_all())
    }

    /// Asks which of them are still there, and forgets the others.
    pub(crate) fn crowd(&self) -> Crowd {
        let mut gone = self.kernels.lock().clone();
        gone.retain(|kernel| (kernel.check_has_left)().is_ok());
        self.change(|kernels| kernels.retain(|kernel| !gone.iter().any(|other| Arc::ptr_eq(kernel, other))))
    }

    fn change(&self, change: impl FnOnce(&mut Vec<Arc<ResidentKernel>>)) -> Crowd {
        let mut kernels = self.kernels.lock();
        change(&mut kernels);
        let expects_together = self.expects_together.load(Relaxed);
        let crowd = Crowd { capacity: self.capacity, kernels: kernels.clone(), expects_together };
        self.is_crowded.store(!crowd.leaves_room_for_all(), Relaxed);
        crowd
    }
}

impl fmt::Debug for ResidentKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
