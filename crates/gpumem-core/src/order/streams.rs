//! Spare streams, because making one can wait for every kernel.
//!
//! The driver makes room for streams in batches, and stops the context when it does. So streams are made
//! ahead, at the gate, and a dropped one is kept and used again once it is idle.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use gpumem_sys::CUDA_ERROR_OUT_OF_MEMORY;
use parking_lot::Mutex;

use super::gate::Gate;
use super::timeline::Timeline;
use crate::context::Context;
use crate::error::{ErrorKind, Result};

const DEFAULT_SPARE: usize = 64;
const MOST_SPARE: usize = 10_000;
/// How many more than are wanted are made at a time, so that few new streams have to pass the gate.
const BATCH: usize = 48;

#[derive(Debug)]
pub(crate) struct Streams {
    context: Arc<Context>,
    gate: Arc<Gate>,
    least_spare: AtomicUsize,
    /// Timelines to which nobody submits, the next to be used at the back. A kernel that may wait for
    /// the host is here until it has ended, and that is what keeps it among the context's occupants.
    spare: Mutex<VecDeque<Arc<Timeline>>>,
}

impl Streams {
    pub(crate) fn new(context: &Arc<Context>, gate: &Arc<Gate>) -> Arc<Self> {
        let (least_spare, spare) = (DEFAULT_SPARE.into(), Mutex::default());
        Arc::new(Self { context: context.clone(), gate: gate.clone(), least_spare, spare })
    }

    /// Keeps this many spare from now on, and makes them.
    pub(crate) fn keep_spare(&self, count: usize) -> Result<()> {
        if count > MOST_SPARE {
            return Err(ErrorKind::invalid(format!("there can be at most {MOST_SPARE} spare streams")).into());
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

    /// One more than `least`, because the kernel beside which they are wanted takes one itself.
    fn make_spare(&self, least: usize) -> Result<()> {
        self.context.check_usable()?;
        if least == 0 || self.spare.lock().len() > least {
            return Ok(());
        }
        self.gate.stop(|| {
            let _once_for_all = self.context.enter()?;
            while self.spare.lock().len() < least + BATCH.min(least) {
                let timeline = Timeline::new(&self.context)?;
                self.spare.lock().push_front(timeline);
            }
            Ok(())
        })
    }

    /// A timeline on an idle stream. It passes the gate only if no spare one is idle.
    pub(crate) fn take(&self) -> Result<Arc<Timeline>> {
        self.context.check_usable()?;
        if let Some(timeline) = self.take_spare() {
            return Ok(timeline);
        }
        self.gate.stop(|| Timeline::new(&self.context)).map_err(|error| match error.kind() {
            ErrorKind::Busy { kernel } => ErrorKind::NoSpareStream { kernel: kernel.clone() }.into(),
            _ => error,
        })
    }

    fn take_spare(&self) -> Option<Arc<Timeline>> {
        let mut spare = self.spare.lock();
        for _ in 0..spare.len() {
            // SAFETY: a timeline comes here with its stream once nobody submits to it, and leaves when it has given it.
            if let Ok(Some(successor)) = unsafe { spare.back()?.successor() } {
                spare.pop_back();
                return Some(successor);
            }
            spare.rotate_right(1);
        }
        None
    }

    /// # Safety
    /// It came from [`Self::take`], and nobody submits to it any more.
    pub(super) unsafe fn give_back(&self, timeline: Arc<Timeline>) {
        if !self.context.is_inherited() {
            self.spare.lock().push_back(timeline);
        }
    }

    /// Lets go of the spare ones. The caller has stopped at the gate, or the device is gone.
    pub(crate) fn clear(&self) {
        let spare = std::mem::take(&mut *self.spare.lock());
        let _once_for_all = self.context.enter();
        drop(spare);
    }
}

impl Drop for Streams {
    fn drop(&mut self) {
        if self.context.is_usable() {
            self.clear();
        }
    }
}
