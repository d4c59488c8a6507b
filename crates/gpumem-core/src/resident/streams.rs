//! Spare streams, made ahead because `cuStreamCreate` can wait for every kernel.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use gpumem_sys::CUDA_ERROR_OUT_OF_MEMORY;

use super::kernels::ResidentKernels;
use crate::context::{Context, OwnedStream};
use crate::error::{ErrorKind, Result};
use crate::sync::Mutex;

const DEFAULT_SPARE: usize = 64;
const MOST_SPARE: usize = 10_000;
/// About what a stream takes of the card.
const STREAM_BYTES: usize = 560 << 10;
/// How many more than are wanted are made at a time, so that few callers have to make any.
const BATCH: usize = 48;

/// Idle streams. A dropped stream comes back here through the retirement queue, once its work has ended.
#[derive(Debug)]
pub(crate) struct StreamPool {
    context: Arc<Context>,
    resident: Arc<ResidentKernels>,
    wanted: AtomicUsize,
    /// The next to be taken is at the back.
    idle: Mutex<VecDeque<Arc<OwnedStream>>>,
}

impl StreamPool {
    pub(crate) fn new(context: &Arc<Context>, resident: &Arc<ResidentKernels>) -> Arc<Self> {
        let (wanted, idle) = (DEFAULT_SPARE.into(), Mutex::default());
        Arc::new(Self { context: context.clone(), resident: resident.clone(), wanted, idle })
    }

    /// Whether it lacks the wanted streams, plus one for the resident kernel beside which they are wanted.
    pub(crate) fn is_low(&self) -> bool {
        self.len() <= self.wanted.load(Ordering::Relaxed)
    }

    /// Keeps this many spare from now on, and makes them.
    pub(crate) fn set_wanted(&self, count: usize) -> Result<()> {
        if count > MOST_SPARE {
            return Err(ErrorKind::invalid(format!("there can be at most {MOST_SPARE} spare streams")).into());
        }
        // The driver keeps its room for streams, so finding out by trying would leave the card full.
        let bytes = count.saturating_sub(self.len()) * STREAM_BYTES;
        if bytes > self.context.enter()?.free_memory()? {
            return Err(ErrorKind::OutOfMemory { bytes }.into());
        }
        self.fill_beyond(count).map(|()| self.wanted.store(count, Ordering::Relaxed))
    }

    /// Makes more if they have run low, unless there is a resident kernel or the card is full.
    pub(crate) fn replenish(&self) -> Result<()> {
        match self.fill_beyond(self.wanted.load(Ordering::Relaxed)) {
            Err(error)
                if matches!(error.kind(), ErrorKind::Busy { .. })
                    || error.is_driver(CUDA_ERROR_OUT_OF_MEMORY) =>
            {
                Ok(())
            }
            outcome => outcome,
        }
    }

    fn fill_beyond(&self, count: usize) -> Result<()> {
        if count == 0 || self.len() > count {
            return Ok(());
        }
        self.resident.synchronize(|| {
            let _current_for_all = self.context.enter()?;
            while self.len() < count + BATCH.min(count) {
                let stream = OwnedStream::new(&self.context)?;
                self.idle.lock().push_front(stream);
            }
            Ok(())
        })
    }

    /// A spare stream, if there is one. This makes no driver call.
    pub(crate) fn take(&self) -> Option<Arc<OwnedStream>> {
        self.idle.lock().pop_back()
    }

    /// Makes one stream, for a caller who has found no spare one.
    pub(crate) fn make_one(&self) -> Result<Arc<OwnedStream>> {
        self.resident.synchronize(|| OwnedStream::new(&self.context)).map_err(|error| match error.kind() {
            ErrorKind::Busy { kernel } => ErrorKind::NoSpareStream { kernel: kernel.clone() }.into(),
            _ => error,
        })
    }

    /// Takes back a stream that is idle, and to which nobody submits any more.
    pub(crate) fn put(&self, stream: Arc<OwnedStream>) {
        self.idle.lock().push_back(stream);
    }

    fn len(&self) -> usize {
        self.idle.lock().len()
    }
}

impl Drop for StreamPool {
    fn drop(&mut self) {
        // With the context current already, each stream is destroyed by one call and not by four.
        let _current_for_all = self.context.enter();
        self.idle.get_mut().clear();
    }
}
