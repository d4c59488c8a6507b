//! Wakes futures, on any executor. The card cannot: a store to memory raises no interrupt, and a host
//! function in a stream would make that stream wait for the host.
//!
//! Invariant: a probe that has become true stays true until its future is polled, and the thread parks
//! only with no alarm left to watch. Whoever adds one unparks it afterwards, so no wake-up is lost.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, OnceLock, Weak};
use std::task::{Poll, Waker};
use std::time::Instant;

use super::deadline::{Deadline, LOOK_AT_STREAM, pause};
use crate::error::{ErrorKind, Result};
use crate::sync::{AtomicBool, Mutex, rank, thread};

/// After this many old alarms the thread looks at as many of the newest, so that a prompt future is woken as soon
/// beside a hundred thousand slow ones as beside a few.
const SLICE: usize = 32;

/// One device's thread, which starts with the first alarm and ends when this is dropped.
#[derive(Debug)]
pub(crate) struct Watcher(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    /// The alarms that the thread has not seen yet.
    added: Mutex<Vec<Watch>>,
    /// Set while `added` is locked, so that only one thread is started.
    thread: OnceLock<thread::Thread>,
    /// Held while the thread has a probe, and so perhaps the last handle to a stream or an array.
    round: Mutex<(), { rank::WATCHER_ROUND }>,
    /// Each thread of [`Watcher::off_thread`] holds a clone, until it has let go of its call and its outcome.
    blocking_threads: Arc<()>,
    is_closed: AtomicBool,
}

/// Says whether to wake the task. Its argument says whether it is time to ask the driver, and not only to
/// look at memory.
type Probe = dyn Fn(bool) -> bool + Send + Sync;

/// The thread's side of an [`Alarm`]. The waker is a user's code, so it is held apart from the probe, and is
/// never cloned, woken or dropped under `round`.
#[derive(Debug)]
struct Watch {
    probe: Weak<Probe>,
    waker: Weak<Waker>,
}

/// Wakes a task once. Dropping it calls that off, and takes no lock.
#[must_use]
pub struct Alarm {
    probe: Arc<Probe>,
    waker: Arc<Waker>,
}

/// Turns a poll's outcome into a future's: if the GPU is still at work, that is pending with a new alarm.
pub fn pending_if_not_ready<T>(
    poll: Result<T>,
    alarm: &mut Option<Alarm>,
    set: impl FnOnce() -> Alarm,
) -> Poll<Result<T>> {
    let is_pending = poll.as_ref().is_err_and(|error| matches!(error.kind(), ErrorKind::NotReady));
    *alarm = is_pending.then(set);
    if is_pending { Poll::Pending } else { Poll::Ready(poll) }
}

impl Watcher {
    pub(crate) fn new() -> Self {
        let (added, thread, round, blocking_threads) = Default::default();
        Self(Arc::new(Shared { added, thread, round, blocking_threads, is_closed: false.into() }))
    }

    pub(crate) fn alarm(&self, waker: &Waker, probe: impl Fn(bool) -> bool + Send + Sync + 'static) -> Alarm {
        let alarm = Alarm { probe: Arc::new(probe), waker: Arc::new(waker.clone()) };
        match self.add(Watch { probe: Arc::downgrade(&alarm.probe), waker: Arc::downgrade(&alarm.waker) }) {
            Ok(thread) => thread.unpark(),
            // With no thread to be had, the executor does the polling.
            Err(_) => waker.wake_by_ref(),
        }
        alarm
    }

    fn add(&self, watch: Watch) -> std::io::Result<&thread::Thread> {
        let mut added = self.0.added.lock();
        if self.0.thread.get().is_none() {
            let shared = self.0.clone();
            let started = thread::Builder::new().name("gpumem-watcher".into()).spawn(move || shared.run())?;
            self.0.thread.get_or_init(|| started.thread().clone());
        }
        added.push(watch);
        Ok(self.0.thread.wait())
    }

    /// Waits until `is_done` is true or fails.
    pub(crate) async fn until(
        &self,
        is_done: impl Fn() -> Result<bool> + Clone + Send + Sync + 'static,
    ) -> Result<()> {
        let mut alarm = None;
        std::future::poll_fn(move |task| match is_done() {
            Ok(false) => {
                let is_done = is_done.clone();
                alarm.replace(self.alarm(task.waker(), move |_| is_done().unwrap_or(true)));
                Poll::Pending
            }
            outcome => Poll::Ready(outcome.map(drop)),
        })
        .await
    }

