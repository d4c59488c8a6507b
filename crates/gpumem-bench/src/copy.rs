//! Copies between the host and the card. Each is timed until its data has arrived.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use gpumem::{DeviceArray, MappedArray};

use crate::measure::{compare, time};
use crate::report::{Row, Unit};
use crate::rig::{Rig, random_bytes};

const BYTES: usize = 256 << 20;
const RATE: Unit = Unit::GigabytesPerSecond(BYTES);
const SAMPLES: usize = 21;
/// Long enough for gpumem's helper threads to fall asleep, and their cores too.
const PAUSE: Duration = Duration::from_millis(3);

#[derive(Clone, Copy)]
pub enum Direction {
    Up,
    Down,
}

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

/// 4 MiB from a `Vec`, back to back and after a pause. Raw is the driver's own copy of the same `Vec`.
pub fn upload_4m(rig: &Rig) -> Result<Vec<Row>> {
    let data = random_bytes(4 << 20);
    let [busy, _] = both_ways(rig, &data, 200, Duration::ZERO)?;
    let [paused, _] = both_ways(rig, &data, 100, PAUSE)?;
    Ok(vec![busy, paused.named("/paused".into())])
}

/// `Vec` copies from 8 B to 4 GiB. Here raw is the driver's own copy of the same `Vec`.
pub fn sizes(rig: &Rig) -> Result<Vec<Row>> {
    let powers = [3, 6, 10, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 26, 30, 32];
    by_size(rig, &powers, Duration::ZERO)
}

/// The sizes at which waking threads matters, each after a pause.
pub fn sizes_paused(rig: &Rig) -> Result<Vec<Row>> {
    by_size(rig, &[19, 20, 21, 22, 23, 24], PAUSE)
}

fn by_size(rig: &Rig, powers: &[u32], pause: Duration) -> Result<Vec<Row>> {
    let all = random_bytes(1 << powers[powers.len() - 1]);
    let mut rows = Vec::new();
    for len in powers.iter().map(|power| 1_usize << power) {
        let samples = ((256 << 20) / len).clamp(3, if pause.is_zero() { 200 } else { 30 });
        let [up, down] = both_ways(rig, &all[..len], samples, pause)?;
        rows.extend([up.named(format!("/upload/{len}")), down.named(format!("/download/{len}"))]);
    }
    Ok(rows)
}

/// The upload and the download of `data`, by gpumem and by the driver, with this pause before each sample.
fn both_ways(rig: &Rig, data: &[u8], samples: usize, pause: Duration) -> Result<[Row; 2]> {
    let (Rig { stream, raw, .. }, len) = (rig, data.len());
    let batch = if pause.is_zero() { ((1 << 20) / len).clamp(1, 8) } else { 1 };
    let (mut ours, bare) = (DeviceArray::zeros(stream, len)?, raw.device(len)?);
    let up = compare(
        Unit::Microseconds,
        samples,
        [
            Some(&mut || {
                stay_busy(pause);
                time(batch, || Ok(ours.copy_from_slice(stream, data).and_then(|()| stream.synchronize())?))
            }),
            Some(&mut || {
                stay_busy(pause);
                time(batch, || bare.write(data))
            }),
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
            Some(&mut || {
                stay_busy(pause);
                time(batch, || Ok(ours.copy_to_slice(&mut to.borrow_mut())?))
            }),
            Some(&mut || {
                stay_busy(pause);
                time(batch, || bare.read(&mut to.borrow_mut()))
            }),
            None,
        ],
    )?;
    check(data, [&to.borrow()])?;
    Ok([up, down])
}

/// Passes the time as a program that computes between its copies would.
fn stay_busy(pause: Duration) {
    let start = Instant::now();
    while start.elapsed() < pause {
        std::hint::spin_loop();
    }
}

/// A copy of 2 MiB while another thread has gpumem copy 2 GiB the same way, again and again. Raw is the
/// driver's own copy of the 2 MiB, beside that same thread. The second row is the large copies' rate meanwhile.
pub fn beside_large(rig: &Rig, direction: Direction) -> Result<Vec<Row>> {
    const LARGE: usize = 2 << 30;
    let (Rig { gpu, stream, raw, .. }, data) = (rig, random_bytes(2 << 20));
    let (mut ours, bare) = (DeviceArray::zeros(stream, data.len())?, raw.device(data.len())?);
    let (mut our_vec, mut their_vec) = (vec![1; data.len()], vec![1; data.len()]);
    if let Direction::Down = direction {
        ours.copy_from_slice(stream, &data)?;
        bare.write(&data)?;
    }
    let (other_stream, mut large_vec) = (gpu.stream()?, data.repeat(LARGE / data.len()));
    let (mut large, is_over) = (DeviceArray::from_slice(&other_stream, &large_vec)?, AtomicBool::new(false));
    let mut copy_large = || match direction {
        Direction::Up => large.copy_from_slice(&other_stream, &large_vec),
        Direction::Down => large.copy_to_slice(&mut large_vec),
    };
    let (row, large_times) = thread::scope(|scope| {
        let neighbour = scope.spawn(|| {
            let turns = std::iter::repeat_with(|| time(1, || Ok(copy_large()?)));
            turns.take_while(|_| !is_over.load(Ordering::Relaxed)).collect::<Result<Vec<_>>>()
        });
        let row = compare(
            Unit::Microseconds,
            200,
            [
                Some(&mut || {
                    stay_busy(PAUSE / 3);
                    time(1, || match direction {
                        Direction::Up => {
                            Ok(ours.copy_from_slice(stream, &data).and_then(|()| stream.synchronize())?)
                        }
                        Direction::Down => Ok(ours.copy_to_slice(&mut our_vec)?),
                    })
                }),
                Some(&mut || {
                    stay_busy(PAUSE / 3);
                    time(1, || match direction {
                        Direction::Up => bare.write(&data),
                        Direction::Down => bare.read(&mut their_vec),
                    })
                }),
                None,
            ],
        );
        is_over.store(true, Ordering::Relaxed);
        (row, neighbour.join().expect("the large copies do not panic"))
    });
    match direction {
        Direction::Up => {
            check(&data, [&ours.to_vec()?, &bare.to_vec()?])?;
            large.copy_to_slice(&mut large_vec)?;
        }
        Direction::Down => check(&data, [&our_vec, &their_vec])?,
    }
    large_vec.chunks(data.len()).try_for_each(|part| check(&data, [part]))?;
    let large = Row::new(Unit::GigabytesPerSecond(LARGE), [large_times?, Vec::new(), Vec::new()]);
    Ok(vec![row?, large.named("/large".into())])
}

pub fn check<const N: usize>(expected: &[u8], copies: [&[u8]; N]) -> Result<()> {
    ensure!(copies.iter().all(|copy| *copy == expected), "a copy gave wrong data");
    Ok(())
}
