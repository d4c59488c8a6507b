//! A stream as a sequence of numbered operations.
//!
//! Invariant: for every operation that is not known to be complete, either a mark with that number
//! or a later one exists, or one can still be recorded at the stream's tail. An operation's event
//! is recorded late: when somebody asks, or just before the next operation. It is skipped when that
//! next operation covers it, since whoever would wait for the first must then wait for both.

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use gpumem_sys::*;
use smallvec::SmallVec;

use super::access::Footprint;
use super::event::{Event, confirmed};
use crate::context::{Context, Current, Occupant, cuda};
use crate::error::{ErrorKind, Result};
use crate::sync::{AtomicU64, Mutex, MutexGuard};
use crate::wait::Patience;

/// One query frees this many events, so that recycling adds little to each operation.
const RECYCLE_BATCH: usize = 64;
/// How many other streams a stream remembers having waited for. Forgetting only repeats a wait.
const REMEMBERED_WAITS: usize = 32;

#[derive(Debug)]
pub(crate) struct Timeline {
    /// Ours, because the driver reuses handles.
    id: u64,
    pub(crate) context: Arc<Context>,
    pub(crate) raw: CUstream,
    /// Whether the stream is somebody else's, who may add to it or destroy it. Its events are never late.
    is_adopted: bool,
    /// The last operation known to be complete.
    completed: AtomicU64,
    /// The [`digest`] of `Queue::last`. Only a hint, which spares most operations a second lock.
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

