//! Keeping a driver's stream alive, be it ours or somebody else's.

use std::any::Any;
use std::sync::Arc;

use crate::error::Result;
use crate::order::Timeline;
use crate::resident::Streams;

/// What keeps something foreign alive. Dropping it runs a stranger's code, so never do that under a lock.
pub type Owner = Box<dyn Any + Send + Sync>;

/// A timeline that may be submitted to. Trackers hold the timeline alone, and need its stream only while it has work.
#[derive(Debug, Clone)]
pub(crate) struct OpenTimeline {
    pub(crate) timeline: Arc<Timeline>,
    _keeper: Arc<Keeper>,
}

#[derive(Debug)]
struct Keeper {
    timeline: Arc<Timeline>,
    home: Home,
}

#[derive(Debug)]
enum Home {
    Ours(Arc<Streams>),
    Adopted(Option<Owner>),
}

impl OpenTimeline {
    /// One of our streams, which becomes a spare one again with the last clone.
    pub(crate) fn take_from(streams: &Arc<Streams>) -> Result<Self> {
        streams.replenish()?;
        streams.take().map(|timeline| Self::new(timeline, Home::Ours(streams.clone())))
    }

    pub(crate) fn adopted(timeline: Arc<Timeline>, owner: Owner) -> Self {
        Self::new(timeline, Home::Adopted(Some(owner)))
    }

    fn new(timeline: Arc<Timeline>, home: Home) -> Self {
        Self { _keeper: Arc::new(Keeper { timeline: timeline.clone(), home }), timeline }
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        let context = &self.timeline.context;
        match &mut self.home {
            // SAFETY: it was taken from there, and this was the last handle through which to submit.
            Home::Ours(streams) => unsafe { streams.give_back(self.timeline.clone()) },
            // If an event could not be recorded, a tracker may still need the stream.
            Home::Adopted(owner) => {
                if context.is_inherited() || context.is_usable() && self.timeline.close_last().is_err() {
                    std::mem::forget(owner.take());
                }
            }
        }
    }
}
