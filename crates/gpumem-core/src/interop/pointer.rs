//! Asking the driver what somebody else's pointer is.

use std::ptr::NonNull;
use std::sync::Arc;

use gpumem_sys::*;

use crate::context::{Context, cuda};
use crate::error::{ErrorKind, Result};
use crate::memory::{Allocation, MemoryKind};

/// Zero wherever the driver has nothing to say.
#[derive(Default)]
struct Attributes {
    context: CUcontext,
    memory_type: u32,
    is_managed: u32,
    is_mapped: u32,
    ordinal: i32,
    on_device: u64,
    on_host: u64,
    range_start: u64,
    range_size: usize,
}

/// An allocation over `bytes` bytes of foreign memory, if they can serve as that kind in this context.
///
/// # Safety
/// If there is such memory, it stays valid until the result has been dropped and its operations have finished.
pub(super) unsafe fn identify(
    context: &Arc<Context>,
    kind: MemoryKind,
    address: u64,
    bytes: usize,
) -> Result<Allocation> {
    if bytes == 0 {
        return Ok(Allocation::empty(context, kind));
    }
    let found = Attributes::of(context, address)?;
    let (description, serves) = match found.memory_type {
        _ if found.is_managed != 0 => ("managed", kind != MemoryKind::Mapped),
        CU_MEMORYTYPE_DEVICE => ("device", kind == MemoryKind::Device),
        CU_MEMORYTYPE_HOST => ("pinned host", kind == MemoryKind::Mapped),
        _ => ("ordinary host or unknown", false),
    };
    if !serves {
        return Err(ErrorKind::WrongMemory { address, found: description, expected: kind.name() }.into());
    }
    // Memory from a pool has no context, and every context of its card can use it.
    let is_elsewhere =
        found.ordinal != context.device || ![context.raw, CUcontext::default()].contains(&found.context);
    if description == "device" && is_elsewhere || found.on_device == 0 {
        return Err(
            ErrorKind::WrongDevice { expected: context.info.ordinal, found: found.ordinal as usize }.into()
        );
    }
    // Registered memory can have two addresses, and the range is in terms of one.
    let offset =
        found.on_device.wrapping_sub(found.range_start).min(found.on_host.wrapping_sub(found.range_start));
    let mut available = found.range_size.saturating_sub(offset as usize);
    // The range may be only reserved, as in a growing segment.
    if bytes <= available
        && description == "device"
        && Attributes::of(context, address + bytes as u64 - 1)?.is_mapped == 0
    {
        available = 0;
    }
    if bytes > available {
        return Err(ErrorKind::BeyondAllocation { address, bytes, available }.into());
    }
    let host = NonNull::new(found.on_host as *mut u8).filter(|_| kind != MemoryKind::Device);
    // SAFETY: the driver has given these addresses, and the caller promises the rest.
    Ok(unsafe { Allocation::borrowed(context, kind, (found.on_device, host), bytes) })
}

impl Attributes {
    fn of(context: &Context, address: u64) -> Result<Self> {
        let (current, mut found) = (context.enter()?, Self::default());
        let asked = [
            (CU_POINTER_ATTRIBUTE_CONTEXT, (&raw mut found.context).cast()),
            (CU_POINTER_ATTRIBUTE_MEMORY_TYPE, (&raw mut found.memory_type).cast()),
            (CU_POINTER_ATTRIBUTE_IS_MANAGED, (&raw mut found.is_managed).cast()),
            (CU_POINTER_ATTRIBUTE_MAPPED, (&raw mut found.is_mapped).cast()),
            (CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, (&raw mut found.ordinal).cast()),
            (CU_POINTER_ATTRIBUTE_DEVICE_POINTER, (&raw mut found.on_device).cast()),
            (CU_POINTER_ATTRIBUTE_HOST_POINTER, (&raw mut found.on_host).cast()),
            (CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, (&raw mut found.range_start).cast()),
            (CU_POINTER_ATTRIBUTE_RANGE_SIZE, (&raw mut found.range_size).cast()),
        ];
        let (mut names, mut values) = (asked.map(|pair| pair.0), asked.map(|pair| pair.1));
        // SAFETY: each value has its attribute's type.
        unsafe {
            cuda!(
                current,
                cuPointerGetAttributes(asked.len() as u32, names.as_mut_ptr(), values.as_mut_ptr(), address)
            )
        }?;
        Ok(found)
    }
}
