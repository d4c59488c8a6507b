//! CUDA's virtual memory management: addresses are reserved first, and physical memory is mapped into them later.
//!
//! None of its calls waits for a running kernel, `cuMemUnmap` included. So nothing but the caller keeps memory from
//! being unmapped under a kernel.

use std::sync::Arc;

use gpumem_sys::*;

use crate::context::{Context, Current, cuda};
use crate::error::{ErrorKind, Result, Version};
use crate::sync::outside_locks;

/// A place that physical memory can come from: a card, or pinned host memory.
#[derive(Debug)]
pub(crate) struct VirtualMemory {
    context: Arc<Context>,
    location: CUmemLocation,
    /// Who may use what is mapped.
    access: Vec<CUmemAccessDesc>,
    /// Every address and size is a multiple of this, which is 2 MiB on current cards.
    pub(crate) granularity: usize,
}

/// Reserved addresses. Dropping it leaks them, and what is mapped there, which is safe whatever the GPU is doing.
#[derive(Debug)]
pub(crate) struct AddressRange {
    memory: Arc<VirtualMemory>,
    pub(crate) address: CUdeviceptr,
    pub(crate) len: usize,
}

fn on_card(card: CUdevice) -> CUmemLocation {
    CUmemLocation { type_: CU_MEM_LOCATION_TYPE_DEVICE, id: card }
}

/// For a call that frees something, whose failure would leak it.
fn twice(call: impl Fn() -> Result<()>) -> Result<()> {
    call().or_else(|_| call())
}

impl VirtualMemory {
    /// The card's own memory, for that card alone. `None` if the driver has no virtual memory for it.
    pub(super) fn on_device(context: &Arc<Context>) -> Result<Option<Arc<Self>>> {
        let card = on_card(context.device);
        context.info.has_virtual_memory.then(|| Self::at(context, card, vec![card])).transpose()
    }

    /// Pinned memory on the NUMA node that is nearest to the card. The host and every card see it at the same address,
    /// as they do `cuMemHostAlloc`'s. `None` if the driver has no such memory.
    pub(super) fn on_host(context: &Arc<Context>) -> Result<Option<Arc<Self>>> {
        if !context.info.has_virtual_memory || context.api.version < (Version { major: 12, minor: 2 }) {
            return Ok(None);
        }
        // A system without NUMA has node -1.
        let node =
            context.api.attribute(context.device, CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID).unwrap_or(0).max(0);
        let (host, mut cards) = (CUmemLocation { type_: CU_MEM_LOCATION_TYPE_HOST_NUMA, id: node }, 0);
        // SAFETY: the pointer is valid.
        unsafe { cuda!(context.api, cuDeviceGetCount(&mut cards)) }?;
        // Drivers before 12.9 have no attribute for it, and a container may forbid the system calls that it needs.
        // So we try one piece.
        let (current, memory) =
            (context.enter()?, Self::at(context, host, (0..cards).map(on_card).chain([host]).collect()));
        match memory.and_then(|memory| memory.allocate(memory.granularity)) {
            // SAFETY: all of it is mapped, and nothing has used it.
            Ok(trial) => unsafe { trial.free(trial.len, &current) }.map(|()| Some(trial.memory)),
            Err(error) => {
                outside_locks(move || {
                    tracing::info!(%error, "no host virtual memory, so freeing pinned memory will wait for every kernel");
                });
                Ok(None)
            }
        }
    }

    fn at(context: &Arc<Context>, location: CUmemLocation, users: Vec<CUmemLocation>) -> Result<Arc<Self>> {
        let access = users
            .into_iter()
            .map(|location| CUmemAccessDesc { location, flags: CU_MEM_ACCESS_FLAGS_PROT_READWRITE });
        let mut memory =
            Self { context: context.clone(), location, access: access.collect(), granularity: 0 };
        let (current, properties) = (context.enter()?, memory.properties());
        // SAFETY: the pointers are valid.
        unsafe {
            cuda!(
                current,
                cuMemGetAllocationGranularity(
                    &mut memory.granularity,
                    &properties,
                    CU_MEM_ALLOC_GRANULARITY_MINIMUM
                )
            )
        }?;
        Ok(Arc::new(memory))
    }

