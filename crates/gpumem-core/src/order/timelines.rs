//! All the timelines of one device, and what their waits share.

use std::fmt;
use std::sync::{Arc, Weak};

use gpumem_sys::CUstream;

use super::points::Points;
use super::timeline::{Point, Timeline};
use crate::context::{Context, OwnedStream};
use crate::error::Result;
use crate::resident::ResidentKernels;
use crate::sync::{Mutex, outside_locks};
use crate::wait::Watcher;

pub(crate) struct Timelines {
    pub(crate) context: Arc<Context>,
    pub(crate) watcher: Watcher,
    pub(super) resident: Arc<ResidentKernels>,
    /// A timeline with unfinished operations is kept alive by its stream's handle, or by the retirement queue.
    all: Mutex<Vec<Weak<Timeline>>>,
}

impl Timelines {
    pub(crate) fn new(context: &Arc<Context>, resident: &Arc<ResidentKernels>) -> Arc<Self> {
        let (context, resident) = (context.clone(), resident.clone());
        Arc::new(Self { context, watcher: Watcher::new(), resident, all: Mutex::default() })
    }

    /// A new timeline on a stream of ours, to which no other timeline submits any more.
    pub(crate) fn over(self: &Arc<Self>, stream: Arc<OwnedStream>) -> Arc<Timeline> {
        self.add(Timeline::new(self, stream.raw, Some(stream)))
    }

    /// A timeline on a stream of somebody else's. Fails if that is being captured.
    ///
    /// # Safety
    /// The stream belongs to our context, and runs its work in one order. It is alive whenever it is submitted to,
    /// and until [`Timeline::mark_last_if_open`] has succeeded or the last operation has been seen to finish.
    pub(crate) unsafe fn adopt(self: &Arc<Self>, raw: CUstream) -> Result<Arc<Timeline>> {
        let timeline = Timeline::new(self, raw, None);
        timeline.check_not_captured(&self.context.enter()?).map(|()| self.add(timeline))
    }

    fn add(&self, timeline: Timeline) -> Arc<Timeline> {
        let (timeline, mut all) = (Arc::new(timeline), self.all.lock());
        // Pruning only when the list is full costs a constant for each timeline.
        if all.len() == all.capacity() {
            all.retain(|earlier| earlier.strong_count() > 0);
            let kept = all.len();
            all.reserve(kept);
        }
        all.push(Arc::downgrade(&timeline));
        drop(all);
        // A spawn either finds the timeline in the list, or has crowded the card before this.
        timeline.notice_crowd();
        timeline
    }

    pub(super) fn all(&self) -> Vec<Arc<Timeline>> {
        self.all.lock().iter().filter_map(Weak::upgrade).collect()
    }

    /// The last operation of each stream that is not known to be idle. Waiting for these takes the place of
    /// `cuCtxSynchronize`, which would ruin another library's stream capture.
    pub(crate) fn unfinished(&self) -> Points {
        self.all().iter().map(Point::last_of).collect()
    }

    /// Leaves out the workers, which always have a next turn. See [`Self::with_workers_aside`].
    pub(crate) fn unfinished_but_turns(&self) -> Points {
        self.all().iter().map(Point::last_of).filter(|point| !point.is_turn()).collect()
    }

    /// Comes just before a driver call that always waits for every kernel. While a thread waits inside such a call,
    /// the driver holds up all other threads' launches and copies, so we wait for our own work out here.
    pub(crate) fn settle(&self) {
        outside_locks(|| tracing::trace!("waiting for all streams"));
        // The second round is for a long kernel that came during the first. The call itself reports any failure.
        _ = (0..2).try_for_each(|_| self.unfinished_but_turns().wait_where_possible());
    }
}

impl fmt::Debug for Timelines {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Timelines").finish_non_exhaustive()
    }
}
