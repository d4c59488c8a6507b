//! Upload, kernels and download in chunks, all three at once.
//!
//! Each stage has a thread and a stream, and hands a buffer on only when its own work on it has
//! finished. So the host does all the waiting: a copy that is queued behind a kernel would hold up
//! the other direction's copies in the card's shared queues.
//!
//! If the system cannot start a thread for the uploads or the downloads, the calling thread makes
//! them between its own chunks.

mod ends;
mod stage;

use std::ops::Range;
use std::thread;

pub use ends::{PipelineInput, PipelineOutput};
use gpumem_core::{Doing, Result, check_lengths};
use stage::{Stage, Station};

use crate::array::{Element, Slice, check_chunk_len};
use crate::device::{Device, Stream};

/// Buffers on each side of the kernels: one being filled, one being emptied, and one so that the
/// bus does not idle while a thread wakes.
const DEPTH: usize = 3;

/// Passes `input` through the card to `output`, `chunk_len` elements at a time.
///
/// While `work` runs on one chunk, later ones are uploaded and earlier ones downloaded. The card
/// holds at most three input and three output chunks, so the data may be larger than its memory.
/// Either end may be a Rust slice, an array or a view. Mapped arrays are the fastest, and chunks of
/// 16 to 32 MiB suit both. When this returns, all of the output has arrived.
///
/// The uploads and the downloads each get a thread. If the system cannot start one, this thread makes
/// those copies too, which is slower and gives the same result.
///
/// `work` is called on this thread for each chunk in order, with a stream, the input chunk, the
/// output chunk, and the index of their first element. The last chunk may be shorter. It should
/// queue its kernels on that stream, and write all of the output chunk, which starts out arbitrary.
///
/// ```
/// use gpumem::sim::{Profile, Simulator};
/// use gpumem::{In, InOut};
///
/// let simulator = Simulator::new(Profile::default());
/// let gpu = simulator.open(0)?;
/// let module = gpu.load(gpumem::SAMPLE_PTX)?;
/// // SAFETY: `scale` has this signature and, for any shape, stays inside its arguments.
/// let scale = unsafe { module.kernel::<(In<f32>, InOut<f32>, f32)>("scale")? };
///
/// let input = [2.0_f32, 4.0, 6.0, 8.0, 10.0];
/// let mut output = vec![0.0_f32; input.len()];
/// gpumem::pipeline(&gpu, &input, &mut output, 2, |stream, x, y, _start| {
///     scale.launch(stream, x.len(), (x, y, 0.5))
/// })?;
/// assert_eq!(output, [1.0, 2.0, 3.0, 4.0, 5.0]);
/// # Ok::<(), gpumem::Error>(())
/// ```
///
/// # Errors
/// [`LengthMismatch`](crate::ErrorKind::LengthMismatch) unless the ends have one length,
/// [`InvalidInput`](crate::ErrorKind::InvalidInput) if `chunk_len` is 0,
/// [`OutOfMemory`](crate::ErrorKind::OutOfMemory) or [`OverLimit`](crate::ErrorKind::OverLimit) if the chunks
/// do not fit, and [`NoSpareStream`](crate::ErrorKind::NoSpareStream) beside a spawned kernel. If `work`
/// fails, that is the error: the chunks before have then arrived, and the rest of the output is unchanged.
/// After any error the call has finished with your Rust slices.
///
/// # Panics
/// If `work` does.
pub fn pipeline<'a, T: Element, U: Element>(
    device: &Device,
    input: impl Into<PipelineInput<'a, T>>,
    output: impl Into<PipelineOutput<'a, U>>,
    chunk_len: usize,
    mut work: impl FnMut(&Stream, &Slice<T>, &mut Slice<U>, usize) -> Result<()>,
) -> Result<()> {
    pipeline_with_halo(device, input, output, chunk_len, 0, |stream, from, to, chunk| {
        work(stream, from, to, chunk.start)
    })
}

/// Where a chunk of [`pipeline_with_halo`] is, and how much of its input is halo.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Chunk {
    /// The index of its first output element in the whole.
    pub start: usize,
    /// How many elements its input has before that one. Near the start of the data this is less than the halo.
    pub before: usize,
    /// How many its input has after its last output element. Near the end this is less than the halo.
    pub after: usize,
}