    fn over(context: &Arc<Context>, raw: CUstream, is_adopted: bool) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            context: context.clone(),
            raw,
            is_adopted,
            completed: 0.into(),
            last_digest: 0.into(),
            queue: Mutex::default(),
            waiter: OnceLock::new(),
            is_released: false.into(),
        })
    }

    /// Whether the operation is known to be complete, without asking the driver.
    #[inline]
    pub(super) fn has_passed(&self, number: u64) -> bool {
        self.completed.load(Ordering::Acquire) >= number
    }

    /// Dedicates a new timeline to a kernel that may wait for the host.
    pub(crate) fn reserve_for_waiter(&self, kernel: &str) {
        self.waiter.get_or_init(|| kernel.into());
    }

    pub(super) fn is_for_a_waiter(&self) -> bool {
        self.waiter.get().is_some()
    }

    pub(crate) fn release(&self) {
        self.is_released.store(true, Ordering::Release);
    }

    /// Fails with `Busy` while waiting for this timeline could mean waiting for ourselves.
    pub(crate) fn check_can_be_awaited(&self) -> Result<()> {
        let Some(kernel) = self.waiter.get().filter(|_| !self.is_released.load(Ordering::Acquire)) else {
            return Ok(());
        };
        if self.is_idle()? { Ok(()) } else { Err(ErrorKind::Busy { kernel: kernel.clone() }.into()) }
    }

    /// Waits for every operation submitted so far.
    pub(crate) fn wait_for_all(&self, patience: Patience) -> Result<()> {
        self.context.check_usable()?;
        if self.is_adopted && !matches!(patience, Patience::Forever) {
            // Each of these may be repeated, and an event for each would pile up.
            let current = self.context.enter()?;
            self.check_not_captured(&current)?;
            // SAFETY: the stream is alive while it is asked about.
            let query = || unsafe { current.table().cuStreamQuery(self.raw) };
            return patience.wait(|| confirmed(&current, (EntryPoint::cuStreamQuery, query()), || Ok(())));
        }
        let last = self.count_all(&mut *patience.lock(&self.queue)?)?;
        self.wait_for(last, patience)
    }

    /// The last operation's number. What others have added to an adopted stream counts as one more.
    fn count_all(&self, queue: &mut Queue) -> Result<u64> {
        if self.is_adopted {
            self.check_not_captured(&self.context.enter()?)?;
            queue.last.clear();
            queue.submitted += 1;
        }
        Ok(queue.submitted)
    }

    /// Work on a stream that is being captured would run at times of which no tracker knows.
    fn check_not_captured(&self, current: &Current) -> Result<()> {
        let mut status = CU_STREAM_CAPTURE_STATUS_NONE;
        // SAFETY: the stream is alive while it is used, and the pointer is valid.
        unsafe { cuda!(current, cuStreamIsCapturing(self.raw, &mut status)) }?;
        let problem = "the stream is being captured; end that first, or record a gpumem `Graph`";
        if status == CU_STREAM_CAPTURE_STATUS_NONE { Ok(()) } else { Err(ErrorKind::invalid(problem).into()) }
    }

    /// Whether every operation submitted so far has finished.
    pub(crate) fn is_idle(&self) -> Result<bool> {
        is_ready(self.wait_for_all(Patience::Poll))
    }

    /// One poll of a wait that began at `since`, and that fails like a blocking one on a crowded card.
    pub(super) fn has_finished(&self, number: u64, since: Instant) -> Result<bool> {
        let has_finished = is_ready(self.wait_for(number, Patience::Poll))?;
        if !has_finished && self.waiter.get().is_none() {
            self.context.occupants.check_progress(since)?;
        }
        Ok(has_finished)
    }

    pub(crate) fn wait_for(&self, number: u64, patience: Patience) -> Result<()> {
        self.context.check_usable()?;
        if self.has_passed(number) {
            return Ok(());
        }
        let current = self.context.enter()?;
        if !matches!(patience, Patience::Forever) {
            self.observe_tail(number, &current, patience)?;
        }
        let Some(mark) = self.mark_for(number, &current, patience)? else { return Ok(()) };
        let is_done = || self.observe(&mark, &current);
        if !matches!(patience, Patience::Poll) {
            tracing::trace!(stream = ?self.raw.0, operation = number, "waiting for the GPU");
        }
        if !matches!(patience, Patience::Forever) || self.waiter.get().is_some() {
            return patience.wait(is_done);
        }
        let since = Instant::now();
        patience.wait(|| Ok(is_done()? || self.context.occupants.check_progress(since).map(|()| false)?))
    }

    /// The last operation's number. It gets an event, so that later work cannot delay it.
    pub(super) fn mark_last(&self) -> Result<u64> {
        let current = self.context.enter()?;
        let number = self.count_all(&mut self.queue.lock())?;
        self.mark_for(number, &current, Patience::Forever).map(|_| number)
    }

    /// Makes sure that nothing submitted so far needs the stream again.
    pub(super) fn close_last(&self) -> Result<()> {
        let mut queue = self.queue.lock();
        if self.last_is_open(&queue) { self.mark_tail(&mut queue, &self.context.enter()?) } else { Ok(()) }
    }

    /// Asks the stream itself about an operation that has no event yet. A new event takes a moment
    /// to happen even on an idle stream, so a first poll would find finished work busy.
    fn observe_tail(&self, number: u64, current: &Current, patience: Patience) -> Result<()> {
        let queue = patience.lock(&self.queue)?;
        if queue.marks.back().is_none_or(|mark| mark.number < number) && self.last_is_open(&queue) {
            // SAFETY: we own the stream.
            let is_idle = unsafe {
                confirmed(
                    current,
                    (EntryPoint::cuStreamQuery, current.table().cuStreamQuery(self.raw)),
                    || cuda!(current, cuStreamSynchronize(self.raw)),
                )
            }?;
            self.completed.fetch_max(if is_idle { queue.submitted } else { 0 }, Ordering::AcqRel);
        }
        Ok(())
    }

    /// An event that follows the operation, or `None` if that is known to be complete.
    fn mark_for(&self, number: u64, current: &Current, patience: Patience) -> Result<Option<Mark>> {
        let mut queue = patience.lock(&self.queue)?;
        if self.has_passed(number) {
            return Ok(None);
        }
        if queue.marks.back().is_none_or(|last| last.number < number) {
            self.mark_tail(&mut queue, current)?;
        }
        Ok(Some(queue.marks[queue.marks.partition_point(|mark| mark.number < number)].clone()))
    }

    fn observe(&self, mark: &Mark, current: &Current) -> Result<bool> {
        let happened = mark.event.has_happened(current)?;
        if happened {
            self.completed.fetch_max(mark.number, Ordering::AcqRel);
        }
        Ok(happened)
    }

    fn mark_tail(&self, queue: &mut Queue, current: &Current) -> Result<()> {
        let event = self.unused_event(queue, current)?;
        // SAFETY: we own both, and nobody else holds the event.
        unsafe { cuda!(current, cuEventRecord(event.raw, self.raw)) }?;
        queue.marks.push_back(Mark { number: queue.submitted, event });
        Ok(())
    }

    fn unused_event(&self, queue: &mut Queue, current: &Current) -> Result<Arc<Event>> {
        let marks = queue.marks.len();
        if queue.spare_events.is_empty() && marks > RECYCLE_BATCH && marks.is_multiple_of(RECYCLE_BATCH) {
            self.observe(&queue.marks[RECYCLE_BATCH - 1], current)?;
        }
        while queue.marks.front().is_some_and(|mark| self.has_passed(mark.number)) {
            let event = queue.marks.pop_front().map(|mark| mark.event);
            // Clones are made only under the queue's lock, so a count of one stays one.
            queue.spare_events.extend(event.filter(|event| Arc::strong_count(event) == 1));
        }
        match queue.spare_events.pop() {
            Some(event) => Ok(event),
            None => Event::new(&self.context, CU_EVENT_DISABLE_TIMING).map(Arc::new),
        }
    }

    /// Enqueues an operation under the last one's number, if it uses exactly the same and that
    /// number is still open. Whoever has conflicted with the last one since then has taken its
    /// mark or seen it finish, which closes it. So the trackers have nothing new to say, and know all
    /// that they need to.
    #[inline]
    pub(super) fn repeat_last(
        &self,
        uses: &[impl AsRef<Footprint>],
        enqueue: &mut impl FnMut() -> Result<()>,
    ) -> Result<Option<u64>> {
        if self.last_digest.load(Ordering::Relaxed) != digest(uses) {
            return Ok(None);
        }
        let queue = self.queue.lock();
        if self.last_is_open(&queue)
            && queue.last.len() == uses.len()
            && queue.last.iter().zip(uses).all(|(last, next)| last == next.as_ref())
        {
            return enqueue().map(|()| Some(queue.submitted));
        }
        Ok(None)
    }

    /// Enqueues an operation that must follow `earlier`, and numbers it.
    #[inline]
    pub(super) fn append(
        &self,
        uses: &[impl AsRef<Footprint>],
        earlier: &[Point],
        current: &Current,
        enqueue: &mut dyn FnMut() -> Result<()>,
    ) -> Result<u64> {
        if self.is_adopted {
            self.check_not_captured(current)?;
        }
        let mut queue = self.queue.lock();
        let mut waits = SmallVec::new();
        if !earlier.is_empty() {
            Queue::marks_to_follow(&mut queue, earlier, &mut waits)?;
        }
        // The mark goes before the waits, or it would stand for other streams' work too.
        if self.last_is_open(&queue) && !queue.last_is_covered_by(uses) {
            self.mark_tail(&mut queue, current)?;
        }
        for (timeline, mark) in &waits {
            // SAFETY: we own the stream, and the mark keeps its event as recorded.
            unsafe { cuda!(current, cuStreamWaitEvent(self.raw, mark.event.raw, 0)) }?;
            queue.remember_wait(*timeline, mark.number);
        }
        enqueue()?;
        queue.last.clear();
        queue.last.extend(uses.iter().map(|next| next.as_ref().clone()));
        self.last_digest.store(digest(uses), Ordering::Relaxed);
        queue.submitted += 1;
        if self.is_adopted {
            // The operation is queued, and must be recorded. If this fails, its event is only late.
            _ = self.mark_tail(&mut queue, current);
        }
        Ok(queue.submitted)
    }

    /// Whether the last operation has no mark, and has not been seen to finish.
    #[inline]
    fn last_is_open(&self, queue: &Queue) -> bool {
        queue.marks.back().is_none_or(|mark| mark.number < queue.submitted)
            && !self.has_passed(queue.submitted)
    }
}