    /// Lets the executor run other tasks for a moment, before a future tries a contended lock again.
    pub(crate) async fn pause(&self) -> Result<()> {
        let end = Instant::now() + LOOK_AT_STREAM;
        self.until(move || Ok(Instant::now() >= end)).await
    }

    /// Runs a call that may block on a thread of its own, or on this one if no thread can be started.
    pub(crate) async fn off_thread<T: Send + 'static>(
        &self,
        call: impl FnOnce() -> Result<T> + Clone + Send + 'static,
    ) -> Result<T> {
        let outcome = Arc::new(Mutex::<_>::new(None));
        let (for_thread, for_probe, own_call) = (outcome.clone(), outcome.clone(), call.clone());
        let counted = self.0.blocking_threads.clone();
        let run = move || {
            let value = catch_unwind(AssertUnwindSafe(own_call));
            *for_thread.lock() = Some(value);
            drop(for_thread);
            drop(counted);
        };
        if thread::Builder::new().name("gpumem-blocking".into()).spawn(run).is_err() {
            return call();
        }
        self.until(move || Ok(for_probe.lock().is_some())).await?;
        let value = outcome.lock().take().expect("the thread has stored it");
        value.unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// Waits until the thread has let go of the alarms that have been dropped so far, and until the calls of
    /// [`Self::off_thread`] have ended, which go on when their futures are dropped.
    pub(crate) fn finish_round(&self) {
        _ = Deadline::Forever.wait(|| Ok(Arc::strong_count(&self.0.blocking_threads) == 1));
        drop(self.0.round.lock());
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.0.is_closed.store(true, Release);
        self.0.thread.get().inspect(|thread| thread.unpark());
    }
}

impl Shared {
    fn run(&self) {
        let (mut fresh, mut old) = (VecDeque::new(), VecDeque::new());
        // How many of the old ones have yet to be visited before the thread may pause.
        let mut left_in_lap = 0;
        let (mut newest, mut asked, mut asked_old) = (Instant::now(), Instant::now(), Instant::now());
        let mut may_ask_old = false;
        while !self.is_closed.load(Acquire) {
            let (now, watched) = (Instant::now(), fresh.len());
            fresh.extend(self.added.lock().drain(..));
            if fresh.len() > watched {
                newest = now;
            }
            let may_ask = now - asked >= LOOK_AT_STREAM;
            old.extend(fresh.drain(..fresh.len().saturating_sub(SLICE)));
            fresh.retain(|watch| self.keeps_waiting(watch, may_ask));
            if may_ask {
                asked = Instant::now();
            }
            if left_in_lap == 0 {
                (left_in_lap, may_ask_old) = (old.len(), now - asked_old >= LOOK_AT_STREAM);
            }
            for _ in 0..left_in_lap.min(SLICE) {
                let kept = old.pop_front().filter(|watch| self.keeps_waiting(watch, may_ask_old));
                old.extend(kept);
                left_in_lap -= 1;
            }
            if left_in_lap > 0 {
                continue;
            }
            if may_ask_old {
                asked_old = Instant::now();
            }
            if !(fresh.is_empty() && old.is_empty()) {
                pause(now - newest, thread::park_timeout);
            } else if self.added.lock().is_empty() && !self.is_closed.load(Acquire) {
                // Asked again, because a waker that parks may have taken the token of an unpark.
                thread::park();
            }
        }
    }

    /// Runs one probe. False if its task has been woken now, its alarm has been dropped, or either has panicked.
    fn keeps_waiting(&self, watch: &Watch, may_ask: bool) -> bool {
        let visit = || {
            let round = self.round.lock();
            let is_due = watch.probe.upgrade().map(|probe| probe(may_ask));
            drop(round);
            if is_due == Some(true) {
                watch.waker.upgrade().inspect(|waker| waker.wake_by_ref());
            }
            is_due == Some(false)
        };
        catch_unwind(AssertUnwindSafe(visit)).unwrap_or(false)
    }
}

impl std::fmt::Debug for Alarm {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Alarm")
    }
}
