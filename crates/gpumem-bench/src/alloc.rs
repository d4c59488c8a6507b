//! Allocating, dropping, and taking a host view.

use std::hint::black_box;

use anyhow::{Result, ensure};
use gpumem::{DeviceArray, MappedArray};

use crate::measure::{compare, time};
use crate::raw::call;
use crate::report::{Row, Unit};
use crate::rig::{Rig, random_bytes};

pub fn device(rig: &Rig, synchronize: bool) -> Result<Vec<Row>> {
    const BYTES: usize = 1 << 20;
    let Rig { stream, raw, cudarc, .. } = rig;
    let batch = if synchronize { 10 } else { 200 };
    let mut with_gpumem = || {
        time(batch, || {
            ensure!(DeviceArray::<u8>::unfilled(stream, black_box(BYTES))?.device_address() != 0);
            if synchronize {
                stream.synchronize()?;
            }
            Ok(())
        })
    };
    let mut with_raw = || {
        time(batch, || {
            let mut address = 0;
            // SAFETY: the pool and the stream are ours, and we free what we took.
            unsafe {
                call!(raw, cuMemAllocFromPoolAsync(&mut address, BYTES, raw.pool, raw.stream))?;
                call!(raw, cuMemFreeAsync(address, raw.stream))?;
            }
            if synchronize { raw.synchronize() } else { Ok(()) }
        })
    };
    let mut with_cudarc = || {
        time(batch, || {
            // SAFETY: the memory is never read.
            drop(unsafe { cudarc.alloc::<u8>(BYTES) }?);
            if synchronize {
                cudarc.synchronize()?;
            }
            Ok(())
        })
    };
    let row = compare(
        Unit::Microseconds,
        200,
        [Some(&mut with_gpumem), Some(&mut with_raw), Some(&mut with_cudarc)],
    )?;
    ensure!(rig.gpu.memory_stats()?.device.in_use == 0, "an array was not given back");
    Ok(vec![row])
}

pub fn mapped(rig: &Rig) -> Result<Vec<Row>> {
    const BYTES: usize = 64 << 20;
    let mut with_gpumem = || {
        time(1000, || {
            ensure!(MappedArray::<u8>::unfilled(&rig.stream, black_box(BYTES))?.device_address() != 0);
            Ok(())
        })
    };
    let context = rig.cudarc.context();
    let mut with_raw = || time(1, || rig.raw.pinned(BYTES).map(drop));
    // SAFETY: the memory is never read.
    let mut with_cudarc = || time(1, || Ok(unsafe { context.alloc_pinned::<u8>(BYTES) }.map(drop)?));
    Ok(vec![compare(
        Unit::Microseconds,
        15,
        [Some(&mut with_gpumem), Some(&mut with_raw), Some(&mut with_cudarc)],
    )?])
}

/// Takes the view, reads an element and drops the view.
pub fn host_view(rig: &Rig) -> Result<Vec<Row>> {
    let data = random_bytes(4096);
    let array = MappedArray::from_array(&rig.stream, &DeviceArray::from_slice(&rig.stream, &data)?)?;
    let mut with_gpumem = || {
        time(10_000, || {
            ensure!(black_box(&array).host()?[17] == data[17]);
            Ok(())
        })
    };
    Ok(vec![compare(Unit::Microseconds, 200, [Some(&mut with_gpumem), None, None])?])
}
