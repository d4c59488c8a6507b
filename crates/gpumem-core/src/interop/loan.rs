//! Letting somebody else's calls use a buffer, in a stream's order.
//!
//! A loan is two empty operations with a lock between them. The first makes the stream wait for what
//! conflicts, and the second stands for all that the borrower has queued. No mutex is held meanwhile.

use std::mem::ManuallyDrop;

use crate::error::Result;
use crate::handle::{Held, OpenTimeline, Stream};
use crate::order::{Reservation, submit};

/// Forgetting it keeps the range locked and the memory alive for ever.
#[derive(Debug)]
pub struct Loan(Option<ManuallyDrop<Terms>>);

#[derive(Debug)]
struct Terms {
    /// First, so that it is gone before the block can change hands.
    lock: Reservation,
    held: Held,
    stream: OpenTimeline,
}

impl Loan {
    /// Makes the stream follow all that conflicts, and refuses any more until the end.
    pub fn begin(stream: &Stream, held: Held) -> Result<Self> {
        held.buffer.device.check_usable()?;
        let terms = Terms { lock: held.region().reserve(held.mode)?, held, stream: stream.open.clone() };
        terms.pass().map(|()| Self(Some(ManuallyDrop::new(terms))))
    }

    /// Counts all that is on the stream by now as using the range. If that fails, it is as if forgotten.
    pub fn end(mut self) -> Result<()> {
        self.settle()
    }

    fn settle(&mut self) -> Result<()> {
        let Some(terms) = self.0.take() else { return Ok(()) };
        let (outcome, context) = (terms.pass(), &terms.stream.timeline.context);
        // After a fault nothing is running.
        if outcome.is_ok() || !context.is_usable() && !context.is_inherited() {
            drop(ManuallyDrop::into_inner(terms));
        }
        outcome
    }
}

impl Terms {
    fn pass(&self) -> Result<()> {
        let access = self.held.region().access(self.held.mode).reserved_by(&self.lock);
        submit(&self.stream.timeline, &mut [access], |_, _| Ok(())).map(drop)
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if let Err(error) = self.settle() {
            tracing::error!(%error, "a loan could not be ended, so its array stays locked");
        }
    }
}
