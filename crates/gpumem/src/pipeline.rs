//! Upload, kernels and download in chunks, all three at once.
//!
//! Each stage has a thread and a stream, and hands a buffer on only when its own work on it has
//! finished. So the host does all the waiting: a copy that is queued behind a kernel would hold up
//! the other direction's copies in the card's shared queues.
//!
//! If the system cannot start a thread for the uploads or the downloads, the calling thread makes
//! them between its own chunks.

use std::ops::Range;
use std::panic;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, Scope, ScopedJoinHandle};

use gpumem_core::{Doing, MemoryKind, Result, check_lengths};

use crate::array::{Array, DeviceArray, Element, Slice, View, ViewMut, check_chunk_len};
use crate::device::Device;
use crate::stream::Stream;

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
/// [`LengthMismatch`](crate::ErrorKind::LengthMismatch) unless the ends have one length, [`InvalidInput`](crate::ErrorKind::InvalidInput) if
/// `chunk_len` is 0, and those of [`Array::unfilled`]. If `work` fails, that is the error: the
/// chunks before have then arrived, and the rest of the output is unchanged. After any error the
/// call has finished with your Rust slices.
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
    let (input, mut output) = (input.into(), output.into());
    let len = input.len();
    check_lengths(len, output.len())
        .and_then(|()| check_chunk_len(chunk_len))
        .doing("starting a pipeline")?;
    if len == 0 {
        return Ok(());
    }
    let chunks = || (0..len).step_by(chunk_len).map(|start| start..start + chunk_len.min(len - start));
    let (up, compute, down) = (device.stream()?, device.stream()?, device.stream()?);
    let (count, buffer_len) = (DEPTH.min(chunks().len()), chunk_len.min(len));
    let (to_upload, uploaded) = Station::<T>::pair(&up, count, buffer_len)?;
    let (to_compute, computed) = Station::<U>::pair(&compute, count, buffer_len)?;

    let (input, output, up, down) = (&input, &mut output, &up, &down);
    let uploads = chunks().map_while(move |range| {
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
        let (mut uploader, mut downloader) = (Stage::start(scope, uploads), Stage::start(scope, downloads));
        let run = || {
            // This owns its stations, so that an error or a panic drops them before the threads are joined.
            let (uploaded, to_compute) = (uploaded, to_compute);
            for range in chunks() {
                uploader.step()?;
                let (Some(from), Some(mut to)) = (uploaded.take(), to_compute.take()) else { break };
                work(&compute, &from.slice(..range.len()), &mut to.slice_mut(..range.len()), range.start)?;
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

/// The uploads or the downloads. Each item of `Copies` makes one chunk's copy.
enum Stage<'scope, Copies> {
    OwnThread(ScopedJoinHandle<'scope, Result<()>>),
    CallingThread(Copies),
}

impl<'scope, Copies: Iterator<Item = Result<()>> + Send + 'scope> Stage<'scope, Copies> {
    fn start(scope: &'scope Scope<'scope, '_>, copies: Copies) -> Self {
        // A spawn that fails drops its closure, so the thread gets the copies only once it exists.
        let (sender, receiver) = mpsc::channel::<Copies>();
        let run = move || receiver.recv().map_or(Ok(()), Iterator::collect);
        match thread::Builder::new().name("gpumem-pipeline".into()).spawn_scoped(scope, run) {
            Ok(thread) => match sender.send(copies) {
                Ok(()) => Self::OwnThread(thread),
                Err(mpsc::SendError(copies)) => Self::CallingThread(copies),
            },
            Err(_) => Self::CallingThread(copies),
        }
    }

    /// Makes the next copy, unless the stage has a thread for that.
    fn step(&mut self) -> Result<()> {
        match self {
            Self::OwnThread(_) => Ok(()),
            Self::CallingThread(copies) => copies.next().unwrap_or(Ok(())),
        }
    }

    fn finish(self) -> Result<()> {
        match self {
            Self::OwnThread(thread) => thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload)),
            Self::CallingThread(_) => Ok(()),
        }
    }
}

/// One stage's place in a loop of buffers that it shares with another. Dropping it stops the other,
/// which is not an error there: the stage that left reports why.
struct Station<T> {
    arriving: Receiver<DeviceArray<T>>,
    leaving: Sender<DeviceArray<T>>,
}

impl<T: Element> Station<T> {
    /// The station that fills buffers, which starts with all of them, and the one that empties them.
    fn pair(stream: &Stream, count: usize, len: usize) -> Result<(Self, Self)> {
        let ((to_filler, empty), (to_emptier, full)) = (mpsc::channel(), mpsc::channel());
        let filler = Self { arriving: empty, leaving: to_emptier };
        let emptier = Self { arriving: full, leaving: to_filler };
        for _ in 0..count {
            emptier.pass(DeviceArray::unfilled(stream, len)?);
        }
        Ok((filler, emptier))
    }

    /// Waits for the next buffer, unless the other stage has left and none remains.
    fn take(&self) -> Option<DeviceArray<T>> {
        self.arriving.recv().ok()
    }

    /// Hands a buffer over, and tells whether the other stage is still there.
    fn pass(&self, buffer: DeviceArray<T>) -> bool {
        self.leaving.send(buffer).is_ok()
    }
}

/// What a [`pipeline()`] reads: a `&` of a Rust slice, array or `Vec`, or of a gpumem array or view.
pub struct PipelineInput<'a, T>(End<&'a [T], &'a Slice<T>>);

/// What a [`pipeline()`] writes: a `&mut` of a Rust slice, array or `Vec`, or of a gpumem array or view.
pub struct PipelineOutput<'a, T>(End<&'a mut [T], &'a mut Slice<T>>);

enum End<R, A> {
    Rust(R),
    Array(A),
}

impl<T: Element> PipelineInput<'_, T> {
    fn len(&self) -> usize {
        match self.0 {
            End::Rust(all) => all.len(),
            End::Array(all) => all.len(),
        }
    }

    /// Returns when the elements are on the card.
    fn upload(&self, stream: &Stream, range: Range<usize>, to: &mut Slice<T>) -> Result<()> {
        match self.0 {
            End::Rust(all) => to.copy_from_slice(stream, &all[range])?,
            End::Array(all) => {
                let from = all.slice(range);
                stream.0.device().check_same(&from.device().0)?;
                if is_viewed_in_place(&from) {
                    from.host()?;
                }
                to.copy_from(stream, &from)?;
            }
        }
        stream.synchronize()
    }
}

