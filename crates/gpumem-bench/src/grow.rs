//! Growing an array in place.

use anyhow::{Result, ensure};
use gpumem::GrowableArray;
use gpumem_sys::*;

use crate::measure::{compare, time};
use crate::raw::{Raw, call};
use crate::report::{Row, Unit};
use crate::rig::{Rig, random_bytes};

const FRONT: usize = 1 << 30;
const ADDED: usize = 64 << 20;
const CARD: CUmemLocation = CUmemLocation { type_: CU_MEM_LOCATION_TYPE_DEVICE, id: 0 };

/// Each sample adds the memory, and gives it back after the clock has stopped.
pub fn rows(Rig { gpu, stream, raw, .. }: &Rig) -> Result<Vec<Row>> {
    let data = random_bytes(4096);
    let mut array = GrowableArray::<u8>::with_max_len(gpu, FRONT + ADDED)?;
    array.extend_from_slice(stream, &data)?;
    array.resize_unfilled(FRONT)?;
    let mut with_gpumem = || {
        let sample = time(1, || Ok(array.resize_unfilled(FRONT + ADDED)?))?;
        array.truncate(FRONT);
        array.shrink_to_fit()?;
        ensure!(array.capacity() == FRONT, "the memory was not given back");
        Ok(sample)
    };

    let mut address = 0;
    // SAFETY: the pointer is valid.
    unsafe { call!(raw, cuMemAddressReserve(&mut address, FRONT + ADDED, 0, 0, 0)) }?;
    let (front, end) = (map(raw, address, FRONT)?, address + FRONT as u64);
    let mut with_raw = || {
        let mut handle = 0;
        let sample = time(1, || map(raw, end, ADDED).map(|new| handle = new))?;
        unmap(raw, end, ADDED, handle).map(|()| sample)
    };

    let row = compare(Unit::Microseconds, 200, [Some(&mut with_gpumem), Some(&mut with_raw), None])?;
    unmap(raw, address, FRONT, front)?;
    // SAFETY: the addresses are ours, and nothing is mapped there.
    unsafe { call!(raw, cuMemAddressFree(address, FRONT + ADDED)) }?;

    let tail = FRONT + ADDED - data.len();
    array.resize_unfilled(tail)?;
    array.extend_from_slice(stream, &data)?;
    ensure!(array.slice(..data.len()).to_vec()? == data && array.slice(tail..).to_vec()? == data);
    Ok(vec![row])
}

fn map(raw: &Raw, address: CUdeviceptr, bytes: usize) -> Result<u64> {
    let properties =
        CUmemAllocationProp { type_: CU_MEM_ALLOCATION_TYPE_PINNED, location: CARD, ..Default::default() };
    let (access, mut handle) =
        (CUmemAccessDesc { location: CARD, flags: CU_MEM_ACCESS_FLAGS_PROT_READWRITE }, 0);
    // SAFETY: the pointers are valid, and the addresses are ours.
    unsafe {
        call!(raw, cuMemCreate(&mut handle, bytes, &properties, 0))?;
        call!(raw, cuMemMap(address, bytes, 0, handle, 0))?;
        call!(raw, cuMemSetAccess(address, bytes, &access, 1))?;
    }
    Ok(handle)
}

fn unmap(raw: &Raw, address: CUdeviceptr, bytes: usize, handle: u64) -> Result<()> {
    // SAFETY: the memory is ours, and nothing has used it.
    unsafe { call!(raw, cuMemUnmap(address, bytes)).and(call!(raw, cuMemRelease(handle))) }
}
