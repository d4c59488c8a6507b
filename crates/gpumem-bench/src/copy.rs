//! Copies between the host and the card. Each is timed until its data has arrived.

use std::cell::RefCell;

use anyhow::{Result, ensure};
use gpumem::{DeviceArray, MappedArray};

use crate::measure::{compare, time};
use crate::report::{Row, Unit};
use crate::rig::{Rig, random_bytes};

const BYTES: usize = 256 << 20;
const RATE: Unit = Unit::GigabytesPerSecond(BYTES);
const SAMPLES: usize = 21;

/// From a `Vec`. Raw copies from pinned memory, which is the limit to chase.
pub fn upload(rig: &Rig) -> Result<Vec<Row>> {
    let (Rig { stream, raw, cudarc, .. }, data) = (rig, random_bytes(BYTES));
    let mut ours = DeviceArray::zeros(stream, BYTES)?;
    let (pinned, bare) = (raw.pinned(BYTES)?, raw.device(BYTES)?);
    pinned.write(&data)?;
    let mut theirs = cudarc.alloc_zeros(BYTES)?;
    let row = compare(
        RATE,
        SAMPLES,
        [
            Some(&mut || {
                time(1, || Ok(ours.copy_from_slice(stream, &data).and_then(|()| stream.synchronize())?))
            }),
            Some(&mut || time(1, || bare.copy_from(&pinned))),
            Some(&mut || {
                time(1, || Ok(cudarc.memcpy_htod(&data, &mut theirs).and_then(|()| cudarc.synchronize())?))
            }),
        ],
    )?;
    check(&data, [&ours.to_vec()?, &bare.to_vec()?, &cudarc.clone_dtoh(&theirs)?])?;
    Ok(vec![row])
}

/// Into a `Vec` that has been touched. Raw copies into pinned memory.
pub fn download(rig: &Rig) -> Result<Vec<Row>> {
    let (Rig { stream, raw, cudarc, .. }, data) = (rig, random_bytes(BYTES));
    let (ours, theirs) = (DeviceArray::from_slice(stream, &data)?, cudarc.clone_htod(&data)?);
    let (pinned, bare) = (raw.pinned(BYTES)?, raw.device(BYTES)?);
    bare.write(&data)?;
    let (mut our_vec, mut their_vec) = (vec![1; BYTES], vec![1; BYTES]);
    let row = compare(
        RATE,
        SAMPLES,
        [
            Some(&mut || time(1, || Ok(ours.copy_to_slice(&mut our_vec)?))),
            Some(&mut || time(1, || pinned.copy_from(&bare))),
            Some(&mut || {
                time(1, || {
                    Ok(cudarc.memcpy_dtoh(&theirs, &mut their_vec).and_then(|()| cudarc.synchronize())?)
                })
            }),
        ],
    )?;
    check(&data, [&our_vec, &pinned.to_vec()?, &their_vec])?;
    Ok(vec![row])
}

/// Into a new `Vec`, which is checked and dropped outside the timing.
pub fn download_fresh(rig: &Rig) -> Result<Vec<Row>> {
    let (Rig { stream, cudarc, .. }, data) = (rig, random_bytes(BYTES));
    let (ours, theirs) = (DeviceArray::from_slice(stream, &data)?, cudarc.clone_htod(&data)?);
    let sample = |download: &dyn Fn() -> Result<Vec<u8>>| {
        let mut fresh = Vec::new();
        let sample = time(1, || download().map(|vec| fresh = vec))?;
        check(&data, [&fresh]).map(|()| sample)
    };
    let with_cudarc = || Ok(cudarc.clone_dtoh(&theirs).and_then(|vec| cudarc.synchronize().map(|()| vec))?);
    Ok(vec![compare(
        RATE,
        11,
        [Some(&mut || sample(&|| Ok(ours.to_vec()?))), None, Some(&mut || sample(&with_cudarc))],
    )?])
}

pub fn mapped(rig: &Rig) -> Result<Vec<Row>> {
    let (Rig { stream, raw, cudarc, .. }, data) = (rig, random_bytes(BYTES));
    let (mapped, mut ours) = (MappedArray::from_slice(stream, &data)?, DeviceArray::zeros(stream, BYTES)?);
    let (pinned, bare) = (raw.pinned(BYTES)?, raw.device(BYTES)?);
    pinned.write(&data)?;
    // SAFETY: it is written before it is read.
    let (mut their_pinned, mut theirs) =
        (unsafe { cudarc.context().alloc_pinned(BYTES) }?, cudarc.alloc_zeros(BYTES)?);
    their_pinned.as_mut_slice()?.copy_from_slice(&data);
    let row = compare(
        RATE,
        SAMPLES,
        [
            Some(&mut || {
                time(1, || Ok(ours.copy_from(stream, &mapped).and_then(|()| stream.synchronize())?))
            }),
            Some(&mut || time(1, || bare.copy_from(&pinned))),
            Some(&mut || {
                time(1, || {
                    Ok(cudarc.memcpy_htod(&their_pinned, &mut theirs).and_then(|()| cudarc.synchronize())?)
                })
            }),
        ],
    )?;
    check(&data, [&ours.to_vec()?, &bare.to_vec()?, &cudarc.clone_dtoh(&theirs)?])?;
    Ok(vec![row])
}

/// `Vec` copies from 8 B to 4 GiB. Here raw is the driver's own copy of the same `Vec`.
pub fn sizes(rig: &Rig) -> Result<Vec<Row>> {
    let (Rig { stream, raw, .. }, all) = (rig, random_bytes(4 << 30));
    let mut rows = Vec::new();
    for len in [3, 6, 10, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 26, 30, 32]
        .map(|power| 1_usize << power)
    {
        let (data, samples) = (&all[..len], ((256 << 20) / len).clamp(3, 200));
        let batch = ((1 << 20) / len).clamp(1, 8);
        let (mut ours, bare) = (DeviceArray::zeros(stream, len)?, raw.device(len)?);
        let up = compare(
            Unit::Microseconds,
            samples,
            [
                Some(&mut || {
                    time(batch, || {
                        Ok(ours.copy_from_slice(stream, data).and_then(|()| stream.synchronize())?)
                    })
                }),
                Some(&mut || time(batch, || bare.write(data))),
                None,
            ],
        )?;
        // One destination for both, because where it lies changes the time by up to a third.
        let to = RefCell::new(vec![1; len]);
        ours.copy_to_slice(&mut to.borrow_mut())?;
        check(data, [&to.borrow(), &bare.to_vec()?])?;
        let down = compare(
            Unit::Microseconds,
            samples,
            [
                Some(&mut || time(batch, || Ok(ours.copy_to_slice(&mut to.borrow_mut())?))),
                Some(&mut || time(batch, || bare.read(&mut to.borrow_mut()))),
                None,
            ],
        )?;
        check(data, [&to.borrow()])?;
        rows.extend([up.named(format!("/upload/{len}")), down.named(format!("/download/{len}"))]);
    }
    Ok(rows)
}

fn check<const N: usize>(expected: &[u8], copies: [&[u8]; N]) -> Result<()> {
    ensure!(copies.iter().all(|copy| *copy == expected), "a copy gave wrong data");
    Ok(())
}