/// Like [`pipeline()`], but each input chunk also has up to `halo` elements on either side, for a stencil to read.
///
/// For an image, make `chunk_len` and `halo` whole rows, and give the chunks their shapes with [`Slice::as_nd`]. For a
/// volume, make them whole planes.
///
/// ```
/// # use gpumem::*;
/// # sim::use_if_no_card();
/// # let gpu = Device::open(0)?;
/// let (image, mut above) = ([1, 2, 3, 4, 5, 6], [0; 6]); // three rows of two
/// pipeline_with_halo(&gpu, &image, &mut above, 2, 2, |stream, from, to, chunk| match chunk.before {
///     0 => to.fill(stream, 0),
///     _ => to.copy_from(stream, &from.slice(..2)),
/// })?;
/// assert_eq!(above, [0, 0, 1, 2, 3, 4]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// Those of [`pipeline()`].
///
/// # Panics
/// If `work` does.
pub fn pipeline_with_halo<'a, T: Element, U: Element>(
    device: &Device,
    input: impl Into<PipelineInput<'a, T>>,
    output: impl Into<PipelineOutput<'a, U>>,
    chunk_len: usize,
    halo: usize,
    mut work: impl FnMut(&Stream, &Slice<T>, &mut Slice<U>, Chunk) -> Result<()>,
) -> Result<()> {
    let (input, mut output) = (input.into(), output.into());
    let len = input.len();
    check_lengths(len, output.len())
        .and_then(|()| check_chunk_len(chunk_len))
        .doing("starting a pipeline")?;
    if len == 0 {
        return Ok(());
    }
    let chunks = || (0..len).step_by(chunk_len).map(|start| start..start + chunk_len.min(len - start));
    let widened =
        |range: Range<usize>| range.start.saturating_sub(halo)..range.end.saturating_add(halo).min(len);
    let stream = || gpumem_core::Stream::temporary(&device.0).map(Stream).doing("starting a pipeline");
    let (up, compute, down) = (stream()?, stream()?, stream()?);
    let (count, buffer_len) = (DEPTH.min(chunks().len()), chunk_len.min(len));
    let (to_upload, uploaded) =
        Station::<T>::pair(&up, count, buffer_len.saturating_add(halo.saturating_mul(2)).min(len))?;
    let (to_compute, computed) = Station::<U>::pair(&compute, count, buffer_len)?;

    let (input, output, up, down) = (&input, &mut output, &up, &down);
    let uploads = chunks().map(widened).map_while(move |range| {
        let mut buffer = to_upload.take()?;
        match input.upload(up, range.clone(), &mut buffer.slice_mut(..range.len())) {
            Ok(()) => to_upload.pass(buffer).then_some(Ok(())),
            failure => Some(failure),
        }
    });
    let downloads = chunks().map_while(move |range| {
        let buffer = computed.take()?;
        let outcome = output.download(down, range.clone(), &buffer.slice(..range.len()));
        // Even if nobody wants the buffer back, the finished chunks still have to arrive.
        Some(outcome.map(|()| _ = computed.pass(buffer)))
    });

    thread::scope(|scope| {
        let (mut uploader, mut downloader) =
            (Stage::start(scope, Box::new(uploads)), Stage::start(scope, Box::new(downloads)));
        let run = || {
            // This owns its stations, so that an error or a panic drops them before the threads are joined.
            let (uploaded, to_compute) = (uploaded, to_compute);
            for range in chunks() {
                uploader.step()?;
                let (Some(from), Some(mut to)) = (uploaded.take(), to_compute.take()) else { break };
                let wide = widened(range.clone());
                let chunk = Chunk {
                    start: range.start,
                    before: range.start - wide.start,
                    after: wide.end - range.end,
                };
                work(&compute, &from.slice(..wide.len()), &mut to.slice_mut(..range.len()), chunk)?;
                compute.synchronize().doing("running a pipeline's kernels")?;
                uploaded.pass(from);
                if !to_compute.pass(to) {
                    break;
                }
                downloader.step()?;
            }
            Ok(())
        };
        let outcome = run();
        outcome.and(uploader.finish()).and(downloader.finish())
    })
}
