//! A `CUmemoryPool` that we own.

use std::sync::Arc;

use gpumem_sys::*;

use crate::context::{Context, cuda};
use crate::error::Result;

#[derive(Debug)]
pub(super) struct RawPool {
    context: Arc<Context>,
    pub(super) raw: CUmemoryPool,
}

impl RawPool {
    pub(super) fn new(context: &Arc<Context>) -> Result<Self> {
        let current = context.enter()?;
        let properties = CUmemPoolProps {
            allocType: CU_MEM_ALLOCATION_TYPE_PINNED,
            location: CUmemLocation { type_: CU_MEM_LOCATION_TYPE_DEVICE, id: context.device },
            ..Default::default()
        };
        let mut raw = CUmemoryPool::default();
        // SAFETY: the pointers are valid.
        unsafe { cuda!(current, cuMemPoolCreate(&mut raw, &properties)) }?;
        let pool = Self { context: context.clone(), raw };
        // Otherwise the pool gives its memory back at every synchronisation, and adds waits of its own.
        let (mut keep_all, mut off) = (u64::MAX, 0_i32);
        // SAFETY: each value has its attribute's type.
        unsafe {
            cuda!(
                current,
                cuMemPoolSetAttribute(raw, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, (&raw mut keep_all).cast())
            )?;
            let attribute = CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES;
            cuda!(current, cuMemPoolSetAttribute(raw, attribute, (&raw mut off).cast()))?;
        }
        Ok(pool)
    }

    pub(super) fn share_with(&self, guest: CUdevice) -> Result<()> {
        let location = CUmemLocation { type_: CU_MEM_LOCATION_TYPE_DEVICE, id: guest };
        let (current, access) =
            (self.context.enter()?, CUmemAccessDesc { location, flags: CU_MEM_ACCESS_FLAGS_PROT_READWRITE });
        // SAFETY: we own the pool, and the pointer is valid.
        unsafe { cuda!(current, cuMemPoolSetAccess(self.raw, &access, 1)) }
    }

    /// The bytes that it holds beyond its allocations.
    pub(super) fn spare(&self) -> Result<usize> {
        let reserved = self.get(CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT)?;
        Ok(reserved.saturating_sub(self.get(CU_MEMPOOL_ATTR_USED_MEM_CURRENT)?))
    }

    /// Gives the spare bytes beyond `keep` back to the system. A free counts only once the host has synchronised with
    /// it, as each of our waits does at its end.
    pub(super) fn trim(&self, keep: usize) -> Result<()> {
        let (current, used) = (self.context.enter()?, self.get(CU_MEMPOOL_ATTR_USED_MEM_CURRENT)?);
        // SAFETY: we own the pool.
        unsafe { cuda!(current, cuMemPoolTrimTo(self.raw, used + keep)) }
    }

    fn get(&self, attribute: u32) -> Result<usize> {
        let (current, mut value) = (self.context.enter()?, 0_u64);
        // SAFETY: we ask only for 64-bit attributes.
        unsafe { cuda!(current, cuMemPoolGetAttribute(self.raw, attribute, (&raw mut value).cast())) }?;
        Ok(value as usize)
    }
}

impl Drop for RawPool {
    fn drop(&mut self) {
        // SAFETY: we own the pool. The driver keeps it until any outstanding block is freed.
        self.context.clean_up(|current| unsafe { cuda!(current, cuMemPoolDestroy(self.raw)) });
    }
}
