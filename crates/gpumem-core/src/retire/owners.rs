//! Releases the owners of foreign memory after its last use.
//!
//! An owner may free, which waits for every kernel, or take an interpreter's lock. So it is dropped on a
//! thread of its own, with its context current, and not while a kernel may be waiting for the host.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};

use parking_lot::Mutex;

use crate::error::{ErrorKind, Result};
use crate::handle::{OpenTimeline, Owner};
use crate::memory::Block;
use crate::resident::Gate;
use crate::wait::Deadline;

/// The stack that a thread asks for.
const THREAD_BYTES: usize = 2 << 20;

/// Its thread starts with the first foreign memory, sleeps while there is nothing to release, and ends
/// after this is dropped.
#[derive(Debug)]
pub(crate) struct Reaper {
    gate: Arc<Gate>,
    sender: Mutex<Option<Sender<Retired>>>,
    /// Has a clone for each owner on its way out.
    pending: Arc<()>,
}

/// What foreign memory belongs to.
#[derive(Debug)]
pub(crate) struct Foreign {
    pub(crate) owner: Option<Owner>,
    /// The one that it was wrapped with. The owner may use it as it is dropped, so it comes after.
    pub(crate) stream: OpenTimeline,
}

#[derive(Debug)]
struct Retired {
    foreign: Foreign,
    block: Box<Block>,
    _pending: Arc<()>,
}

impl Reaper {
    pub(crate) fn new(gate: &Arc<Gate>) -> Arc<Self> {
        Arc::new(Self { gate: gate.clone(), sender: Mutex::default(), pending: Arc::default() })
    }

    /// Starts the thread now, while a failure can still be reported.
    pub(crate) fn start(&self) -> Result<()> {
        let mut sender = self.sender.lock();
        if sender.is_none() {
            let ((new, receiver), gate) = (mpsc::channel(), self.gate.clone());
            let run = move || receiver.into_iter().for_each(|retired| release(&gate, retired));
            let thread = std::thread::Builder::new().name("gpumem-reaper".into()).stack_size(THREAD_BYTES);
            thread.spawn(run).map_err(|_| ErrorKind::OutOfMemory { bytes: THREAD_BYTES })?;
            *sender = Some(new);
        }
        Ok(())
    }

    pub(crate) fn retire(&self, foreign: Foreign, block: Box<Block>) {
        let retired = Retired { foreign, block, _pending: self.pending.clone() };
        // The thread outlives its sender.
        std::mem::forget(self.sender.lock().as_ref().expect("it has been started").send(retired));
    }

    /// Waits until every retired owner has been dropped.
    pub(crate) fn finish(&self) {
        _ = Deadline::Forever.wait(|| Ok(Arc::strong_count(&self.pending) == 1));
    }
}

fn release(gate: &Gate, Retired { foreign, block, _pending }: Retired) {
    let (tracker, mut foreign) = (&block.tracker, Some(foreign));
    let mut let_go = || {
        // A subscriber's panic would end the thread, and drop the owners behind this one too early.
        _ = catch_unwind(AssertUnwindSafe(|| {
            tracing::debug!(address = block.address, "releasing the owner of foreign memory")
        }));
        tracker.context.clean_up(|_| Ok(_ = catch_unwind(AssertUnwindSafe(|| drop(foreign.take())))));
    };
    let attempt = || match tracker.wait(Deadline::Poll).and_then(|()| gate.stop_for_stranger(&mut let_go)) {
        Err(error) if matches!(error.kind(), ErrorKind::Fault { .. }) => Err(error),
        outcome => Ok(outcome.is_ok()),
    };
    // After a fault it is let go only if no healthy context can still be using it.
    if Deadline::Forever.wait(attempt).is_err() && tracker.is_used_only_by_the_dead() {
        let_go();
    }
    std::mem::forget(foreign);
    // Before it stops counting as pending, since it holds the context.
    drop(block);
}
