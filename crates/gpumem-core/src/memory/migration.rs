//! Hints about where managed memory should be. They do nothing to other memory.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use gpumem_sys::*;

use super::allocation::Region;
use super::block::MemoryKind;
use crate::context::{Context, cuda};
use crate::error::Result;
use crate::order::{Mode, Timeline, submit};

/// A place for unified memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Location {
    /// The host's memory.
    Host,
    /// The memory of the array's own device.
    Device,
}

/// How unified memory will be used. Advice changes speed, never results.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Advice {
    /// Whether to keep a copy wherever it is read. That makes writes slow.
    ReadMostly(bool),
    /// Where to keep it when the other side touches it, or `None` to let it move.
    PreferredLocation(Option<Location>),
    /// Whether to keep it mapped for one side, so that touching it from there never faults.
    AccessedBy(Location, bool),
}

impl Location {
    fn as_device(self, context: &Context) -> CUdevice {
        match self {
            Self::Host => CU_DEVICE_CPU,
            Self::Device => context.device,
        }
    }
}

impl Region<'_> {
    fn migrates(self) -> bool {
        self.kind() == MemoryKind::Unified && !self.is_empty()
    }

    pub(crate) fn prefetch(self, timeline: &Arc<Timeline>, to: Location) -> Result<()> {
        timeline.context.check_same(&self.tracker().context)?;
        if !self.migrates() {
            return timeline.context.check_usable();
        }
        let to = to.as_device(&timeline.context);
        // SAFETY: the region is managed memory, whose tracker keeps it alive for the operation.
        submit(timeline, &mut [self.access(Mode::Read)], |current, stream| unsafe {
            cuda!(current, cuMemPrefetchAsync(self.address(), self.len(), to, stream))
        })
        .map(drop)
    }

    /// Tells the driver how these bytes will be used.
    pub fn advise(self, advice: Advice) -> Result<()> {
        let context = &self.tracker().context;
        if !self.migrates() {
            return context.check_usable();
        }
        let (advice, location) = match advice {
            Advice::ReadMostly(true) => (CU_MEM_ADVISE_SET_READ_MOSTLY, Location::Device),
            Advice::ReadMostly(false) => (CU_MEM_ADVISE_UNSET_READ_MOSTLY, Location::Device),
            Advice::PreferredLocation(Some(at)) => (CU_MEM_ADVISE_SET_PREFERRED_LOCATION, at),
            Advice::PreferredLocation(None) => (CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION, Location::Device),
            Advice::AccessedBy(side, true) => (CU_MEM_ADVISE_SET_ACCESSED_BY, side),
            Advice::AccessedBy(side, false) => (CU_MEM_ADVISE_UNSET_ACCESSED_BY, side),
        };
        let current = context.enter()?;
        // The block's next owner must not inherit the advice.
        self.block().reusable.store(false, Ordering::Relaxed);
        // SAFETY: the region is managed memory that we have borrowed.
        unsafe {
            cuda!(current, cuMemAdvise(self.address(), self.len(), advice, location.as_device(context)))
        }
    }
}
