//! Releases the owners of foreign memory after its last use.
//!
//! An owner may free, which waits for every kernel, or take an interpreter's lock. So it is dropped on a
//! thread of its own, under no lock of ours, and not while a kernel may be waiting for the host.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};

use parking_lot::Mutex;

use super::block::Block;
use crate::error::{ErrorKind, Result};
use crate::order::{Gate, OpenTimeline, Owner};
use crate::wait::Patience;

/// The stack that a thread asks for.
const THREAD_BYTES: usize = 2 << 20;

/// Its thread starts with the first foreign memory, sleeps while there is nothing to release, and ends
/// after this is dropped.
#[derive(Debug)]
pub(super) struct Reaper {
    gate: Arc<Gate>,
    sender: Mutex<Option<Sender<Retired>>>,
    /// Has a clone for each owner on its way out.
    pending: Arc<()>,
}

/// What foreign memory belongs to.
#[derive(Debug)]
pub(super) struct Foreign {
    pub(super) owner: Option<Owner>,
    /// The one that it was wrapped with. The owner may use it as it is dropped, so it comes after.
    pub(super) stream: OpenTimeline,
}

/// The fields are dropped in this order.
#[derive(Debug)]
struct Retired {
    _foreign: Foreign,
    block: Box<Block>,
    _pending: Arc<()>,
}

impl Reaper {
    pub(super) fn new(gate: &Arc<Gate>) -> Arc<Self> {
        Arc::new(Self { gate: gate.clone(), sender: Mutex::default(), pending: Arc::default() })
    }

    /// Starts the thread now, while a failure can still be reported.
    pub(super) fn start(&self) -> Result<()> {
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

    pub(super) fn retire(&self, foreign: Foreign, block: Box<Block>) {
        let retired = Retired { _foreign: foreign, block, _pending: self.pending.clone() };
        // The thread outlives its sender.
        std::mem::forget(self.sender.lock().as_ref().expect("it has been started").send(retired));
    }

    /// Waits until every retired owner has been dropped.
    pub(super) fn finish(&self) {
        _ = Patience::Forever.wait(|| Ok(Arc::strong_count(&self.pending) == 1));
    }
}

fn release(gate: &Gate, retired: Retired) {
    let tracker = &retired.block.tracker;
    // This fails only after a fault, and then nothing is running.
    _ = Patience::Forever.wait(|| {
        tracker.context.check_usable()?;
        Ok(gate.stop(|| Ok(())).and_then(|()| tracker.wait(Patience::Poll)).is_ok())
    });
    tracing::debug!(address = retired.block.address, "releasing the owner of foreign memory");
    _ = catch_unwind(AssertUnwindSafe(|| drop(retired)));
}
