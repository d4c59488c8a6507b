//! The device's own streams for copies to and from the host, so that those wait for no unrelated work.

use std::ops::Deref;
use std::sync::Arc;

use super::open_stream::{OpenStream, Streams};
use crate::error::{ErrorKind, Result};
use crate::order::Timeline;
use crate::sync::Mutex;
use crate::wait::Deadline;

/// With this many busy with write-backs, the bus is the limit, and another stream would gain nothing.
const MOST_BUSY: usize = 4;

/// Whether a caller may wait for every kernel, as making a stream can. A `Drop` and a future may not.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum MayBlock {
    No,
    Yes,
}

#[derive(Debug)]
pub(crate) struct SideStreams {
    streams: Arc<Streams>,
    free: Mutex<Vec<OpenStream>>,
    /// Also shared by all who can get no other, so that a copy never fails for want of a stream.
    first: OpenStream,
}

/// A side stream that has only short copies, and usually only its holder's.
pub(crate) struct Lease<'a> {
    /// `None` if it is shared.
    home: Option<&'a SideStreams>,
    stream: OpenStream,
}

impl SideStreams {
    pub(super) fn new(streams: &Arc<Streams>) -> Result<Self> {
        let first = streams.open_one()?;
        Ok(Self { streams: streams.clone(), free: Mutex::new(vec![first.clone()]), first })
    }

    /// A stream that is idle, or at worst is finishing a copy. Nothing on it waits for a kernel.
    pub(crate) fn lease(&self, may_block: MayBlock) -> Result<Lease<'_>> {
        let mut busy = Vec::new();
        loop {
            let free = self.free.lock().pop();
            let Some(stream) = free.map_or_else(|| self.another(may_block), |stream| Ok(Some(stream)))?
            else {
                return Ok(busy.pop().unwrap_or_else(|| Lease { home: None, stream: self.first.clone() }));
            };
            let lease = Lease { home: Some(self), stream };
            if busy.len() + 1 == MOST_BUSY || lease.wait_for_all(Deadline::Poll).is_ok() {
                return Ok(lease);
            }
            busy.push(lease);
        }
    }

    fn another(&self, may_block: MayBlock) -> Result<Option<OpenStream>> {
        if may_block == MayBlock::No {
            return self.streams.open_spare();
        }
        match self.streams.open_one() {
            Err(error) if matches!(error.kind(), ErrorKind::NoSpareStream { .. }) => Ok(None),
            stream => stream.map(Some),
        }
    }
}

impl Deref for Lease<'_> {
    type Target = Arc<Timeline>;

    fn deref(&self) -> &Arc<Timeline> {
        &self.stream.timeline
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        if let Some(home) = self.home {
            home.free.lock().push(self.stream.clone());
        }
    }
}
