//! The host's view of an array: in place where it can see the memory, and a pinned copy where not.

use std::mem::{ManuallyDrop, MaybeUninit};
use std::ops::Range;
use std::ptr::NonNull;

use super::{copy, job, strided};
use crate::code::Arguments;
use crate::error::{ErrorKind, Result};
use crate::handle::{Buffer, Direction, Parts};
use crate::memory::{Allocation, Layout, Region, Strided, check_layouts};
use crate::order::{Claim, Holder, HostLock, Mode, Point};
use crate::wait::Deadline;

/// Bytes that the host may read, and write if it asked to, while no operation may conflict.
#[derive(Debug)]
pub struct HostBytes<'a> {
    bytes: NonNull<[u8]>,
    mode: Mode,
    staged: Option<Box<Staged<'a>>>,
    lock: HostLock<'a>,
}

/// A pinned copy of device memory.
#[derive(Debug)]
struct Staged<'a> {
    device: &'a Parts,
    original: Region<'a>,
    /// That of a strided original, whose copy has no gaps.
    layout: Option<Layout>,
    copy: Allocation,
}

// SAFETY: the lock makes the pointer as good as a borrow, and any thread may release it.
unsafe impl Send for HostBytes<'_> {}
// SAFETY: as for `Send`.
unsafe impl Sync for HostBytes<'_> {}

/// The elements of a strided view, which the host may use as it may a [`HostBytes`]. It gives only pointers, because the
/// gaps between them are not locked.
#[derive(Debug)]
pub struct HostElements<'a> {
    /// Its bytes are the layout's span.
    span: HostBytes<'a>,
    layout: Layout,
}

impl Buffer {
    /// Waits for the operations that conflict with `mode`, and locks the range for the host.
    pub fn host_view(&self, range: Range<usize>, mode: Mode, deadline: Deadline) -> Result<HostBytes<'_>> {
        self.view(self.region().part(range), None, mode, deadline)
    }

    /// Like [`Self::host_view`], as a future. New pinned memory for a copy is got on another thread.
    pub async fn host_view_async(&self, range: Range<usize>, mode: Mode) -> Result<HostBytes<'_>> {
        self.view_async(self.region().part(range), None, mode).await
    }

    /// Like [`Self::host_view`], for the elements of a layout whose span is the range.
    pub fn host_elements(
        &self,
        (range, layout): (Range<usize>, &Layout),
        mode: Mode,
        deadline: Deadline,
    ) -> Result<HostElements<'_>> {
        let original = self.region().part(range);
        self.view(original, Some(layout), mode, deadline).map(|span| HostElements::new(span, layout))
    }

    /// Like [`Self::host_elements`], as a future.
    pub async fn host_elements_async(
        &self,
        (range, layout): (Range<usize>, &Layout),
        mode: Mode,
    ) -> Result<HostElements<'_>> {
        let original = self.region().part(range);
        self.view_async(original, Some(layout), mode).await.map(|span| HostElements::new(span, layout))
    }

    fn view<'a>(
        &'a self,
        original: Region<'a>,
        layout: Option<&Layout>,
        mode: Mode,
        deadline: Deadline,
    ) -> Result<HostBytes<'a>> {
        let claim = claim_for(original, layout, mode)?;
        let (device, lock) = (&*self.device.0, original.tracker().lock(claim, Holder::User, deadline)?);
        if original.host().is_some() {
            return Ok(HostBytes::new(original, mode, None, lock));
        }
        let copy = device.heap.staging(staged_len(original, layout))?;
        let staged = Box::new(Staged { device, original, layout: layout.copied(), copy });
        if let Some(arrival) = staged.transfer(Direction::Down, &lock)? {
            strided::wait_for_copy(device, &arrival, staged.copy.region().len(), deadline)?;
        }
        Ok(HostBytes::new(original, mode, Some(staged), lock))
    }

    async fn view_async<'a>(
        &'a self,
        original: Region<'a>,
        layout: Option<&Layout>,
        mode: Mode,
    ) -> Result<HostBytes<'a>> {
        let (device, bytes) = (&*self.device.0, staged_len(original, layout));
        let watcher = &device.timelines.watcher;
        let lock = original.tracker().lock_async(claim_for(original, layout, mode)?, watcher).await?;
        if original.host().is_some() {
            return Ok(HostBytes::new(original, mode, None, lock));
        }
        let copy = match device.heap.cached_staging(bytes)? {
            Some(copy) => copy,
            None => {
                let heap = device.heap.clone();
                watcher.off_thread(move || heap.staging(bytes)).await?
            }
        };
        let staged = Box::new(Staged { device, original, layout: layout.copied(), copy });
        if let Some(arrival) = staged.transfer(Direction::Down, &lock)? {
            arrival.wait_async().await?;
        }
        Ok(HostBytes::new(original, mode, Some(staged), lock))
    }
}

