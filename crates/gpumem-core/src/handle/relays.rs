//! The streams and pinned buffers with which a device does its part of copies on another device's streams.

use std::sync::{Arc, Weak};

use super::open_stream::{OpenStream, Streams};
use crate::error::Result;
use crate::memory::Allocation;
use crate::order::Timeline;
use crate::sync::Mutex;

/// A stream's copies run one after another, so they share one relay however many of them are queued.
#[derive(Debug)]
pub(crate) struct Relay {
    serves: Weak<Timeline>,
    pub(crate) stream: OpenStream,
    pub(crate) buffers: Vec<Allocation>,
}

/// Those that no call is using.
#[derive(Debug, Default)]
pub(crate) struct Relays(Mutex<Vec<Relay>>);

impl Relays {
    /// Lends `copy` the relay that serves a stream of another device.
    pub(crate) fn with(
        &self,
        streams: &Streams,
        served: &Arc<Timeline>,
        copy: impl FnOnce(&mut Relay) -> Result<()>,
    ) -> Result<()> {
        let serves = Arc::downgrade(served);
        let own = self.0.lock().extract_if(.., |relay| relay.serves.ptr_eq(&serves)).next();
        let mut relay = match own {
            Some(relay) => relay,
            None => {
                self.drop_those(|relay| relay.stream.timeline.is_idle().unwrap_or(true));
                Relay { serves, stream: streams.open_one()?, buffers: Vec::new() }
            }
        };
        let outcome = copy(&mut relay);
        self.0.lock().push(relay);
        outcome
    }

    /// Gives their streams and buffers back.
    pub(crate) fn clear(&self) {
        self.drop_those(|_| true);
    }

    fn drop_those(&self, is_unwanted: impl Fn(&Relay) -> bool) {
        let mut relays = std::mem::take(&mut *self.0.lock());
        relays.retain(|relay| !is_unwanted(relay));
        self.0.lock().append(&mut relays);
    }
}
