//! What crosses from one context to another: peer access, and questions about any pointer.

use std::ffi::c_void;

use gpumem_sys::*;

use super::call::{Call, Outcome};
use super::pointers::Pointer;
use crate::finding::FindingKind;
use crate::model::{Handle, Kind};

impl Call<'_> {
    fn are_peers(&self, card: usize, other: usize) -> bool {
        self.machine.profile.peer_access && card != other
    }

    pub(super) fn cuDeviceCanAccessPeer(
        &mut self,
        can: Pointer<i32>,
        device: CUdevice,
        peer: CUdevice,
    ) -> Outcome {
        can.set(self.are_peers(self.device(device)?, self.device(peer)?).into())
    }

    /// It changes only how fast copies are, so there is nothing to remember. It may have to stop both cards.
    pub(super) fn cuCtxEnablePeerAccess(&mut self, peer: u64, _flags: u32) -> Outcome {
        let (own, peer) = (self.current()?, self.context(peer)?);
        if !self.are_peers(self.machine.devices[own].card, self.machine.devices[peer].card) {
            return Err(CUDA_ERROR_INVALID_DEVICE);
        }
        self.stop_device(own).and_then(|()| self.stop_device(peer))
    }

    pub(super) fn cuMemPoolSetAccess(
        &mut self,
        pool: Handle,
        _map: Pointer<CUmemAccessDesc>,
        _count: usize,
    ) -> Outcome {
        self.own_pool(pool)?;
        if self.machine.profile.peer_access { Ok(()) } else { Err(CUDA_ERROR_INVALID_DEVICE) }
    }

    pub(super) fn cuMemcpyPeerAsync(
        &mut self,
        to: u64,
        to_context: u64,
        from: u64,
        from_context: u64,
        bytes: usize,
        stream: Handle,
    ) -> Outcome {
        for (address, context) in [(to, to_context), (from, from_context)] {
            let device = self.context(context)?;
            if let Err(why) = self.machine.memory.find(Some(device), address, bytes).map(drop) {
                return self.refuse(
                    CUDA_ERROR_INVALID_VALUE,
                    FindingKind::BadAccess,
                    &format!("was given {why}"),
                );
            }
        }
        self.cuMemcpyAsync(to, from, bytes, stream)
    }

    /// For memory that it does not know, it succeeds and says nothing.
    pub(super) fn cuPointerGetAttributes(
        &mut self,
        count: u32,
        attributes: Pointer<u32>,
        values: Pointer<*mut c_void>,
        address: u64,
    ) -> Outcome {
        self.current()?;
        let address = self.pinned_at(address, 1).unwrap_or(address);
        let found = self.machine.memory.find(None, address, 1).ok().filter(|found| found.kind != Kind::Heap);
        let Some(found) = found else { return Ok(()) };
        for index in 0..count as usize {
            // SAFETY: the caller passes that many of both, and each value has its attribute's type.
            unsafe {
                let value = values.raw().add(index).read();
                let (narrow, wide) =
                    (|number| value.cast::<u32>().write(number), |number| value.cast::<u64>().write(number));
                match attributes.raw().add(index).read() {
                    CU_POINTER_ATTRIBUTE_CONTEXT if matches!(found.kind, Kind::Pooled { .. }) => wide(0),
                    CU_POINTER_ATTRIBUTE_CONTEXT => wide(found.device as u64 + 1),
                    CU_POINTER_ATTRIBUTE_MEMORY_TYPE
                        if matches!(found.kind, Kind::Pinned | Kind::Registered) =>
                    {
                        narrow(CU_MEMORYTYPE_HOST)
                    }
                    CU_POINTER_ATTRIBUTE_MEMORY_TYPE => narrow(CU_MEMORYTYPE_DEVICE),
                    CU_POINTER_ATTRIBUTE_DEVICE_POINTER => wide(address),
                    CU_POINTER_ATTRIBUTE_HOST_POINTER if found.is_host_visible() => {
                        wide(found.pointer(address) as u64)
                    }
                    CU_POINTER_ATTRIBUTE_HOST_POINTER => wide(0),
                    CU_POINTER_ATTRIBUTE_IS_MANAGED => narrow((found.kind == Kind::Managed).into()),
                    CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL => {
                        narrow(self.machine.devices[found.device].card as u32)
                    }
                    CU_POINTER_ATTRIBUTE_MAPPED => narrow(1),
                    CU_POINTER_ATTRIBUTE_RANGE_START_ADDR => wide(found.start),
                    CU_POINTER_ATTRIBUTE_RANGE_SIZE => wide(found.len as u64),
                    _ => return Err(CUDA_ERROR_INVALID_VALUE),
                }
            }
        }
        Ok(())
    }
}
