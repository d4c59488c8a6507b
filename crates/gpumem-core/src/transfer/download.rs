//! Copies into Rust memory.

use std::mem::MaybeUninit;

use super::host_view::HostBytes;
use super::side::copy_now;
use super::workers::{self, Plan};
use super::{Transfers, copy};
use crate::context::cuda;
use crate::error::Result;
use crate::memory::{Allocation, Region};
use crate::order::Mode;
use crate::wait::Deadline;

/// Between these sizes the driver's own path beats ours: one thread is too few, and more cost too much.
const DIRECT: std::ops::RangeInclusive<usize> = (512 << 10) + 1..=4 << 20;

impl Transfers {
    /// On success, has written every byte of `to`. It never writes an uninitialised one.
    pub(crate) fn download(&self, from: Region, to: &mut [MaybeUninit<u8>]) -> Result<()> {
        copy::check_lengths(from.len(), to.len())?;
        if from.host().is_some() {
            return workers::copy(HostBytes::in_place(from, Mode::Read, Deadline::Forever)?.get(), to);
        }
        // The host does the waiting, because a copy that is queued behind a kernel holds up
        // unrelated streams' copies in the card's shared queues.
        let _lock = from.lock(Mode::Read, Deadline::Forever)?;
        if DIRECT.contains(&to.len()) {
            // SAFETY: the lengths agree, and we hold the slice and the lock.
            return copy_now(&*self.side_streams.lease()?, |current, stream| unsafe {
                cuda!(current, cuMemcpyAsync(to.as_mut_ptr() as u64, from.address(), to.len(), stream))
            });
        }
        let plan = Plan::for_bytes(to.len());
        let buffer_len = plan.chunk.min(to.len());
        // Each thread empties one pinned chunk while the bus fills its other.
        plan.run(plan.cut(to), |pieces| {
            self.side_streams.drained_after(|side| {
                let (mut arriving, mut spare) = (None, None);
                for (offset, piece) in pieces {
                    let buffer = spare.take().map_or_else(|| self.heap.staging(buffer_len), Ok)?;
                    let (from, to) = (from.address() + offset as u64, buffer.region());
                    // SAFETY: the piece fits the buffer, and lies within the range that we have locked.
                    unsafe { side.copy(from, to.address(), piece.len(), to.access(Mode::Write)) }?;
                    spare = arriving.replace((buffer, piece)).map(unload).transpose()?;
                }
                arriving.map(unload).transpose().map(drop)
            })
        })
    }

    pub(crate) fn download_to_mapped(&self, from: Region, to: Region) -> Result<()> {
        copy::check_lengths(from.len(), to.len())?;
        let lock = from.lock(Mode::Read, Deadline::Forever)?;
        self.copy_aside(from, to, &lock)?.map_or(Ok(()), |arrival| arrival.wait(Deadline::Forever))
    }

    /// Like [`Self::download`], into memory that has never been touched, where page faults cost more than the copy.
    pub(crate) fn download_fresh(&self, from: Region, to: &mut [MaybeUninit<u8>]) -> Result<()> {
        #[cfg(target_os = "linux")]
        if to.len() >= 2 * workers::HUGE_PAGE {
            let skipped = to.as_ptr().align_offset(workers::HUGE_PAGE);
            let whole_pages = (to.len() - skipped) / workers::HUGE_PAGE * workers::HUGE_PAGE;
            // SAFETY: the range is ours, and this advice changes no contents. It is only a hint.
            unsafe { libc::madvise(to[skipped..].as_mut_ptr().cast(), whole_pages, libc::MADV_HUGEPAGE) };
        }
        self.download(from, to)
    }
}

/// Waits for a buffer, copies it to its piece, and frees it for the next.
fn unload((buffer, piece): (Allocation, &mut [MaybeUninit<u8>])) -> Result<Allocation> {
    workers::copy_here(
        &HostBytes::in_place(buffer.region(), Mode::Read, Deadline::Forever)?.get()[..piece.len()],
        piece,
    );
    Ok(buffer)
}
