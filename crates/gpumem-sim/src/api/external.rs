//! Memory and semaphores that are imported from another API. `model/descriptor.rs` says what stands for them.

use std::fs::File;
use std::ptr::NonNull;
use std::sync::Arc;

use gpumem_sys::*;
use memmap2::MmapMut;

use super::call::{Call, Outcome, checked};
use super::pointers::{Pointer, opaque};
use crate::model::{External, Handle, Work, descriptor};

impl Call<'_> {
    pub(super) fn add_external(&mut self, external: External) -> Outcome<Handle> {
        let (device, handle) = (self.current()?, self.machine.new_handle());
        self.machine.externals.insert(handle, (device, external));
        Ok(handle)
    }

    pub(super) fn own_external(&mut self, handle: Handle) -> Outcome<&mut External> {
        self.own("an import", self.machine.externals.get(&handle).map(|external| external.0))?;
        Ok(&mut checked(self.machine.externals.get_mut(&handle)).1)
    }

    /// NVIDIA does not say that destroying an import never waits, so here it does.
    pub(super) fn destroy_external(&mut self, handle: Handle) -> Outcome {
        self.own_external(handle)?;
        self.current().and_then(|device| self.stop_device(device))?;
        self.machine.externals.remove(&handle);
        Ok(())
    }

    /// On success the descriptor is closed, as the driver's own.
    fn import(
        &mut self,
        handle: CUexternalHandle,
        read: impl FnOnce(File) -> Option<External>,
    ) -> Outcome<Handle> {
        // SAFETY: the caller passes an open descriptor.
        let external =
            unsafe { descriptor::duplicate(handle.fd) }.and_then(read).ok_or(CUDA_ERROR_UNKNOWN)?;
        // SAFETY: a successful import takes the descriptor.
        self.add_external(external).inspect(|_| unsafe { descriptor::close(handle.fd) })
    }

    pub(super) fn cuImportExternalMemory(
        &mut self,
        memory: Pointer<CUexternalMemory>,
        description: Pointer<CUDA_EXTERNAL_MEMORY_HANDLE_DESC>,
    ) -> Outcome {
        // SAFETY: the caller passes a valid description.
        let description = unsafe { description.raw().read() };
        let map = |file: File| {
            // SAFETY: the bytes are only ever touched through raw pointers.
            let bytes = unsafe { MmapMut::map_mut(&file) }.ok()?;
            (bytes.len() as u64 == description.size).then_some(External::Memory(bytes))
        };
        memory.set(CUexternalMemory(opaque(self.import(description.handle, map)?)))
    }

    pub(super) fn cuExternalMemoryGetMappedBuffer(
        &mut self,
        address: Pointer<u64>,
        memory: Handle,
        description: Pointer<CUDA_EXTERNAL_MEMORY_BUFFER_DESC>,
    ) -> Outcome {
        // SAFETY: the caller passes a valid description.
        let (range, device) = (unsafe { description.raw().read() }, self.current()?);
        let External::Memory(bytes) = self.own_external(memory)? else {
            return self.misuse("was given no memory");
        };
        let part = bytes.get_mut(range.offset as usize..range.offset.saturating_add(range.size) as usize);
        let part = NonNull::from(part.filter(|part| !part.is_empty()).ok_or(CUDA_ERROR_INVALID_VALUE)?);
        let machine = &mut *self.machine;
        machine.devices[device].memory_in_use += part.len();
        // SAFETY: `cuDestroyExternalMemory` refuses while this address has not been freed.
        address.set(unsafe { machine.memory.import(device, part.cast(), part.len()) })
    }

    pub(super) fn cuDestroyExternalMemory(&mut self, memory: Handle) -> Outcome {
        let External::Memory(bytes) = self.own_external(memory)? else {
            return self.misuse("was given no memory");
        };
        let bytes = bytes.as_ptr_range();
        if self
            .machine
            .memory
            .live()
            .any(|allocation| bytes.contains(&allocation.bytes.as_ptr().cast_const()))
        {
            return self.misuse("was given memory whose buffer has not been freed");
        }
        self.destroy_external(memory)
    }

    pub(super) fn cuImportExternalSemaphore(
        &mut self,
        semaphore: Pointer<CUexternalSemaphore>,
        description: Pointer<CUDA_EXTERNAL_SEMAPHORE_HANDLE_DESC>,
    ) -> Outcome {
        let read = |file| descriptor::value(&file).map(|_| External::Semaphore(Arc::new(file)));
        // SAFETY: the caller passes a valid description.
        let handle = self.import(unsafe { description.raw().read() }.handle, read)?;
        semaphore.set(CUexternalSemaphore(opaque(handle)))
    }

    fn enqueue_for_each(
        &mut self,
        (semaphores, values, count): (
            Pointer<CUexternalSemaphore>,
            Pointer<CUDA_EXTERNAL_SEMAPHORE_PARAMS>,
            u32,
        ),
        stream: Handle,
        name: &str,
        work: fn(Arc<File>, u64) -> Work,
    ) -> Outcome {
        for index in 0..count as usize {
            // SAFETY: the caller passes that many of each.
            let (handle, value) =
                unsafe { (semaphores.raw().add(index).read(), values.raw().add(index).read().value) };
            let External::Semaphore(file) = self.own_external(handle.0 as u64)? else {
                return self.misuse("was given no semaphore");
            };
            let work = work(file.clone(), value);
            self.enqueue(stream, name, work)?;
        }
        Ok(())
    }

    pub(super) fn cuSignalExternalSemaphoresAsync(
        &mut self,
        semaphores: Pointer<CUexternalSemaphore>,
        values: Pointer<CUDA_EXTERNAL_SEMAPHORE_PARAMS>,
        count: u32,
        stream: Handle,
    ) -> Outcome {
        self.enqueue_for_each((semaphores, values, count), stream, "a signal", Work::Signal)
    }

    pub(super) fn cuWaitExternalSemaphoresAsync(
        &mut self,
        semaphores: Pointer<CUexternalSemaphore>,
        values: Pointer<CUDA_EXTERNAL_SEMAPHORE_PARAMS>,
        count: u32,
        stream: Handle,
    ) -> Outcome {
        self.enqueue_for_each((semaphores, values, count), stream, "a wait for a semaphore", Work::Await)
    }

    pub(super) fn cuDestroyExternalSemaphore(&mut self, semaphore: Handle) -> Outcome {
        self.destroy_external(semaphore)
    }
}
