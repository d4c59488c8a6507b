//! A stream as a sequence of numbered operations.
//!
//! Invariant: for every operation that is not known to be complete, either a mark with that number
//! or a later one exists, or one can still be recorded at the stream's tail. An operation's event
//! is recorded late: when somebody asks, or just before the next operation. It is skipped when that
//! next operation covers it, since whoever would wait for the first must then wait for both.

mod append;
mod marks;
mod waiting;

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use gpumem_sys::*;

use super::access::Footprint;
use super::event::Event;
use crate::context::{Context, Current, cuda};
use crate::error::{ErrorKind, Result};
use crate::sync::{AtomicU64, Mutex};

#[derive(Debug)]
pub(crate) struct Timeline {
    /// Ours, because the driver reuses handles.
    id: u64,
    pub(crate) context: Arc<Context>,
    pub(crate) raw: CUstream,
    /// Whether the stream is somebody else's, who may add to it or destroy it. Its events are never late.
    is_adopted: bool,
    /// Whether it is for us to destroy: it is ours, and has not gone to a successor.
    owns_stream: AtomicBool,
    /// The last operation known to be complete.
    completed: AtomicU64,
    /// A digest of `Queue::last`. Only a hint, which spares most operations a second lock.
    last_digest: AtomicU64,
    queue: Mutex<Queue>,
    /// The name of its only kernel, if that may wait for the host.
    waiter: OnceLock<String>,
    /// Whether that kernel has been cancelled.
    is_released: AtomicBool,
}

#[derive(Debug, Default)]
struct Queue {
    /// The last operation's number. The first is 1.
    submitted: u64,
    /// What the last operation uses.
    last: Vec<Footprint>,
    /// Recorded events, by rising number.
    marks: VecDeque<Mark>,
    spare_events: Vec<Arc<Event>>,
    /// The latest operation of other timelines that this one has waited for, by their id.
    waited_for: VecDeque<(u64, u64)>,
}

/// An event recorded right after operation `number`. A clone keeps the event from being recycled.
#[derive(Debug, Clone)]
struct Mark {
    number: u64,
    event: Arc<Event>,
}

/// One operation of one timeline.
#[derive(Debug, Clone)]
pub(crate) struct Point {
    pub(crate) timeline: Arc<Timeline>,
    pub(crate) number: u64,
}

impl Timeline {
    /// This can wait for every kernel, so on an open device it is for `Streams` to call.
    pub(crate) fn new(context: &Arc<Context>) -> Result<Arc<Self>> {
        let (current, mut raw) = (context.enter()?, CUstream::default());
        // SAFETY: the pointer is valid.
        unsafe { cuda!(current, cuStreamCreate(&mut raw, CU_STREAM_NON_BLOCKING)) }?;
        Ok(Self::over(context, raw, false))
    }

    /// # Safety
    /// The stream is that context's, runs its work in one order, and is alive whenever it is submitted to.
    pub(crate) unsafe fn adopt(context: &Arc<Context>, raw: CUstream) -> Result<Arc<Self>> {
        let timeline = Self::over(context, raw, true);
        timeline.check_not_captured(&context.enter()?).map(|()| timeline.clone())
    }

    /// Gives the stream, if it is idle, to a new timeline. This one is then complete, and never needs it again.
    ///
    /// # Safety
    /// It owns the stream, and nobody submits to it any more.
    pub(crate) unsafe fn successor(&self) -> Result<Option<Arc<Self>>> {
        // Whoever has the queue may be waiting for room in the stream.
        let Some(queue) = self.queue.try_lock() else { return Ok(None) };
        let is_idle = self.observe_stream(&queue, &self.context.enter()?)?;
        Ok(is_idle.then(|| {
            self.owns_stream.store(false, Ordering::Relaxed);
            Self::over(&self.context, self.raw, false)
        }))
    }

    fn over(context: &Arc<Context>, raw: CUstream, is_adopted: bool) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            context: context.clone(),
            raw,
            is_adopted,
            owns_stream: (!is_adopted).into(),
            completed: 0.into(),
            last_digest: 0.into(),
            queue: Mutex::default(),
            waiter: OnceLock::new(),
            is_released: false.into(),
        })
    }

    /// Whether the operation is known to be complete, without asking the driver.
    #[inline]
    pub(in crate::order) fn has_passed(&self, number: u64) -> bool {
        self.completed.load(Ordering::Acquire) >= number
    }

    /// Dedicates a new timeline to a kernel that may wait for the host.
    pub(crate) fn reserve_for_waiter(&self, kernel: &str) {
        self.waiter.get_or_init(|| kernel.into());
    }

    pub(in crate::order) fn is_for_a_waiter(&self) -> bool {
        self.waiter.get().is_some()
    }

    pub(crate) fn release(&self) {
        self.is_released.store(true, Ordering::Release);
    }

    /// Work on a stream that is being captured would run at times of which no tracker knows.
    fn check_not_captured(&self, current: &Current) -> Result<()> {
        let mut status = CU_STREAM_CAPTURE_STATUS_NONE;
        // SAFETY: the stream is alive while it is used, and the pointer is valid.
        unsafe { cuda!(current, cuStreamIsCapturing(self.raw, &mut status)) }?;
        let problem = "the stream is being captured; end that first, or record a gpumem `Graph`";
        if status == CU_STREAM_CAPTURE_STATUS_NONE { Ok(()) } else { Err(ErrorKind::invalid(problem).into()) }
    }

    /// Whether the last operation has no mark, and has not been seen to finish.
    #[inline]
    fn last_is_open(&self, queue: &Queue) -> bool {
        queue.marks.back().is_none_or(|mark| mark.number < queue.submitted)
            && !self.has_passed(queue.submitted)
    }
}

impl Drop for Timeline {
    fn drop(&mut self) {
        if *self.owns_stream.get_mut() {
            // SAFETY: we own the stream. If it has work left, the driver frees it later without waiting.
            self.context.clean_up(|current| unsafe { cuda!(current, cuStreamDestroy_v2(self.raw)) });
        }
    }
}
