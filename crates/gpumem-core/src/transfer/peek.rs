//! Copies that ignore running kernels. They follow only an array's allocation and first fill, and are
//! over before they return, so the borrow keeps the memory alive and nothing needs recording.

use std::sync::Arc;

use parking_lot::Mutex;

use super::host_view::HostBytes;
use super::side::{SideStreams, copy_now};
use super::{Transfers, copy};
use crate::context::cuda;
use crate::error::Result;
use crate::memory::{Allocation, Heap, MemoryKind, Region};
use crate::order::{Mode, Timeline};
use crate::wait::Deadline;

const EXPRESS_BYTES: usize = 4096;

#[derive(Debug)]
pub(super) struct Peeks {
    /// A stream and pinned memory for small peeks. Borrowing them each time would add a tenth.
    express: Mutex<(Arc<Timeline>, Allocation)>,
    streams: SideStreams,
}

impl Peeks {
    pub(super) fn new(heap: &Arc<Heap>) -> Result<Self> {
        let express = Mutex::new((heap.lasting_timeline()?, heap.staging(EXPRESS_BYTES)?));
        Ok(Self { express, streams: SideStreams::new(heap)? })
    }
}

impl Transfers {
    pub(crate) fn peek(&self, from: Region, to: &mut [u8]) -> Result<()> {
        copy::check_lengths(from.len(), to.len())?;
        from.tracker().wait_for_initialization()?;
        if from.kind() == MemoryKind::Device
            && (1..=EXPRESS_BYTES).contains(&to.len())
            && let Some(express) = self.peeks.express.try_lock()
        {
            let (timeline, pinned) = (&express.0, express.1.region());
            // SAFETY: the pinned memory has room and is ours alone, and the source is borrowed.
            copy_now(timeline, |current, stream| unsafe {
                current.table().expect_races_on(stream);
                cuda!(
                    current,
                    cuMemcpyDtoHAsync_v2(pinned.address() as *mut _, from.address(), from.len(), stream)
                )
            })?;
            to.copy_from_slice(
                &HostBytes::in_place(pinned, Mode::Read, Deadline::Forever)?.get()[..to.len()],
            );
            return Ok(());
        }
        // SAFETY: the lengths agree, and reading the source disturbs nobody.
        unsafe { self.copy_regardless(from.address(), to.as_mut_ptr() as u64, to.len()) }
    }

    /// # Safety
    /// The host has no view of `to`, and whatever is using it can bear the change.
    pub(crate) unsafe fn poke(&self, from: &[u8], to: Region) -> Result<()> {
        copy::check_lengths(from.len(), to.len())?;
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
        copy_now(&*self.peeks.streams.lease()?, |current, stream| unsafe {
            current.table().expect_races_on(stream);
            cuda!(current, cuMemcpyAsync(to, from, bytes, stream))
        })
    }
}
