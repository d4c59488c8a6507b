//! Streams of our own for copies to and from the host, so that those wait for no unrelated work.

use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::context::Context;
use crate::error::Result;
use crate::order::Timeline;
use crate::wait::Patience;

/// With this many busy with write-backs, the bus is the limit, and another stream would gain nothing.
const MOST_BUSY: usize = 4;

#[derive(Debug)]
pub(super) struct SideStreams {
    context: Arc<Context>,
    free: Mutex<Vec<Arc<Timeline>>>,
}

/// A side stream that only its holder submits to.
pub(super) struct Lease<'a> {
    home: &'a SideStreams,
    timeline: Arc<Timeline>,
}

impl SideStreams {
    pub(super) fn new(context: &Arc<Context>) -> Self {
        Self { context: context.clone(), free: Mutex::default() }
    }

    /// A stream that is idle, or at worst is finishing a copy. Nothing on it waits for a kernel.
    pub(super) fn lease(&self) -> Result<Lease<'_>> {
        let mut busy = Vec::new();
        loop {
            let free = self.free.lock().pop();
            let timeline = free.map_or_else(|| Timeline::new(&self.context), Ok)?;
            let lease = Lease { home: self, timeline };
            if busy.len() + 1 == MOST_BUSY || lease.wait_for_all(Patience::Poll).is_ok() {
                return Ok(lease);
            }
            busy.push(lease);
        }
    }
}

impl Deref for Lease<'_> {
    type Target = Arc<Timeline>;

    fn deref(&self) -> &Arc<Timeline> {
        &self.timeline
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.home.free.lock().push(self.timeline.clone());
    }
}
