//! Copies into Rust memory.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::host_view::{HostBytes, copy_aside};
use super::side::{Untracked, copy_now};
use super::workers::{self, Plan};
use crate::context::cuda;
use crate::error::{Result, check_lengths};
use crate::handle::{Buffer, MayBlock};
use crate::memory::{Allocation, Region};
use crate::order::{Holder, Mode};
use crate::wait::Deadline;

/// Between these sizes the driver's own path beats ours: one thread is too few, and more cost too much.
const DIRECT: std::ops::RangeInclusive<usize> = (512 << 10) + 1..=4 << 20;

impl Buffer {
    /// Waits for the range's writers and copies it out.
    pub fn download(&self, range: Range<usize>, to: &mut [u8]) -> Result<()> {
        // SAFETY: a download writes only initialised bytes.
        self.download_into(range, unsafe { &mut *(&raw mut *to as *mut [MaybeUninit<u8>]) })
    }

    /// On success, has written every byte of `to`. It never writes an uninitialised one.
    fn download_into(&self, range: Range<usize>, to: &mut [MaybeUninit<u8>]) -> Result<()> {
        let (device, from) = (&*self.device.0, self.region().part(range));
        check_lengths(from.len(), to.len())?;
        if from.host().is_some() {
            return workers::copy(HostBytes::for_copy(from, Mode::Read, Deadline::Forever)?.get(), to);
        }
        let _lock = from.lock(Mode::Read, Holder::Copy, Deadline::Forever)?;
        if DIRECT.contains(&to.len()) {
            // SAFETY: the lengths agree, and we hold the slice and the lock.
            return copy_now(&*device.side_streams.lease(MayBlock::Yes)?, |current, stream| unsafe {
                cuda!(current, cuMemcpyAsync(to.as_mut_ptr() as u64, from.address(), to.len(), stream))
            });
        }
        let plan = Plan::for_bytes(to.len());
        let buffer_len = plan.chunk.min(to.len());
        // Each thread empties one pinned chunk while the bus fills its other.
        plan.run(plan.cut(to), |pieces| {
            Untracked::drained_after(device, |side| {
                let (mut arriving, mut spare) = (None, None);
                for (offset, piece) in pieces {
                    let buffer = spare.take().map_or_else(|| device.heap.staging(buffer_len), Ok)?;
                    let (from, to) = (from.address() + offset as u64, buffer.region());
                    // SAFETY: the piece fits the buffer, and lies within the range that we have locked.
                    unsafe { side.copy(from, to.address(), piece.len(), to.access(Mode::Write)) }?;
                    spare = arriving.replace((buffer, piece)).map(unload).transpose()?;
                }
                arriving.map(unload).transpose().map(drop)
            })
        })
    }

    /// Waits for the range's writers, and copies it into mapped memory with one call of the driver.
    pub fn download_to_mapped(&self, range: Range<usize>, to: Region) -> Result<()> {
        let from = self.region().part(range);
        check_lengths(from.len(), to.len())?;
        let lock = from.lock(Mode::Read, Holder::Copy, Deadline::Forever)?;
        copy_aside(&self.device.0, from, to, &lock)?.map_or(Ok(()), |arrival| arrival.wait(Deadline::Forever))
    }

    /// Like [`Self::download`], into new memory, all of which is initialised on success. Page faults would cost more
    /// than the copy there, so this asks for huge pages.
    pub fn download_fresh(&self, range: Range<usize>, to: &mut [MaybeUninit<u8>]) -> Result<()> {
        #[cfg(target_os = "linux")]
        if to.len() >= 2 * workers::HUGE_PAGE {
            let skipped = to.as_ptr().align_offset(workers::HUGE_PAGE);
            let whole_pages = (to.len() - skipped) / workers::HUGE_PAGE * workers::HUGE_PAGE;
            // SAFETY: the range is ours, and this advice changes no contents. It is only a hint.
            unsafe { libc::madvise(to[skipped..].as_mut_ptr().cast(), whole_pages, libc::MADV_HUGEPAGE) };
        }
        self.download_into(range, to)
    }
}

/// Waits for a buffer, copies it to its piece, and frees it for the next.
fn unload((buffer, piece): (Allocation, &mut [MaybeUninit<u8>])) -> Result<Allocation> {
    workers::copy_here(
        &HostBytes::for_copy(buffer.region(), Mode::Read, Deadline::Forever)?.get()[..piece.len()],
        piece,
    );
    Ok(buffer)
}