fn is_ready(poll: Result<()>) -> Result<bool> {
    match poll {
        Err(error) if matches!(error.kind(), ErrorKind::NotReady) => Ok(false),
        outcome => outcome.map(|()| true),
    }
}

#[inline]
fn digest(uses: &[impl AsRef<Footprint>]) -> u64 {
    uses.iter().fold(0, |sum, next| sum.wrapping_add(next.as_ref().tracker))
}

impl Occupant for Timeline {
    fn waiting_kernel(&self) -> Option<String> {
        self.check_can_be_awaited().err().and(self.waiter.get().cloned())
    }
}

impl Drop for Timeline {
    fn drop(&mut self) {
        if !self.is_adopted {
            // SAFETY: we own the stream. If it has work left, the driver frees it later without waiting.
            self.context.clean_up(|current| unsafe { cuda!(current, cuStreamDestroy_v2(self.raw)) });
        }
    }
}

impl Queue {
    #[inline]
    fn last_is_covered_by(&self, uses: &[impl AsRef<Footprint>]) -> bool {
        let covers = |next: &Footprint, last: &Footprint| {
            next.tracker == last.tracker && next.claim.covers(&last.claim)
        };
        self.last.iter().all(|last| uses.iter().any(|next| covers(next.as_ref(), last)))
    }

    /// Lets go of the queue while it asks each other timeline. Each mark comes with that one's id.
    fn marks_to_follow(
        queue: &mut MutexGuard<Self>,
        earlier: &[Point],
        marks: &mut SmallVec<[(u64, Mark); 8]>,
    ) -> Result<()> {
        for point in earlier {
            if !queue.has_waited_for(point) {
                let mark = MutexGuard::unlocked(queue, || {
                    point.timeline.check_can_be_awaited()?;
                    // After a copy between devices, it can be in another context.
                    point.timeline.mark_for(point.number, &point.timeline.context.enter()?, Patience::Forever)
                })?;
                marks.extend(mark.map(|mark| (point.timeline.id, mark)));
            }
        }
        Ok(())
    }

    fn has_waited_for(&self, point: &Point) -> bool {
        self.waited_for.iter().any(|&(id, number)| id == point.timeline.id && number >= point.number)
    }

    fn remember_wait(&mut self, timeline: u64, number: u64) {
        self.waited_for.retain(|&(id, _)| id != timeline);
        self.waited_for.truncate(REMEMBERED_WAITS - 1);
        self.waited_for.push_front((timeline, number));
    }
}
