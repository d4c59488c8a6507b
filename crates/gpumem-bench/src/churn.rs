//! Allocations whose sizes keep changing.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use gpumem::{DeviceArray, MappedArray};
use gpumem_sys::*;

use crate::measure::{compare, time};
use crate::raw::{Raw, call};
use crate::report::{Row, Unit};
use crate::rig::Rig;

const MIB: usize = 1 << 20;
const ARRAYS: usize = 64;
const STEPS: usize = 30_000;
const SEEDS: u64 = 5;

/// Which array each step replaces, and the new one's size: log-uniform from 256 B to 256 MiB.
fn steps(seed: u64) -> Vec<(usize, usize)> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..STEPS).map(|_| (rng.usize(..ARRAYS), (256.0 * (20.0 * rng.f64()).exp2()) as usize)).collect()
}

/// The mean time of a step, and the bytes held at the end. Neither contender gives any back before that.
fn with_gpumem(Rig { gpu, stream, .. }: &Rig, seed: u64, writes: bool) -> Result<(f64, usize)> {
    let (mut arrays, mut steps) = ([const { None }; ARRAYS], steps(seed).into_iter());
    let mean = time(STEPS, || {
        let (index, bytes) = steps.next().unwrap_or_default();
        arrays[index] = None;
        let make = if writes { DeviceArray::<u8>::zeros } else { DeviceArray::unfilled };
        arrays[index] = Some(make(stream, bytes)?);
        Ok(())
    })?;
    let held = gpu.memory_stats()?.device.held;
    drop(arrays);
    gpu.trim()?;
    Ok((mean, held))
}

fn with_raw(raw: &Raw, seed: u64, writes: bool) -> Result<(f64, usize)> {
    let (mut arrays, mut steps, mut held) = ([0; ARRAYS], steps(seed).into_iter(), 0_u64);
    let free = |address| match address {
        0 => Ok(()),
        // SAFETY: we free each allocation once.
        _ => unsafe { call!(raw, cuMemFreeAsync(address, raw.stream)) },
    };
    let mean = time(STEPS, || {
        let (index, bytes) = steps.next().unwrap_or_default();
        free(arrays[index])?;
        // SAFETY: the pool and the stream are ours, and we write what we took.
        unsafe {
            call!(raw, cuMemAllocFromPoolAsync(&mut arrays[index], bytes, raw.pool, raw.stream))?;
            if writes { call!(raw, cuMemsetD8Async(arrays[index], 0, bytes, raw.stream)) } else { Ok(()) }
        }
    })?;
    // SAFETY: the attribute has this type.
    unsafe {
        call!(
            raw,
            cuMemPoolGetAttribute(raw.pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, (&raw mut held).cast())
        )
    }?;
    arrays.into_iter().try_for_each(free)?;
    raw.synchronize()?;
    // SAFETY: the pool is ours.
    unsafe { call!(raw, cuMemPoolTrimTo(raw.pool, 0)) }?;
    Ok((mean, held as usize))
}

/// Keeps 64 device arrays, and replaces a random one 30,000 times. Each seed is one sample.
pub fn device(rig: &Rig, writes: bool) -> Result<Vec<Row>> {
    let (mut times, mut held): ([Vec<f64>; 3], [Vec<f64>; 3]) = Default::default();
    for seed in 0..SEEDS {
        for (who, (mean, bytes)) in
            [with_gpumem(rig, seed, writes)?, with_raw(&rig.raw, seed, writes)?].into_iter().enumerate()
        {
            times[who].push(mean);
            held[who].push((bytes / MIB) as f64);
        }
    }
    Ok(vec![Row::new(Unit::Microseconds, times), Row::new(Unit::Mebibytes, held).named("_held".into())])
}

/// Makes and drops mapped arrays of 4 to 6 MiB, never of one size twice, after 1,024 of 1 MiB have filled the cache.
pub fn mapped(Rig { stream, raw, .. }: &Rig) -> Result<Vec<Row>> {
    let make = |bytes| MappedArray::<u8>::unfilled(stream, bytes);
    drop((0..1024).map(|_| make(MIB)).collect::<Result<Vec<_>, _>>()?);
    let size = || fastrand::usize(4 * MIB..6 * MIB);
    let mut with_gpumem = || time(100, || Ok(make(size()).map(drop)?));
    let mut with_raw = || time(1, || raw.pinned(size()).map(drop));
    Ok(vec![compare(Unit::Microseconds, 30, [Some(&mut with_gpumem), Some(&mut with_raw), None])?])
}

/// A fill and a fetch of its first element, while another thread pins 1 GiB in blocks of 8 to 16 MiB.
/// For raw, that thread calls `cuMemHostAlloc`. The 99th percentile is the figure that matters.
pub fn neighbour(Rig { gpu, stream, raw, .. }: &Rig) -> Result<Vec<Row>> {
    let (other, mut array) = (gpu.stream()?, DeviceArray::<u32>::zeros(stream, 1)?);
    let sizes = || (0..85).map(|_| fastrand::usize(8 * MIB..16 * MIB));
    let mut beside = |pin: &(dyn Fn() -> Result<()> + Sync)| -> Result<Vec<f64>> {
        let (is_done, mut times) = (AtomicBool::new(false), Vec::new());
        std::thread::scope(|scope| {
            let pinner = scope.spawn(|| (pin(), is_done.store(true, Ordering::Relaxed)).0);
            while !is_done.load(Ordering::Relaxed) {
                times.push(time(1, || {
                    array.fill(stream, 1)?;
                    Ok(array.fetch::<1>(stream, 0)?.wait().map(drop)?)
                })?);
                // Otherwise the quick calls between two stalls would crowd the stalls out of the percentile.
                std::thread::sleep(std::time::Duration::from_micros(500));
            }
            pinner.join().expect("pinning does not panic")
        })?;
        Ok(times)
    };
    let ours = beside(&|| {
        let arrays = sizes().map(|bytes| MappedArray::<u8>::unfilled(&other, bytes));
        Ok(arrays.collect::<Result<Vec<_>, _>>().map(drop)?)
    })?;
    let theirs = beside(&|| {
        raw.make_current(true)?;
        sizes().map(|bytes| raw.pinned(bytes)).collect::<Result<Vec<_>>>().map(drop)
    })?;
    Ok(vec![Row::new(Unit::Microseconds, [ours, theirs, Vec::new()])])
}
