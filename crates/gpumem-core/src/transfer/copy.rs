//! Copies between arrays.

use std::sync::Arc;

use crate::context::cuda;
use crate::error::Result;
use crate::handle::{Stream, check_copy, launch_on};
use crate::memory::{MemoryKind, Region};
use crate::order::{HostLock, Mode, Timeline, submit};

impl Stream {
    /// Copies between regions of any kinds.
    pub fn copy(&self, from: Region, to: Region) -> Result<()> {
        let timeline = &self.open.timeline;
        check_copy(&timeline.context, from, to)?;
        if from.is_empty() {
            return timeline.context.check_usable();
        }
        if from.kind() != MemoryKind::Mapped || to.kind() != MemoryKind::Mapped {
            return enqueue(timeline, from, to, None).map(drop);
        }
        // Between two host buffers the driver would stop the caller until the stream had drained.
        self.device().0.copy_by_kernel(&mut launch_on(timeline), from, to)
    }
}

/// A copy by the driver. `lock` is the caller's own, on either side.
pub(super) fn enqueue(
    timeline: &Arc<Timeline>,
    from: Region,
    to: Region,
    lock: Option<&HostLock>,
) -> Result<u64> {
    assert_eq!(from.len(), to.len());
    let mut accesses = [from.access(Mode::Read).under(lock), to.access(Mode::Write).under(lock)];
    // SAFETY: both regions have that length, and their trackers keep them alive for the operation.
    submit(timeline, &mut accesses, |current, stream| unsafe {
        cuda!(current, cuMemcpyAsync(to.address(), from.address(), from.len(), stream))
    })
}
