//! Keeping a driver's stream alive, be it ours or somebody else's.

use std::any::Any;
use std::sync::Arc;

use super::timeline::Timeline;

/// What keeps something foreign alive. Dropping it runs a stranger's code, so never do that under a lock.
pub type Owner = Box<dyn Any + Send + Sync>;

/// A timeline that may be submitted to. Trackers hold the timeline alone, and need only its events.
#[derive(Debug, Clone)]
pub(crate) struct OpenTimeline {
    pub(crate) timeline: Arc<Timeline>,
    _keeper: Option<Arc<Keeper>>,
}

#[derive(Debug)]
struct Keeper {
    timeline: Arc<Timeline>,
    owner: Option<Owner>,
}

impl OpenTimeline {
    pub(crate) fn new(timeline: Arc<Timeline>, owner: Option<Owner>) -> Self {
        let keeper = owner.map(|owner| Arc::new(Keeper { timeline: timeline.clone(), owner: Some(owner) }));
        Self { timeline, _keeper: keeper }
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        let context = &self.timeline.context;
        // If an event could not be recorded, a tracker may still need the stream.
        if context.is_inherited() || context.is_usable() && self.timeline.close_last().is_err() {
            std::mem::forget(self.owner.take());
        }
    }
}