    pub(super) fn properties(&self) -> CUmemAllocationProp {
        CUmemAllocationProp {
            type_: CU_MEM_ALLOCATION_TYPE_PINNED,
            location: self.location,
            ..Default::default()
        }
    }

    /// Reserves at least `bytes` addresses, with nothing mapped.
    pub(crate) fn reserve(self: &Arc<Self>, bytes: usize) -> Result<AddressRange> {
        let len = bytes.checked_next_multiple_of(self.granularity).ok_or(ErrorKind::OutOfMemory { bytes })?;
        let (current, mut address) = (self.context.enter()?, 0);
        // SAFETY: the pointer is valid.
        unsafe { cuda!(current, cuMemAddressReserve(&mut address, len, self.granularity, 0, 0)) }?;
        Ok(AddressRange { memory: self.clone(), address, len })
    }

    /// Reserves at least `bytes` addresses, and maps them all as one piece.
    pub(crate) fn allocate(self: &Arc<Self>, bytes: usize) -> Result<AddressRange> {
        self.reserve_and(bytes, |range, current| range.map(0, range.len, current))
    }

    /// Reserves at least `bytes` addresses for `map`, which maps all of them or fails with none mapped.
    pub(super) fn reserve_and(
        self: &Arc<Self>,
        bytes: usize,
        map: impl FnOnce(&AddressRange, &Current) -> Result<()>,
    ) -> Result<AddressRange> {
        let (current, range) = (self.context.enter()?, self.reserve(bytes)?);
        match map(&range, &current) {
            Ok(()) => Ok(range),
            // SAFETY: nothing is mapped.
            Err(error) => unsafe { range.free(0, &current) }.and(Err(error)),
        }
    }
}

impl AddressRange {
    /// Maps one piece of new memory at an offset where there is none. A failure leaves nothing mapped there.
    pub(crate) fn map(&self, offset: usize, bytes: usize, current: &Current) -> Result<()> {
        let mut handle = 0;
        // SAFETY: the pointers are valid, and the handle is new.
        unsafe {
            cuda!(current, cuMemCreate(&mut handle, bytes, &self.memory.properties(), 0))?;
            self.map_handle((offset, bytes), handle, current)
        }
    }

    /// Like [`Self::map`], for the memory of a handle, which is released whatever happens.
    ///
    /// # Safety
    /// The handle is the caller's to release.
    pub(super) unsafe fn map_handle(
        &self,
        (offset, bytes): (usize, usize),
        handle: CUmemGenericAllocationHandle,
        current: &Current,
    ) -> Result<()> {
        assert!(offset <= self.len && bytes <= self.len - offset);
        let (address, access) = (self.address + offset as u64, &self.memory.access);
        // SAFETY: the pointers are valid, and the addresses are ours. The driver refuses them if they are mapped.
        unsafe {
            let mapped = cuda!(current, cuMemMap(address, bytes, 0, handle, 0));
            // The mapping keeps the memory alive from here on.
            let released = twice(|| cuda!(current, cuMemRelease(handle)));
            mapped?;
            released
                .and_then(|()| cuda!(current, cuMemSetAccess(address, bytes, access.as_ptr(), access.len())))
                .inspect_err(|_| _ = self.unmap(offset, bytes, current))
        }
    }

    /// Frees whole pieces.
    ///
    /// # Safety
    /// No unfinished operation uses them, and the host has no reference into them.
    pub(crate) unsafe fn unmap(&self, offset: usize, bytes: usize, current: &Current) -> Result<()> {
        // SAFETY: the caller's promise.
        twice(|| unsafe { cuda!(current, cuMemUnmap(self.address + offset as u64, bytes)) })
    }

    /// Unmaps its first `mapped` bytes, which are all that is mapped, and frees the addresses.
    ///
    /// # Safety
    /// No unfinished operation uses them, the host has no reference into them, and this is not used again.
    pub(crate) unsafe fn free(&self, mapped: usize, current: &Current) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            if mapped > 0 {
                self.unmap(0, mapped, current)?;
            }
            twice(|| cuda!(current, cuMemAddressFree(self.address, self.len)))
        }
    }
}
