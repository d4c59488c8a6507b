//! Spare streams, because making one can wait for every kernel.
//!
//! The driver makes room for streams in batches, and stops the context when it does. So streams are made
//! ahead, at the gate, and a dropped one is kept and used again once it is idle.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use gpumem_sys::CUDA_ERROR_OUT_OF_MEMORY;
use parking_lot::{Mutex, MutexGuard};

use super::kernels::Gate;
use crate::context::Context;
use crate::error::{ErrorKind, Result};
use crate::order::Timeline;

const DEFAULT_SPARE: usize = 64;
const MOST_SPARE: usize = 10_000;
/// About what a stream takes of the card.
const STREAM_BYTES: usize = 560 << 10;
/// How many more than are wanted are made at a time, so that few new streams have to pass the gate.
const BATCH: usize = 48;

#[derive(Debug)]
pub(crate) struct Streams {
    context: Arc<Context>,
    gate: Arc<Gate>,
    least_spare: AtomicUsize,
    /// It comes after the gate's locks, and is held while the driver is asked about streams.
    spare: Mutex<Spare>,
    /// On their way to `Spare::busy`. Never held across a driver call, because `Drop` takes it.
    given_back: Mutex<Vec<Arc<Timeline>>>,
}

#[derive(Debug, Default)]
struct Spare {
    /// New timelines, the next at the back.
    idle: Vec<Arc<Timeline>>,
    /// Timelines to which nobody submits, not yet seen idle. A kernel that may wait for the host is here
    /// until it has ended, and that is what keeps it among the context's occupants.
    busy: Vec<Arc<Timeline>>,
}

impl Streams {
    pub(crate) fn new(context: &Arc<Context>, gate: &Arc<Gate>) -> Arc<Self> {
        let (least_spare, (spare, given_back)) = (DEFAULT_SPARE.into(), Default::default());
        Arc::new(Self { context: context.clone(), gate: gate.clone(), least_spare, spare, given_back })
    }

    /// Keeps this many spare from now on, and makes them.
    pub(crate) fn keep_spare(&self, count: usize) -> Result<()> {
        if count > MOST_SPARE {
            return Err(ErrorKind::invalid(format!("there can be at most {MOST_SPARE} spare streams")).into());
        }
        // The driver keeps its room for streams, so finding out by trying would leave the card full.
        self.context.check_usable()?;
        let bytes = count.saturating_sub(self.spare(count).idle.len()) * STREAM_BYTES;
        if bytes > self.context.enter()?.free_memory()? {
            return Err(ErrorKind::OutOfMemory { bytes }.into());
        }
        self.make_spare(count).map(|()| self.least_spare.store(count, Ordering::Relaxed))
    }

    /// Makes more if they have run low, unless a kernel may be waiting for the host or the card is full.
    pub(crate) fn replenish(&self) -> Result<()> {
        match self.make_spare(self.least_spare.load(Ordering::Relaxed)) {
            Err(error)
                if matches!(error.kind(), ErrorKind::Busy { .. })
                    || error.is_driver(CUDA_ERROR_OUT_OF_MEMORY) =>
            {
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// More than `least`, because the kernel beside which they are wanted takes one itself.
    fn make_spare(&self, least: usize) -> Result<()> {
        self.context.check_usable()?;
        if least == 0 || self.spare(least).idle.len() > least {
            return Ok(());
        }
        self.gate.stop(|| {
            let _once_for_all = self.context.enter()?;
            while self.spare.lock().idle.len() < least + BATCH.min(least) {
                let timeline = Timeline::new(&self.context)?;
                self.spare.lock().idle.insert(0, timeline);
            }
            Ok(())
        })
    }

    /// A timeline on an idle stream. It passes the gate only if no spare one is idle.
    pub(crate) fn take(&self) -> Result<Arc<Timeline>> {
        self.context.check_usable()?;
        if let Some(timeline) = self.spare(0).idle.pop() {
            return Ok(timeline);
        }
        self.gate.stop(|| Timeline::new(&self.context)).map_err(|error| match error.kind() {
            ErrorKind::Busy { kernel } => ErrorKind::NoSpareStream { kernel: kernel.clone() }.into(),
            _ => error,
        })
    }

    /// Asks about the busy ones first, unless more than `enough` are known to be idle.
    fn spare(&self, enough: usize) -> MutexGuard<'_, Spare> {
        let mut spare = self.spare.lock();
        let Spare { idle, busy } = &mut *spare;
        if idle.len() <= enough {
            busy.append(&mut self.given_back.lock());
            busy.retain(|timeline| {
                // SAFETY: it came here with its stream once nobody submitted to it, and leaves once it has
                // handed that on.
                let successor = unsafe { timeline.successor() };
                // If asking fails it stays, and a fault is kept for the next caller.
                successor.ok().flatten().map(|next| idle.push(next)).is_none()
            });
        }
        spare
    }

    /// # Safety
    /// It came from [`Self::take`], and nobody submits to it any more.
    pub(crate) unsafe fn give_back(&self, timeline: Arc<Timeline>) {
        if !self.context.is_inherited() {
            self.given_back.lock().push(timeline);
        }
    }

    /// Lets go of the spare ones, and with them of the context.
    pub(crate) fn destroy_spare(&self) -> Result<()> {
        self.gate.stop(|| self.context.enter().map(|_once_for_all| self.clear()))
    }

    fn clear(&self) {
        let spare = std::mem::take(&mut *self.spare.lock());
        let given_back = std::mem::take(&mut *self.given_back.lock());
        drop((spare, given_back));
    }
}

impl Drop for Streams {
    fn drop(&mut self) {
        _ = self.context.enter().map(|_once_for_all| self.clear());
    }
}