impl<T: Element> PipelineOutput<'_, T> {
    fn len(&self) -> usize {
        match &self.0 {
            End::Rust(all) => all.len(),
            End::Array(all) => all.len(),
        }
    }

    /// Returns when the elements have arrived.
    fn download(&mut self, stream: &Stream, range: Range<usize>, from: &Slice<T>) -> Result<()> {
        match &mut self.0 {
            End::Rust(all) => from.copy_to_slice(&mut all[range]),
            End::Array(all) => {
                let mut to = all.slice_mut(range);
                stream.0.device().check_same(&to.device().0)?;
                if is_viewed_in_place(&to) {
                    to.host_mut()?;
                }
                to.copy_from(stream, from)?;
                stream.synchronize()
            }
        }
    }
}

/// If so, taking a host view is a free way to wait for the caller's earlier work on these elements,
/// which keeps our copy from being queued behind it.
fn is_viewed_in_place<T: Element>(slice: &Slice<T>) -> bool {
    slice.region().kind() != MemoryKind::Device
}

macro_rules! ends {
    ($end:ident: $($variant:ident($from:ty $(, $($generic:ident)+ $(: $of:ty)?)?);)*) => {
        $(
            impl<'a, T: Element $(, $($generic)+ $(: $of)?)?> From<$from> for $end<'a, T> {
                fn from(elements: $from) -> Self {
                    Self(End::$variant(elements))
                }
            }
        )*

        /// Shows the type and the length.
        impl<T: Element> std::fmt::Debug for $end<'_, T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(f, "{}([{}; {}])", stringify!($end), std::any::type_name::<T>(), self.len())
            }
        }
    };
}
ends! { PipelineInput:
    Rust(&'a [T]); Rust(&'a [T; N], const N: usize); Rust(&'a Vec<T>);
    Array(&'a Slice<T>); Array(&'a Array<T, K>, K); Array(&'a View<'_, T>); Array(&'a ViewMut<'_, T>);
}
ends! { PipelineOutput:
    Rust(&'a mut [T]); Rust(&'a mut [T; N], const N: usize); Rust(&'a mut Vec<T>);
    Array(&'a mut Slice<T>); Array(&'a mut Array<T, K>, K); Array(&'a mut ViewMut<'_, T>);
}
