//! Copies between arrays.

use std::sync::Arc;

use super::{Sink, Transfers, launch_on, widest_word};
use crate::code::Argument;
use crate::context::{Context, cuda};
use crate::error::{ErrorKind, Result};
use crate::memory::{MemoryKind, Region};
use crate::order::{HostLock, Mode, Timeline, submit};

impl Transfers {
    pub(crate) fn copy(&self, timeline: &Arc<Timeline>, from: Region, to: Region) -> Result<()> {
        check_copy(&timeline.context, from, to)?;
        if from.is_empty() {
            return self.context.check_usable();
        }
        if from.kind() != MemoryKind::Mapped || to.kind() != MemoryKind::Mapped {
            return enqueue(timeline, from, to, None).map(drop);
        }
        // Between two host buffers the driver would stop the caller until the stream had drained.
        self.copy_by_kernel(&mut launch_on(timeline), from, to)
    }

    pub(crate) fn copy_by_kernel(&self, sink: Sink, from: Region, to: Region) -> Result<()> {
        check_copy(&self.context, from, to)?;
        let (bytes, word) = (from.len(), widest_word([from.address(), to.address(), from.len() as u64]));
        let (to, from) = (Argument::pointer(to, Mode::Write), Argument::pointer(from, Mode::Read));
        let arguments = [to, from, Argument::value(&bytes), Argument::value(&word)];
        // SAFETY: both regions have that many bytes, and `word` divides it and both addresses.
        unsafe { self.builtin(sink, "copy", bytes / word as usize, &arguments) }
    }
}

#[inline]
fn check_copy(context: &Context, from: Region, to: Region) -> Result<()> {
    check_lengths(from.len(), to.len())?;
    context.check_same(&from.tracker().context)?;
    context.check_same(&to.tracker().context)?;
    if from.overlaps(to) {
        return Err(ErrorKind::invalid("the source and the destination overlap").into());
    }
    Ok(())
}

/// Fails unless the two sides of a copy agree, in whatever unit the caller counts.
#[inline]
pub fn check_lengths(from: usize, to: usize) -> Result<()> {
    if from == to { Ok(()) } else { Err(ErrorKind::LengthMismatch { from, to }.into()) }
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
    // SAFETY: both regions have that length, and the door keeps them alive for the operation.
    submit(timeline, &mut accesses, |current, stream| unsafe {
        cuda!(current, cuMemcpyAsync(to.address(), from.address(), from.len(), stream))
    })
}
