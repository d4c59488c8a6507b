//! Allocating and freeing.

use std::ffi::c_void;
use std::ptr::NonNull;

use gpumem_sys::*;

use super::call::{Call, Outcome, checked};
use super::pointers::{Pointer, opaque};
use crate::finding::FindingKind;
use crate::model::{Handle, Kind, Pool, Work};

impl Call<'_> {
    pub(super) fn cuMemGetInfo_v2(&mut self, free: Pointer<usize>, total: Pointer<usize>) -> Outcome {
        let (device, memory) = (self.current()?, self.machine.profile.memory);
        let paged_in = self.machine.memory.paged_in(device);
        let unused = (memory - self.machine.devices[device].memory_in_use).saturating_sub(paged_in);
        free.set(if self.machine.profile.integrated { unused / 4 } else { unused }).and(total.set(memory))
    }

    /// Allocates `bytes`, of which `from_card` come out of the card's free memory.
    fn allocate(&mut self, kind: Kind, bytes: usize, from_card: usize) -> Outcome<u64> {
        let device = self.current()?;
        if bytes == 0 {
            return Err(CUDA_ERROR_INVALID_VALUE);
        }
        let host_is_full = matches!(kind, Kind::Pinned | Kind::Managed)
            && bytes > self.machine.profile.host_memory - self.machine.memory.host_bytes;
        if host_is_full
            || from_card > self.machine.profile.memory - self.machine.devices[device].memory_in_use
        {
            return Err(CUDA_ERROR_OUT_OF_MEMORY);
        }
        let address = self.machine.memory.allocate(kind, device, bytes).ok_or(CUDA_ERROR_OUT_OF_MEMORY)?;
        self.machine.devices[device].memory_in_use += from_card;
        Ok(address)
    }

    /// Frees one of these kinds, after waiting for all work as the real calls do.
    fn free(&mut self, address: u64, kinds: &[Kind]) -> Outcome {
        let allocation = self
            .machine
            .memory
            .at(address)
            .filter(|allocation| kinds.contains(&allocation.kind) && !allocation.is_virtual);
        let found = allocation.map(|allocation| {
            (allocation.device, if allocation.kind == Kind::Device { allocation.capacity } else { 0 })
        });
        let device = self.own("an allocation", found.map(|found| found.0))?;
        self.stop_device(device)?;
        self.machine.devices[device].memory_in_use -= found.map_or(0, |found| found.1);
        self.machine.memory.free(address);
        Ok(())
    }

    pub(super) fn cuMemAlloc_v2(&mut self, address: Pointer<u64>, bytes: usize) -> Outcome {
        address.set(self.allocate(Kind::Device, bytes, bytes)?)
    }

    pub(super) fn cuMemAllocManaged(&mut self, address: Pointer<u64>, bytes: usize, _flags: u32) -> Outcome {
        address.set(self.allocate(Kind::Managed, bytes, 0)?)
    }

    pub(super) fn cuMemFree_v2(&mut self, address: u64) -> Outcome {
        self.free(address, &[Kind::Device, Kind::Managed])
    }

    pub(super) fn cuMemHostAlloc(
        &mut self,
        pointer: Pointer<*mut c_void>,
        bytes: usize,
        _flags: u32,
    ) -> Outcome {
        pointer.set(self.allocate(Kind::Pinned, bytes, 0)? as *mut c_void)
    }

    pub(super) fn cuMemFreeHost(&mut self, pointer: Pointer<c_void>) -> Outcome {
        self.free(pointer.raw() as u64, &[Kind::Pinned])
    }

    /// The device address of a host address, if any of these bytes are pinned.
    pub(super) fn pinned_at(&self, host: u64, bytes: usize) -> Option<u64> {
        let mut pinned = self
            .machine
            .memory
            .live()
            .filter(|allocation| matches!(allocation.kind, Kind::Pinned | Kind::Registered));
        pinned.find_map(|allocation| {
            let first = allocation.bytes.as_ptr() as u64;
            let overlaps = first < host + bytes as u64 && host < first + allocation.len as u64;
            overlaps.then(|| allocation.start + host.saturating_sub(first))
        })
    }

    pub(super) fn cuMemHostRegister_v2(
        &mut self,
        pointer: Pointer<c_void>,
        bytes: usize,
        _flags: u32,
    ) -> Outcome {
        let device = self.current()?;
        let start =
            NonNull::new(pointer.raw().cast()).filter(|_| bytes > 0).ok_or(CUDA_ERROR_INVALID_VALUE)?;
        if self.pinned_at(pointer.raw() as u64, bytes).is_some() {
            return Err(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
        }
        // SAFETY: the caller must keep registered memory valid until it is unregistered.
        unsafe { self.machine.memory.register(device, start, bytes) };
        Ok(())
    }

    pub(super) fn cuMemHostUnregister(&mut self, pointer: Pointer<c_void>) -> Outcome {
        let address = self.pinned_at(pointer.raw() as u64, 1).ok_or(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED)?;
        self.free(address, &[Kind::Registered])
    }

    pub(super) fn cuMemHostGetDevicePointer_v2(
        &mut self,
        address: Pointer<u64>,
        pointer: Pointer<c_void>,
        _flags: u32,
    ) -> Outcome {
        self.current()?;
        address.set(self.pinned_at(pointer.raw() as u64, 1).ok_or(CUDA_ERROR_INVALID_VALUE)?)
    }

    pub(super) fn own_pool(&mut self, pool: Handle) -> Outcome<&mut Pool> {
        self.own("a pool", self.machine.pools.get(&pool).map(|pool| pool.device))?;
        Ok(checked(self.machine.pools.get_mut(&pool)))
    }

    pub(super) fn cuMemPoolCreate(
        &mut self,
        pool: Pointer<CUmemoryPool>,
        _properties: Pointer<CUmemPoolProps>,
    ) -> Outcome {
        let (device, handle) = (self.current()?, self.machine.new_handle());
        if !self.machine.profile.memory_pools {
            return Err(CUDA_ERROR_NOT_SUPPORTED);
        }
        self.machine.pools.insert(handle, Pool { device, ..Pool::default() });
        pool.set(CUmemoryPool(opaque(handle)))
    }

    pub(super) fn cuMemPoolDestroy(&mut self, pool: Handle) -> Outcome {
        self.cuMemPoolTrimTo(pool, 0)?;
        self.machine.pools.remove(&pool);
        Ok(())
    }

    /// Our pools always keep their memory and never add waits, which is all that gpumem sets.
    pub(super) fn cuMemPoolSetAttribute(
        &mut self,
        pool: Handle,
        _attribute: u32,
        _value: Pointer<c_void>,
    ) -> Outcome {
        self.own_pool(pool).map(drop)
    }

    pub(super) fn cuMemPoolGetAttribute(
        &mut self,
        pool: Handle,
        attribute: u32,
        value: Pointer<c_void>,
    ) -> Outcome {
        let pool = self.own_pool(pool)?;
        let bytes = match attribute {
            CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT => pool.reserved,
            CU_MEMPOOL_ATTR_USED_MEM_CURRENT => pool.used,
            _ => return Err(CUDA_ERROR_INVALID_VALUE),
        };
        // SAFETY: for these attributes the caller passes a `u64`.
        unsafe { value.raw().cast::<u64>().write(bytes as u64) };
        Ok(())
    }

    pub(super) fn cuMemPoolTrimTo(&mut self, pool: Handle, keep: usize) -> Outcome {
        let pool = self.own_pool(pool)?;
        let (device, released) = (pool.device, pool.reserved.saturating_sub(keep.max(pool.used)));
        pool.reserved -= released;
        self.machine.devices[device].memory_in_use -= released;
        Ok(())
    }

    pub(super) fn cuMemAllocFromPoolAsync(
        &mut self,
        address: Pointer<u64>,
        bytes: usize,
        pool: Handle,
        stream: Handle,
    ) -> Outcome {
        self.own_stream(stream)?;
        let growth = self.own_pool(pool).map(|pool| bytes.saturating_sub(pool.reserved - pool.used))?;
        let start = self.allocate(Kind::Pooled { pool }, bytes, growth)?;
        let pool = checked(self.machine.pools.get_mut(&pool));
        (pool.used, pool.reserved) = (pool.used + bytes, pool.reserved + growth);
        self.enqueue(stream, "its allocation", Work::Allocate(start))?;
        address.set(start)
    }

    pub(super) fn cuMemFreeAsync(&mut self, address: u64, stream: Handle) -> Outcome {
        let Some((&Kind::Pooled { pool }, bytes)) =
            self.machine.memory.at(address).map(|allocation| (&allocation.kind, allocation.capacity))
        else {
            return self.refuse(
                CUDA_ERROR_INVALID_VALUE,
                FindingKind::Misuse,
                "was given no live allocation from a pool",
            );
        };
        self.enqueue(stream, "its release", Work::Free(address))?;
        if let Some(pool) = self.machine.pools.get_mut(&pool) {
            pool.used = pool.used.saturating_sub(bytes);
        }
        Ok(())
    }
}
