//! Copies between an array and a file, a reader or a writer.
//!
//! A reader, a writer and a progress callback are a user's code, and could launch work on the array that is being
//! copied. Under the lock of a copy that launch would wait for its own thread. So a transfer that runs a user's code
//! holds the lock of a host view instead, under which the launch fails with `Locked`.

use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::Range;
#[cfg(unix)]
use std::os::unix::fs::FileExt;
#[cfg(windows)]
use std::os::windows::fs::FileExt;

use super::host_view::HostBytes;
use super::job::{self, Destination, Report, Stop};
use super::plan::{CHUNK, Plan};
use super::staged::Locked;
use crate::error::{ErrorKind, Result};
use crate::handle::Buffer;
use crate::order::{Holder, Mode};
use crate::sync::Copying;
use crate::wait::Deadline;

/// The least progress that is reported, in bytes.
const PROGRESS_STEP: usize = 4 << 20;
/// How far the helpers may get ahead of a slow caller, who could otherwise neither see a transfer's progress nor stop it.
const MOST_UNREPORTED: usize = 16 * CHUNK;

/// A locked range.
enum Target<'a> {
    InPlace(HostBytes<'a>),
    Staged(Locked<'a>),
}

impl Buffer {
    /// Fills the range with the file's bytes from `offset` on. `progress` is told how many are done.
    pub fn read_from_file(
        &self,
        range: Range<usize>,
        (file, offset): (&File, u64),
        progress: Option<&mut dyn FnMut(usize) -> Result<()>>,
    ) -> Result<()> {
        check_offset(offset, range.len())?;
        let (plan, holder) = (Plan::for_file(range.len()), holder_for(progress.is_some()));
        let _copying = (holder == Holder::Copy).then(Copying::new);
        let fill = |start: usize, piece: &mut [u8]| {
            repeat(start, piece.len(), end_of_input, |done| {
                read_at(file, &mut piece[done..], offset + (start + done) as u64)
            })
        };
        reporting(plan.len, progress, |lead, report| match self.target(range, Mode::Write, holder)? {
            Target::Staged(locked) => locked.upload(plan, fill, report),
            Target::InPlace(mut bytes) => {
                let to = Destination::new(bytes.get_mut());
                // SAFETY: each piece is done once.
                job::run_reporting(plan, &|piece| fill(piece.start, unsafe { to.piece(piece) }), lead, report)
            }
        })
    }

    /// Writes the range to the file from `offset` on. `progress` is told how many bytes are done.
    pub fn write_to_file(
        &self,
        range: Range<usize>,
        (file, offset): (&File, u64),
        progress: Option<&mut dyn FnMut(usize) -> Result<()>>,
    ) -> Result<()> {
        check_offset(offset, range.len())?;
        check_not_appending(file)?;
        let (plan, holder) = (Plan::for_file(range.len()), holder_for(progress.is_some()));
        let _copying = (holder == Holder::Copy).then(Copying::new);
        let empty = |start: usize, piece: &[u8]| {
            repeat(start, piece.len(), end_of_output, |done| {
                write_at(file, &piece[done..], offset + (start + done) as u64)
            })
        };
        reporting(plan.len, progress, |lead, report| match self.target(range, Mode::Read, holder)? {
            Target::Staged(locked) => locked.download(plan, empty, report),
            Target::InPlace(bytes) => {
                job::run_reporting(plan, &|piece| empty(piece.start, &bytes.get()[piece]), lead, report)
            }
        })
    }

    /// Fills the range from a reader, and takes no more from it than that.
    pub fn read_from(&self, range: Range<usize>, reader: &mut dyn Read) -> Result<()> {
        let len = range.len();
        let mut fill = |start: usize, chunk: &mut [u8]| {
            repeat(start, chunk.len(), end_of_input, |done| reader.read(&mut chunk[done..]))
        };
        match self.target(range, Mode::Write, Holder::User)? {
            Target::Staged(locked) => locked.upload_in_order(fill),
            Target::InPlace(mut bytes) => (bytes.get_mut().chunks_mut(CHUNK).enumerate())
                .try_for_each(|(index, chunk)| fill(index * CHUNK, chunk))
                .map_err(|stop| stop.into_error(len)),
        }
    }

    /// Writes the range to a writer, and does not flush that.
    pub fn write_to(&self, range: Range<usize>, writer: &mut dyn Write) -> Result<()> {
        let len = range.len();
        let mut empty = |start: usize, chunk: &[u8]| {
            repeat(start, chunk.len(), end_of_output, |done| writer.write(&chunk[done..]))
        };
        match self.target(range, Mode::Read, Holder::User)? {
            Target::Staged(locked) => locked.download_in_order(empty),
            Target::InPlace(bytes) => (bytes.get().chunks(CHUNK).enumerate())
                .try_for_each(|(index, chunk)| empty(index * CHUNK, chunk))
                .map_err(|stop| stop.into_error(len)),
        }
    }

    fn target(&self, range: Range<usize>, mode: Mode, holder: Holder) -> Result<Target<'_>> {
        let region = self.region().part(range.clone());
        Ok(match (region.host(), holder) {
            (Some(_), Holder::Copy) => Target::InPlace(HostBytes::for_copy(region, mode, Deadline::Forever)?),
            (Some(_), Holder::User) => Target::InPlace(self.host_view(range, mode, Deadline::Forever)?),
            (None, _) => Target::Staged(Locked::new(
                &self.device.0,
                region,
                region.lock(mode, holder, Deadline::Forever)?,
            )),
        })
    }
}

