//! The host's view of an array: in place where it can see the memory, and a pinned copy where not.

use std::mem::MaybeUninit;
use std::ptr::NonNull;

use super::{Transfers, copy, workers};
use crate::error::{ErrorKind, Result};
use crate::memory::{Allocation, Region};
use crate::order::{HostLock, Mode, Point};
use crate::wait::Deadline;

/// Bytes that the host may read, and write if it asked to, while no operation may conflict.
#[derive(Debug)]
pub struct HostBytes<'a> {
    bytes: NonNull<[u8]>,
    mode: Mode,
    staged: Option<Box<Staged<'a>>>,
    lock: HostLock<'a>,
}

#[derive(Debug)]
struct Staged<'a> {
    transfers: &'a Transfers,
    original: Region<'a>,
    copy: Allocation,
}

// SAFETY: the lock makes the pointer as good as a borrow, and any thread may release it.
unsafe impl Send for HostBytes<'_> {}
// SAFETY: as for `Send`.
unsafe impl Sync for HostBytes<'_> {}

impl Transfers {
    pub(crate) fn host_view<'a>(
        &'a self,
        region: Region<'a>,
        mode: Mode,
        deadline: Deadline,
    ) -> Result<HostBytes<'a>> {
        let lock = region.lock(mode, deadline)?;
        let (staged, arrival) = self.stage(region, &lock)?;
        arrival.map_or(Ok(()), |arrival| arrival.wait(Deadline::Forever))?;
        Ok(HostBytes::new(region, mode, staged, lock))
    }

    pub(crate) async fn host_view_async<'a>(
        &'a self,
        region: Region<'a>,
        mode: Mode,
    ) -> Result<HostBytes<'a>> {
        let lock = region.tracker().lock_async(region.claim(mode)).await?;
        let (staged, arrival) = self.stage(region, &lock)?;
        if let Some(arrival) = arrival {
            arrival.wait_async().await?;
        }
        Ok(HostBytes::new(region, mode, staged, lock))
    }

    /// Starts a pinned copy of a locked region, unless the host can see it in place.
    fn stage<'a>(
        &'a self,
        original: Region<'a>,
        lock: &HostLock,
    ) -> Result<(Option<Box<Staged<'a>>>, Option<Point>)> {
        if original.host().is_some() {
            return Ok((None, None));
        }
        let staged = Box::new(Staged { transfers: self, original, copy: self.heap.staging(original.len())? });
        let arrival = self.copy_aside(original, staged.copy.region(), lock)?;
        Ok((Some(staged), arrival))
    }

    pub(super) fn copy_aside(&self, from: Region, to: Region, lock: &HostLock) -> Result<Option<Point>> {
        if from.is_empty() {
            return Ok(None);
        }
        self.context.check_usable()?;
        let side = self.side_streams.lease()?;
        Ok(Some(Point { timeline: side.clone(), number: copy::enqueue(&side, from, to, Some(lock))? }))
    }
}

impl<'a> HostBytes<'a> {
    /// The staged copy, if any, has arrived.
    #[inline]
    fn new(region: Region<'a>, mode: Mode, staged: Option<Box<Staged<'a>>>, lock: HostLock<'a>) -> Self {
        let first = staged.as_ref().map_or(region, |staged| staged.copy.region()).host();
        let bytes = NonNull::slice_from_raw_parts(first.expect("the host can see it"), region.len());
        Self { bytes, mode, staged, lock }
    }

    /// A view of mapped or managed memory.
    #[inline]
    pub(crate) fn in_place(region: Region<'a>, mode: Mode, deadline: Deadline) -> Result<Self> {
        Ok(Self::new(region, mode, None, region.lock(mode, deadline)?))
    }

    /// A view of a whole, idle allocation of mapped or managed memory. It has no way to fail, which
    /// lets the compiler keep the result in registers.
    #[inline]
    pub fn if_quiet(region: Region<'a>, mode: Mode) -> Option<Self> {
        let bytes = NonNull::slice_from_raw_parts(region.host()?, region.len());
        Some(Self { bytes, mode, staged: None, lock: region.tracker().lock_if_quiet(&region.claim(mode))? })
    }

    /// The bytes, aligned as the region is.
    #[inline]
    pub fn get(&self) -> &[u8] {
        // SAFETY: the lock keeps out every writer, or the memory is our own finished copy.
        unsafe { self.bytes.as_ref() }
    }

    /// The bytes, to change.
    ///
    /// # Panics
    /// If the view is only for reading.
    #[inline]
    pub fn get_mut(&mut self) -> &mut [u8] {
        assert!(self.mode == Mode::Write);
        // SAFETY: a write lock keeps out everybody else, or the memory is our own finished copy.
        unsafe { self.bytes.as_mut() }
    }

    /// Copies `from` over it, with as many threads as pay.
    pub(super) fn overwrite(&mut self, from: &[u8]) -> Result<()> {
        // SAFETY: the copy writes only initialised bytes.
        workers::copy(from, unsafe { &mut *(&raw mut *self.get_mut() as *mut [MaybeUninit<u8>]) })
    }

    /// Ends the view, and waits until its changes are in the array.
    pub fn commit(mut self) -> Result<()> {
        match self.start_write_back()? {
            Some(write_back) => write_back.wait(Deadline::Forever),
            None => Ok(()),
        }
    }

    /// Enqueues the copy while the range is still locked, so that whoever comes next follows it.
    fn start_write_back(&mut self) -> Result<Option<Point>> {
        let Some(staged) = self.staged.take().filter(|_| self.mode == Mode::Write) else { return Ok(None) };
        staged.transfers.copy_aside(staged.copy.region(), staged.original, &self.lock)
    }

    #[cold]
    fn write_back_or_mark_lost(&mut self) {
        let Some(original) = self.staged.as_ref().map(|staged| staged.original) else { return };
        if let Err(error) = self.start_write_back()
            && !original.tracker().context.is_inherited()
        {
            tracing::error!(%error, "a host view could not be written back");
            original.tracker().mark_lost(ErrorKind::WriteBackFailed { cause: error });
        }
    }
}

impl Drop for HostBytes<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.staged.is_some() {
            self.write_back_or_mark_lost();
        }
    }
}
