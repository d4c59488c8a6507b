//! Copies that ignore running kernels. They follow only an array's allocation and first fill, and are
//! over before they return, so the borrow keeps the memory alive and nothing needs recording.

use std::ops::Range;

use super::host_view::HostBytes;
use super::side::copy_now;
use crate::context::cuda;
use crate::error::{Result, check_lengths};
use crate::handle::Buffer;
use crate::memory::MemoryKind;
use crate::order::Mode;
use crate::wait::Deadline;

impl Buffer {
    /// Copies the range out at once, whatever is writing it.
    pub fn peek(&self, range: Range<usize>, to: &mut [u8]) -> Result<()> {
        let from = self.region().part(range);
        check_lengths(from.len(), to.len())?;
        from.tracker().wait_for_initialization()?;
        if from.kind() == MemoryKind::Device
            && let Some(small) = self.device.0.small_peeks.try_lock()
            && (1..=small.1.region().len()).contains(&to.len())
        {
            let (timeline, pinned) = (&small.0.timeline, small.1.region());
            // SAFETY: the pinned memory has room and is ours alone, and the source is borrowed.
            copy_now(timeline, |current, stream| unsafe {
                current.expect_races_on(stream);
                cuda!(
                    current,
                    cuMemcpyDtoHAsync_v2(pinned.address() as *mut _, from.address(), from.len(), stream)
                )
            })?;
            to.copy_from_slice(
                &HostBytes::for_copy(pinned, Mode::Read, Deadline::Forever)?.get()[..to.len()],
            );
            return Ok(());
        }
        // SAFETY: the lengths agree, and reading the source disturbs nobody.
        unsafe { self.copy_regardless(from.address(), to.as_mut_ptr() as u64, to.len()) }
    }

    /// Copies into the range at once, whatever is using it.
    ///
    /// # Safety
    /// The host has no view of it, and whatever is using it can bear the change.
    pub unsafe fn poke(&self, range: Range<usize>, from: &[u8]) -> Result<()> {
        let to = self.region().part(range);
        check_lengths(from.len(), to.len())?;
        to.tracker().wait_for_initialization()?;
        // SAFETY: the lengths agree, and the caller promises the rest.
        unsafe { self.copy_regardless(from.as_ptr() as u64, to.address(), from.len()) }
    }

    /// # Safety
    /// Both sides have `bytes` bytes during the call, and a race on either does no harm.
    unsafe fn copy_regardless(&self, from: u64, to: u64, bytes: usize) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        copy_now(&*self.device.0.peek_streams.lease()?, |current, stream| unsafe {
            current.expect_races_on(stream);
            cuda!(current, cuMemcpyAsync(to, from, bytes, stream))
        })
    }
}
