//! The copying stages of a pipeline, and how buffers pass between stages.

use std::panic;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, Scope, ScopedJoinHandle};

use gpumem_core::Result;

use crate::array::{DeviceArray, Element};
use crate::device::Stream;

/// Each item makes one chunk's copy. The box spares a user's build a channel and a thread for each pipeline in its source.
type Copies<'scope> = Box<dyn Iterator<Item = Result<()>> + Send + 'scope>;

/// The uploads or the downloads.
pub(super) enum Stage<'scope> {
    OwnThread(ScopedJoinHandle<'scope, Result<()>>),
    CallingThread(Copies<'scope>),
}

impl<'scope> Stage<'scope> {
    pub(super) fn start(scope: &'scope Scope<'scope, '_>, copies: Copies<'scope>) -> Self {
        // A spawn that fails drops its closure, so the thread gets the copies only once it exists.
        let (sender, receiver) = mpsc::channel::<Copies>();
        let run = move || receiver.recv().map_or(Ok(()), Iterator::collect);
        match thread::Builder::new().name("gpumem-pipeline".into()).spawn_scoped(scope, run) {
            Ok(thread) => match sender.send(copies) {
                Ok(()) => Self::OwnThread(thread),
                Err(mpsc::SendError(copies)) => Self::CallingThread(copies),
            },
            Err(_) => Self::CallingThread(copies),
        }
    }

    /// Makes the next copy, unless the stage has a thread for that.
    pub(super) fn step(&mut self) -> Result<()> {
        match self {
            Self::OwnThread(_) => Ok(()),
            Self::CallingThread(copies) => copies.next().unwrap_or(Ok(())),
        }
    }

    pub(super) fn finish(self) -> Result<()> {
        match self {
            Self::OwnThread(thread) => thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload)),
            Self::CallingThread(_) => Ok(()),
        }
    }
}

/// One stage's place in a loop of buffers that it shares with another. Dropping it stops the other,
/// which is not an error there: the stage that left reports why.
pub(super) struct Station<T> {
    arriving: Receiver<DeviceArray<T>>,
    leaving: Sender<DeviceArray<T>>,
}

impl<T: Element> Station<T> {
    /// The station that fills buffers, which starts with all of them, and the one that empties them.
    pub(super) fn pair(stream: &Stream, count: usize, len: usize) -> Result<(Self, Self)> {
        let ((to_filler, empty), (to_emptier, full)) = (mpsc::channel(), mpsc::channel());
        let filler = Self { arriving: empty, leaving: to_emptier };
        let emptier = Self { arriving: full, leaving: to_filler };
        for _ in 0..count {
            emptier.pass(DeviceArray::unfilled(stream, len)?);
        }
        Ok((filler, emptier))
    }

    /// Waits for the next buffer, unless the other stage has left and none remains.
    pub(super) fn take(&self) -> Option<DeviceArray<T>> {
        self.arriving.recv().ok()
    }

    /// Hands a buffer over, and tells whether the other stage is still there.
    pub(super) fn pass(&self, buffer: DeviceArray<T>) -> bool {
        self.leaving.send(buffer).is_ok()
    }
}
