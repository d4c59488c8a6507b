//! A file in the page cache, loaded into device memory.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::thread;

use anyhow::Result;
use gpumem::DeviceArray;
use gpumem_sys::CUstream;

use crate::copy::check;
use crate::measure::{compare, time};
use crate::raw::{Memory, Raw, call};
use crate::report::{Row, Unit};
use crate::rig::{Rig, random_bytes};

const BYTES: usize = 1 << 30;
const THREADS: usize = 12;
const CHUNK: usize = 2 << 20;

/// Raw is 12 threads, each of which reads into one of its two pinned chunks while the bus empties the other.
pub fn upload(rig: &Rig) -> Result<Vec<Row>> {
    let (Rig { stream, raw, .. }, data) = (rig, random_bytes(BYTES));
    let mut file = tempfile::NamedTempFile::new()?;
    file.write_all(&data)?;
    let (mut ours, bare) = (DeviceArray::<u8>::zeros(stream, BYTES)?, raw.device(BYTES)?);
    let lane = |_| Ok([(raw.pinned(CHUNK)?, raw.new_stream()?), (raw.pinned(CHUNK)?, raw.new_stream()?)]);
    let lanes = (0..THREADS).map(lane).collect::<Result<Vec<_>>>()?;
    let by_hand = || {
        thread::scope(|scope| {
            let (path, bare) = (file.path(), &bare);
            let start = |(index, lane)| scope.spawn(move || read_share(raw, path, index, lane, bare));
            let threads: Vec<_> = lanes.iter().enumerate().map(start).collect();
            threads.into_iter().try_for_each(|thread| thread.join().expect("a reader does not panic"))
        })
    };
    let row = compare(
        Unit::GigabytesPerSecond(BYTES),
        11,
        [
            Some(&mut || time(1, || Ok(ours.read_from_file(&File::open(file.path())?, 0)?))),
            Some(&mut || time(1, by_hand)),
            None,
        ],
    )?;
    check(&data, [&ours.to_vec()?, &bare.to_vec()?])?;
    Ok(vec![row])
}

/// Uploads every twelfth chunk, starting with chunk `first`.
fn read_share(
    raw: &Raw,
    path: &Path,
    first: usize,
    lane: &[(Memory, CUstream); 2],
    to: &Memory,
) -> Result<()> {
    raw.make_current(true)?;
    let mut file = File::open(path)?;
    for (offset, (pinned, stream)) in (first * CHUNK..BYTES).step_by(THREADS * CHUNK).zip(lane.iter().cycle())
    {
        file.seek(SeekFrom::Start(offset as u64))?;
        // SAFETY: the chunk is this thread's, and idle once its stream is. The copy lies within both sides.
        unsafe {
            call!(raw, cuStreamSynchronize(*stream))?;
            file.read_exact(std::slice::from_raw_parts_mut(pinned.address as *mut u8, CHUNK))?;
            call!(raw, cuMemcpyAsync(to.address + offset as u64, pinned.address, CHUNK, *stream))?;
        }
    }
    // SAFETY: the streams are ours.
    lane.iter().try_for_each(|(_, stream)| unsafe { call!(raw, cuStreamSynchronize(*stream)) })
}
