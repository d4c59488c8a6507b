//! An allocation together with its device.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Arc;

use crate::error::Result;
use crate::handle::Device;
use crate::memory::{Allocation, MemoryKind, Region};
use crate::order::Mode;
use crate::transfer::HostBytes;
use crate::wait::Deadline;

/// Owned memory of any kind. Dropping it retires the memory, and never waits.
///
/// The methods that take a byte range panic if it is out of bounds.
#[derive(Debug)]
pub struct Buffer {
    pub(crate) allocation: Allocation,
    pub(crate) device: Device,
}

/// Some bytes of a buffer, which this keeps alive without borrowing it, and how they are used.
#[derive(Debug, Clone)]
pub struct Held {
    /// The buffer.
    pub buffer: Arc<Buffer>,
    /// Its bytes.
    pub range: Range<usize>,
    /// Their use.
    pub mode: Mode,
}

impl Held {
    pub(crate) fn region(&self) -> Region<'_> {
        self.buffer.region().part(self.range.clone())
    }
}

impl Buffer {
    /// Memory with unspecified contents, which the host can use without waiting for its last owner's work.
    pub fn idle(device: &Device, kind: MemoryKind, bytes: usize) -> Result<Self> {
        Ok(Self { allocation: device.0.heap.allocate(kind, bytes, None)?, device: device.clone() })
    }

    /// Pins a vector's elements where they are. On success it is taken, and on failure left.
    pub fn pin<T: bytemuck::Pod + Send + Sync>(device: &Device, vec: &mut Vec<T>) -> Result<Self> {
        Ok(Self { allocation: device.0.heap.pin(vec)?, device: device.clone() })
    }

    /// Its device.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// All its bytes.
    #[inline]
    pub fn region(&self) -> Region<'_> {
        self.allocation.region()
    }

    /// Waits for the operations that conflict with `mode`, and locks the range for the host.
    pub fn host_view(&self, range: Range<usize>, mode: Mode, deadline: Deadline) -> Result<HostBytes<'_>> {
        self.device.0.transfers.host_view(self.region().part(range), mode, deadline)
    }

    /// The same as a future.
    pub async fn host_view_async(&self, range: Range<usize>, mode: Mode) -> Result<HostBytes<'_>> {
        self.device.0.transfers.host_view_async(self.region().part(range), mode).await
    }

    /// Waits for the range's writers and copies it out.
    pub fn download(&self, range: Range<usize>, to: &mut [u8]) -> Result<()> {
        // SAFETY: a download writes only initialised bytes.
        let to = unsafe { &mut *(&raw mut *to as *mut [MaybeUninit<u8>]) };
        self.device.0.transfers.download(self.region().part(range), to)
    }

    /// The same into mapped memory, with one copy by the driver.
    pub fn download_to_mapped(&self, range: Range<usize>, to: Region) -> Result<()> {
        self.device.0.transfers.download_to_mapped(self.region().part(range), to)
    }

    /// Copies the range out at once, whatever is writing it.
    pub fn peek(&self, range: Range<usize>, to: &mut [u8]) -> Result<()> {
        self.device.0.transfers.peek(self.region().part(range), to)
    }

    /// Copies into the range at once, whatever is using it.
    ///
    /// # Safety
    /// The host has no view of it, and whatever is using it can bear the change.
    pub unsafe fn poke(&self, range: Range<usize>, from: &[u8]) -> Result<()> {
        // SAFETY: the caller's promise is the same.
        unsafe { self.device.0.transfers.poke(from, self.region().part(range)) }
    }

    /// Makes peeks and pokes wait for the operations so far.
    pub fn end_initialization(&mut self) {
        self.allocation.end_initialization();
    }

    /// The earlier name of [`Self::end_initialization`].
    #[deprecated(note = "renamed to `end_initialization`")]
    pub fn end_birth(&mut self) {
        self.end_initialization();
    }

    /// Like [`Self::download`], into new memory, all of which is initialised on success.
    pub fn download_fresh(&self, range: Range<usize>, to: &mut [MaybeUninit<u8>]) -> Result<()> {
        self.device.0.transfers.download_fresh(self.region().part(range), to)
    }
}
