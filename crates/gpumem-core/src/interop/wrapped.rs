//! Buffers over somebody else's memory: making them, and giving the memory back.

use gpumem_sys::CUstream;

use crate::context::{Current, cuda, insist};
use crate::error::{ErrorKind, Result};
use crate::handle::{Buffer, Stream};
use crate::memory::MemoryKind;
use crate::order::{Mode, submit};

impl Buffer {
    /// Tracks foreign memory that is ready in the stream's order. It has no owner until it is given one.
    ///
    /// # Safety
    /// The memory is alive, and nobody else uses it, until that owner is dropped or the buffer is revoked.
    pub unsafe fn wrap(stream: &Stream, kind: MemoryKind, address: u64, bytes: usize) -> Result<Self> {
        let device = stream.device().clone();
        // SAFETY: the caller's promise.
        let mut allocation = unsafe { device.0.heap.wrap(&stream.open, kind, address, bytes) }?;
        allocation.end_initialization();
        Ok(Self { allocation, device })
    }

    /// Gives a wrapped buffer what to drop after its last use.
    pub fn set_owner<O: Send + Sync + 'static>(&mut self, owner: O) {
        let place = self.allocation.owner().filter(|place| place.is_none());
        *place.expect("it is wrapped, and has no owner") = Some(Box::new(owner));
    }

    /// Makes the stream that it was wrapped with follow all its uses, and gives its owner back.
    ///
    /// # Safety
    /// On success it is only dropped.
    pub unsafe fn take_owner<O: 'static>(&mut self) -> Result<O> {
        let problem = "the array does not wrap memory with an owner of that type";
        let is_it =
            self.allocation.owner().is_some_and(|owner| owner.as_ref().is_some_and(|owner| owner.is::<O>()));
        let home = self.allocation.home_stream().filter(|_| is_it).ok_or(ErrorKind::invalid(problem))?;
        submit(&home.timeline, &mut [self.region().access(Mode::Write)], nothing)?;
        let owner = self.allocation.owner().and_then(|owner| owner.take()?.downcast().ok());
        Ok(*owner.expect("it has that type"))
    }

    /// Ends the use of a wrapped buffer that others may still hold: the stream that it was wrapped with
    /// follows all its uses, and later ones fail. If that cannot be arranged, this waits for them.
    pub fn revoke(&self) {
        let (region, home) = (self.region(), self.allocation.home_stream().expect("it is wrapped"));
        if self.device.check_usable().is_err() {
            return;
        }
        let lock = region.reserve(Mode::Write);
        let follow =
            |lock| submit(&home.timeline, &mut [region.access(Mode::Write).reserved_by(lock)], nothing);
        let is_followed = lock.as_ref().is_ok_and(|lock| follow(lock).is_ok());
        region
            .tracker()
            .mark_lost(ErrorKind::invalid("the memory was borrowed for a call that has returned"));
        let context = &self.device.0.context;
        let wait = || {
            region.tracker().wait_regardless()?;
            if lock.is_ok() {
                return Ok(());
            }
            // SAFETY: the call has no requirements. A forgotten loan's work is known to no tracker.
            context.enter().and_then(|current| unsafe { cuda!(current, cuCtxSynchronize()) })
        };
        if !is_followed {
            _ = insist(wait);
        }
    }
}

fn nothing(_: &Current, _: CUstream) -> Result<()> {
    Ok(())
}
