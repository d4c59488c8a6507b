//! Copies into Rust memory. The driver never sees that memory, so no error can leave it in use.

use std::mem::MaybeUninit;

use super::host_view::HostBytes;
use super::workers::{self, Plan};
use super::{Transfers, copy};
use crate::error::Result;
use crate::memory::Region;
use crate::order::Mode;
use crate::wait::Patience;

impl Transfers {
    /// On success, has written every byte of `to`. It never writes an uninitialised one.
    pub(crate) fn download(&self, from: Region, to: &mut [MaybeUninit<u8>]) -> Result<()> {
        copy::check_lengths(from.len(), to.len())?;
        if from.host().is_some() {
            return workers::copy(HostBytes::in_place(from, Mode::Read, Patience::Forever)?.get(), to);
        }
        // The host does the waiting, because a copy that is queued behind a kernel holds up
        // unrelated streams' copies in the card's shared queues.
        let _lock = from.lock(Mode::Read, Patience::Forever)?;
        let plan = Plan::for_bytes(to.len());
        let buffer_len = plan.chunk.min(to.len());
        // Each thread empties one pinned chunk while the bus fills its other.
        plan.run(plan.cut(to), |pieces| {
            let side = self.side_streams.lease()?;
            let (mut arriving, mut spare) = (None, None);
            loop {
                let next = pieces.next().map(|(offset, piece)| -> Result<_> {
                    let buffer = spare.take().map_or_else(|| self.heap.staging(buffer_len), Ok)?;
                    copy::enqueue(
                        &side,
                        from.part(offset..offset + piece.len()),
                        buffer.region().part(0..piece.len()),
                        None,
                    )?;
                    Ok((buffer, piece))
                });
                if let Some((buffer, piece)) = std::mem::replace(&mut arriving, next.transpose()?) {
                    let bytes = HostBytes::in_place(buffer.region(), Mode::Read, Patience::Forever)?;
                    workers::copy_here(&bytes.get()[..piece.len()], piece);
                    drop(bytes);
                    spare = Some(buffer);
                }
                if arriving.is_none() {
                    return Ok(());
                }
            }
        })
    }

    /// The same into memory that has never been touched, where page faults cost more than the copy.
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