fn holder_for(runs_users_code: bool) -> Holder {
    if runs_users_code { Holder::User } else { Holder::Copy }
}

/// Passes a transfer's reports on in steps, and makes the last one when the transfer has unlocked its range.
/// `transfer` is told how far it may get ahead of its reports.
fn reporting(
    len: usize,
    progress: Option<&mut Report>,
    transfer: impl FnOnce(usize, &mut Report) -> Result<()>,
) -> Result<()> {
    let Some(progress) = progress else { return transfer(len, &mut |_| Ok(())) };
    let mut reported = 0;
    transfer(MOST_UNREPORTED, &mut |done| {
        if done < reported + PROGRESS_STEP {
            return Ok(());
        }
        reported = done;
        progress(done)
    })?;
    progress(len)
}

/// Like `read_exact` or `write_all` for the `len` bytes at `start`, but says how far it got. `call` is told how many
/// of them are done, and gives how many more it has done.
fn repeat(
    start: usize,
    len: usize,
    ended: fn() -> io::Error,
    mut call: impl FnMut(usize) -> io::Result<usize>,
) -> Result<(), Stop> {
    let mut done = 0;
    while done < len {
        let cause = match call(done) {
            Ok(0) => ended(),
            Ok(more) if more > len - done => {
                io::Error::new(io::ErrorKind::InvalidData, "it claims more bytes than it was asked for")
            }
            Ok(more) => {
                done += more;
                continue;
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Err(error) => error,
        };
        return Err(Stop { at: start + done, cause: cause.into() });
    }
    Ok(())
}

fn end_of_input() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "the input has ended; check its length and the offset")
}

fn end_of_output() -> io::Error {
    io::Error::new(io::ErrorKind::WriteZero, "the output takes no more; check that it has room")
}

/// Systems take offsets as signed numbers, and Windows gives negative ones a meaning.
fn check_offset(offset: u64, len: usize) -> Result<()> {
    if offset.checked_add(len as u64).is_some_and(|end| i64::try_from(end).is_ok()) {
        return Ok(());
    }
    Err(ErrorKind::invalid(format!("no file has {len} bytes at offset {offset}; check the offset")).into())
}

/// Linux appends each `pwrite` to such a file whatever its offset, which would shuffle the pieces.
#[cfg(unix)]
fn check_not_appending(file: &File) -> Result<()> {
    // SAFETY: the descriptor is open, and this only reads its flags.
    let flags = unsafe { libc::fcntl(std::os::fd::AsRawFd::as_raw_fd(file), libc::F_GETFL) };
    if flags != -1 && flags & libc::O_APPEND != 0 {
        let problem =
            "the file is open for appending, which ignores offsets; open it with `write`, or use `write_to`";
        return Err(ErrorKind::invalid(problem).into());
    }
    Ok(())
}

/// One thread writes here, so the pieces stay in order.
#[cfg(windows)]
fn check_not_appending(_: &File) -> Result<()> {
    Ok(())
}

fn read_at(file: &File, to: &mut [u8], offset: u64) -> io::Result<usize> {
    #[cfg(unix)]
    return file.read_at(to, offset);
    #[cfg(windows)]
    return file.seek_read(to, offset);
}

fn write_at(file: &File, from: &[u8], offset: u64) -> io::Result<usize> {
    #[cfg(unix)]
    return file.write_at(from, offset);
    #[cfg(windows)]
    return file.seek_write(from, offset);
}
