//! Questions about any pointer.

use std::ffi::c_void;

use gpumem_sys::*;

use super::call::{Call, Outcome};
use super::pointers::Pointer;
use crate::model::Kind;

impl Call<'_> {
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
                    CU_POINTER_ATTRIBUTE_CONTEXT
                        if found.is_virtual || matches!(found.kind, Kind::Pooled { .. }) =>
                    {
                        wide(0)
                    }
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
