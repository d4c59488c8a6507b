//! The thread that drops the owners of foreign memory and streams, in the order in which they were retired.
//!
//! An owner's destructor is a user's code. It may call `cuMemFree`, which waits for every kernel, or take
//! Python's lock. So it runs on no caller's thread, under none of our locks, and not beside a resident kernel.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread;

use super::queue::{Entry, Lane, RetirementQueue};
use crate::error::{ErrorKind, Result};
use crate::order::Points;
use crate::wait::Deadline;

/// The stack that the thread asks for.
const THREAD_BYTES: usize = 2 << 20;

impl RetirementQueue {
    /// Starts the thread, if it is not running, while a failure can still be reported. It sleeps while its lane
    /// is empty, and ends when the queue is closed.
    pub(crate) fn start_thread(self: &Arc<Self>) -> Result<()> {
        let _only_one = self.lane(Lane::UserCode).waiting.lock();
        if self.thread.get().is_none() {
            let (queue, builder) = (self.clone(), thread::Builder::new().name("gpumem-owners".into()));
            let started = builder.stack_size(THREAD_BYTES).spawn(move || queue.run());
            let started = started.map_err(|_| ErrorKind::OutOfMemory { bytes: THREAD_BYTES })?;
            self.thread.get_or_init(|| started.thread().clone());
        }
        Ok(())
    }

    /// Has the thread drop `owner` once `uses` have ended, with the context current and in the capture mode
    /// that lets it free memory beside another library's capture.
    pub(crate) fn push_owner(self: &Arc<Self>, uses: Points, owner: impl Send + 'static) {
        self.push(Lane::UserCode, uses, move |current| {
            // A subscriber's panic must not drop the owner before the mode has been set.
            _ = catch_unwind(|| tracing::debug!("releasing the owner of foreign memory"));
            current.relax_capture_mode();
            drop(owner);
            Ok(())
        });
    }

    /// Waits until every retired owner has been dropped, unless the caller is one of their destructors.
    pub(crate) fn wait_for_owners(&self) {
        if self.thread.get().is_some_and(|own| own.id() != thread::current().id()) {
            _ = Deadline::Forever.wait(|| Ok(self.lane(Lane::UserCode).is_empty()));
        }
    }

    fn run(&self) {
        loop {
            // Read before the lane, so that an entry from before the closing is not missed.
            let is_closed = self.is_closed.load(Ordering::Acquire);
            let oldest = self.lane(Lane::UserCode).waiting.lock().pop_front();
            match oldest {
                Some(entry) => {
                    // A destructor's panic must not end the thread. The entry holds the context, so it is gone
                    // before `close` can see the lane empty.
                    _ = catch_unwind(AssertUnwindSafe(|| self.release(entry)));
                    self.lane(Lane::UserCode).count_destroyed();
                }
                None if is_closed => return,
                None => thread::park(),
            }
        }
    }

    /// Waits until the entry can be destroyed, however often a driver call fails meanwhile, and destroys it.
    fn release(&self, entry: Entry) {
        _ = Deadline::Forever.wait(|| Ok(entry.uses.have_ended().unwrap_or(false)));
        let (context, mut entry) = (entry.context.clone(), Some(entry));
        let mut destroy =
            || entry.take().into_iter().for_each(|entry| context.clean_up(|it| entry.destroy(it)));
        let after_a_fault = Deadline::Forever.wait(|| match self.resident.run_destructor(&mut destroy) {
            Err(error) if matches!(error.kind(), ErrorKind::Fault { .. }) => Err(error),
            outcome => Ok(outcome.is_ok()),
        });
        // A fault has ended the resident kernels too.
        if after_a_fault.is_err() {
            destroy();
        }
    }
}
