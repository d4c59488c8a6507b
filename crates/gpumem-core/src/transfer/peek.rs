//! Copies that ignore running kernels. They follow only an array's allocation and first fill, and are
//! over before they return, so the borrow keeps the memory alive and nothing needs recording.

use super::host_view::HostBytes;
use super::{Transfers, copy};
use crate::context::cuda;
use crate::error::Result;
use crate::memory::Region;
use crate::order::Mode;
use crate::wait::Patience;

impl Transfers {
    pub(crate) fn peek(&self, from: Region, to: &mut [u8]) -> Result<()> {
        copy::check_lengths(from.len(), to.len())?;
        from.tracker().wait_for_birth()?;
        let staging = self.heap.staging(to.len())?;
        // The driver's copy between two host buffers waits only for its own stream, which is idle.
        // SAFETY: the staging is ours alone, and nobody can have a slice over the source to change.
        unsafe { self.copy_regardless(from, staging.region()) }?;
        to.copy_from_slice(HostBytes::in_place(staging.region(), Mode::Read, Patience::Forever)?.get());
        Ok(())
    }

    /// # Safety
    /// The host has no view of `to`, and whatever is using it can bear the change.
    pub(crate) unsafe fn poke(&self, from: &[u8], to: Region) -> Result<()> {
        copy::check_lengths(from.len(), to.len())?;
        to.tracker().wait_for_birth()?;
        let staging = self.heap.staging(from.len())?;
        HostBytes::in_place(staging.region(), Mode::Write, Patience::Forever)?
            .get_mut()
            .copy_from_slice(from);
        // SAFETY: the caller's promise.
        unsafe { self.copy_regardless(staging.region(), to) }
    }

    /// # Safety
    /// The lengths agree, and the race on the side that is not ours does no harm.
    unsafe fn copy_regardless(&self, from: Region, to: Region) -> Result<()> {
        if from.is_empty() {
            return Ok(());
        }
        // SAFETY: the caller's promise, and both are borrowed until the copy is over.
        self.racing_streams.copy_now(|current, stream| unsafe {
            current.table().expect_races_on(stream);
            cuda!(current, cuMemcpyAsync(to.address(), from.address(), from.len(), stream))
        })
    }
}