/// Fails if the view could not be written back.
fn claim_for(original: Region, layout: Option<&Layout>, mode: Mode) -> Result<Claim> {
    let Some(layout) = layout else { return Ok(original.claim(mode)) };
    if mode == Mode::Write {
        check_layouts(layout, layout)?;
        if original.is_constant() && !layout.is_standard() {
            return Err(Arguments::constant_is_written());
        }
    }
    Ok(Strided::new(original, layout).claim(mode))
}

fn staged_len(original: Region, layout: Option<&Layout>) -> usize {
    layout.map_or(original.len(), |layout| layout.packed().span())
}

impl Staged<'_> {
    /// Queues the copy to or from the original, and gives it unless it is empty.
    fn transfer(&self, direction: Direction, lock: &HostLock) -> Result<Option<Point>> {
        let (original, copy, is_up) = (self.original, self.copy.region(), direction == Direction::Up);
        let Some(layout) = &self.layout else {
            let (from, to) = if is_up { (copy, original) } else { (original, copy) };
            return copy_aside(self.device, from, to, lock);
        };
        let packed = layout.packed();
        let (original, copy) = (Strided::new(original, layout), Strided::new(copy, &packed));
        let (from, to) = if is_up { (copy, original) } else { (original, copy) };
        strided::copy_aside(self.device, from, to, lock)
    }
}

impl<'a> HostElements<'a> {
    fn new(span: HostBytes<'a>, layout: &Layout) -> Self {
        Self { layout: if span.staged.is_some() { layout.packed() } else { *layout }, span }
    }

    /// The start of their span. They may be written through it if the view is for writing.
    #[inline]
    pub fn start(&self) -> NonNull<u8> {
        self.span.bytes.cast()
    }

    /// Where they are in that span. A copy of device memory has the standard layout.
    #[inline]
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Ends the view, and waits until its changes are in the array.
    pub fn commit(self) -> Result<()> {
        self.span.commit()
    }
}

/// Queues a copy on a side stream, one side of which the caller has locked, and gives it unless it is empty.
pub(super) fn copy_aside(device: &Parts, from: Region, to: Region, lock: &HostLock) -> Result<Option<Point>> {
    if from.is_empty() {
        return Ok(None);
    }
    device.context.check_usable()?;
    let side = device.side_streams.lease()?;
    Ok(Some(Point { timeline: side.clone(), number: copy::enqueue(&side, from, to, Some(lock))? }))
}

impl<'a> HostBytes<'a> {
    /// The staged copy, if any, has arrived.
    #[inline]
    fn new(region: Region<'a>, mode: Mode, staged: Option<Box<Staged<'a>>>, lock: HostLock<'a>) -> Self {
        let shown = staged.as_ref().map_or(region, |staged| staged.copy.region());
        let bytes = NonNull::slice_from_raw_parts(shown.host().expect("the host can see it"), shown.len());
        Self { bytes, mode, staged, lock }
    }

    /// A view of mapped or managed memory for one of our own copies, which conflicting operations wait for.
    #[inline]
    pub(super) fn for_copy(region: Region<'a>, mode: Mode, deadline: Deadline) -> Result<Self> {
        Ok(Self::new(region, mode, None, region.lock(mode, Holder::Copy, deadline)?))
    }

    /// A view of a whole, idle allocation of mapped or managed memory. It has no way to fail, which
    /// lets the compiler keep the result in registers.
    #[inline(always)]
    pub fn if_quiet(region: Region<'a>, mode: Mode) -> Option<Self> {
        let bytes = NonNull::slice_from_raw_parts(region.host()?, region.len());
        Some(Self {
            bytes,
            mode,
            staged: None,
            lock: region.tracker().lock_if_idle(&region.claim(mode), Holder::User)?,
        })
    }

    /// Moves it field by field. Where a slow path joins that of [`Self::if_quiet`], a move of the whole would have both
    /// pass through memory in wide pieces, which stalls the processor for as long as the view itself takes.
    #[doc(hidden)]
    #[inline(always)]
    pub fn by_fields(self) -> Self {
        let mut old = ManuallyDrop::new(self);
        Self {
            bytes: old.bytes,
            mode: old.mode,
            staged: old.staged.take(),
            // SAFETY: `old` is never dropped, so the lock has one owner.
            lock: unsafe { std::ptr::read(&old.lock) },
        }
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
        job::copy(from, unsafe { &mut *(&raw mut *self.get_mut() as *mut [MaybeUninit<u8>]) })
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
        staged.transfer(Direction::Up, &self.lock)
    }

    #[cold]
    fn write_back_or_mark_lost(&mut self) {
        let Some(original) = self.staged.as_ref().map(|staged| staged.original) else { return };
        if let Err(error) = self.start_write_back()
            && !original.tracker().context.is_inherited()
        {
            original.tracker().mark_lost(ErrorKind::WriteBackFailed { cause: error.clone() });
            tracing::error!(%error, "a host view could not be written back");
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
