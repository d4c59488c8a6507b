//! The queue itself.
//!
//! Invariant: an entry's closure runs only after each of its uses has finished or its context has faulted. An
//! entry that is dropped any other way leaks its closure, which is safe whatever the GPU is doing.

use std::collections::VecDeque;
use std::fmt;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::thread::Thread;

use super::backlog::Backlog;
use crate::context::{Context, Current};
use crate::error::Result;
use crate::order::{Points, Timelines};
use crate::resident::ResidentKernels;
use crate::sync::{Mutex, outside_locks, rank};

/// [`RetirementQueue::reclaim_if_crowded`] leaves this many new entries alone.
const FEW: usize = 16;
/// [`RetirementQueue::reclaim_if_idle_or_long`] leaves this many entries alone while there is work to wait for.
const MOST_PUT_OFF: usize = 64;

/// What destroying a thing can do to its caller, which decides who destroys it, and when.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lane {
    /// It never waits, so any call that wants the thing back destroys it.
    Quick,
    /// It waits for every kernel, so only a call that may do that anyway destroys it: a load, a recording, a
    /// trim, or an allocation that is over its cache's budget. That is put off beside a resident kernel.
    DeviceWide,
    /// It runs a user's destructor, which may do anything, so a thread of ours destroys it: see `owners.rs`.
    UserCode,
}

/// One for each device.
#[derive(Debug)]
pub(crate) struct RetirementQueue {
    /// Weak, so that the queue's thread cannot keep the context open. Each entry holds it strongly.
    context: Weak<Context>,
    timelines: Weak<Timelines>,
    pub(super) resident: Arc<ResidentKernels>,
    lanes: [Entries; 3],
    /// Serves the `UserCode` lane. It is set while that lane's `waiting` is locked.
    pub(super) thread: OnceLock<Thread>,
    /// Set when the device has gone, after which no call will come to reclaim anything.
    pub(super) is_closed: AtomicBool,
}

#[derive(Debug, Default)]
pub(super) struct Entries {
    /// Those that nobody has looked at yet, oldest first. It is never locked across a driver call, because `Drop` locks it.
    pub(super) waiting: Mutex<VecDeque<Entry>>,
    /// The rest. It stays locked while entries are destroyed, so that a second thread does not find them missing.
    backlog: Mutex<Backlog<Entry>, { rank::RECLAIM }>,
    /// How many entries have not been destroyed, those that have been taken out included.
    len: AtomicUsize,
    /// How many the last pass found unfinished.
    kept: AtomicUsize,
}

pub(super) struct Entry {
    pub(super) uses: Points,
    /// Whether it came from [`RetirementQueue::push_memory`].
    is_memory: bool,
    destroy: ManuallyDrop<Box<Destroy>>,
    pub(super) context: Arc<Context>,
}

type Destroy = dyn FnOnce(&Current) -> Result<()> + Send;

impl RetirementQueue {
    pub(crate) fn new(timelines: &Arc<Timelines>, resident: &Arc<ResidentKernels>) -> Arc<Self> {
        let (lanes, thread, is_closed) = Default::default();
        Arc::new(Self {
            context: Arc::downgrade(&timelines.context),
            timelines: Arc::downgrade(timelines),
            resident: resident.clone(),
            lanes,
            thread,
            is_closed,
        })
    }

    /// Has `destroy` called, with the context current, once `uses` have ended. On an open device this makes no driver call.
    ///
    /// The `UserCode` lane needs [`Self::start_thread`] first.
    pub(crate) fn push(
        self: &Arc<Self>,
        lane: Lane,
        uses: Points,
        destroy: impl FnOnce(&Current) -> Result<()> + Send + 'static,
    ) {
        self.push_entry(lane, uses, false, Box::new(destroy));
    }

    /// Like [`Self::push`], for memory, a module or a graph with branches. [`Self::trim`] waits for that, and in the `DeviceWide` lane a batch of such
    /// frees comes after one [`Timelines::settle`].
    pub(crate) fn push_memory(
        self: &Arc<Self>,
        lane: Lane,
        uses: Points,
        free: impl FnOnce(&Current) -> Result<()> + Send + 'static,
    ) {
        self.push_entry(lane, uses, true, Box::new(free));
    }

    fn push_entry(self: &Arc<Self>, lane: Lane, uses: Points, is_memory: bool, destroy: Box<Destroy>) {
        let destroy = ManuallyDrop::new(destroy);
        let Some(context) = self.context.upgrade().filter(|context| !context.is_inherited()) else { return };
        let (entries, entry) = (self.lane(lane), Entry { uses, is_memory, destroy, context });
        entries.len.fetch_add(1, Ordering::Relaxed);
        entries.waiting.lock().push_back(entry);
        if lane == Lane::UserCode {
            self.thread.get().inspect(|thread| thread.unpark());
        } else if self.is_closed.load(Ordering::Acquire) {
            let queue = self.clone();
            outside_locks(move || queue.drain());
        }
    }

    /// Destroys the entries whose uses have ended, without waiting for any. A failure stops none of the others.
    ///
    /// `DeviceWide` includes `Quick`, whose entries may be what keeps a module.
    pub(crate) fn reclaim(&self, lane: Lane) -> Result<()> {
        debug_assert!(lane != Lane::UserCode);
        let quick = self.destroy_finished(Lane::Quick);
        if lane == Lane::Quick || self.lane(Lane::DeviceWide).is_empty() {
            return quick;
        }
        quick.and(self.resident.synchronize_or_put_off(|| self.destroy_finished(Lane::DeviceWide)))
    }

    /// Reclaims the `DeviceWide` lane if that would wait for none of our work, or if much has piled up there.
    pub(crate) fn reclaim_if_idle_or_long(&self) -> Result<()> {
        let len = self.lane(Lane::DeviceWide).len.load(Ordering::Relaxed);
        let is_put_off = match self.timelines.upgrade() {
            Some(timelines) if (1..=MOST_PUT_OFF).contains(&len) => {
                !timelines.unfinished_but_turns().have_ended()?
            }
            _ => false,
        };
        self.reclaim(if is_put_off { Lane::Quick } else { Lane::DeviceWide })
    }

    /// Reclaims the `Quick` lane if it has doubled since its last pass, so that it stays short at a constant
    /// cost for each entry.
    pub(crate) fn reclaim_if_crowded(&self) -> Result<()> {
        let entries = self.lane(Lane::Quick);
        let is_crowded = entries.len.load(Ordering::Relaxed) > 2 * entries.kept.load(Ordering::Relaxed) + FEW;
        if is_crowded { self.destroy_finished(Lane::Quick) } else { Ok(()) }
    }

    /// Waits for the uses of the memory in the `Quick` lane, and reclaims that lane. Then waits for the uses in the
    /// `DeviceWide` lane and reclaims it, unless there is a resident kernel.
    pub(crate) fn trim(&self) -> Result<()> {
        self.lane(Lane::Quick).uses_of(|entry| entry.is_memory).wait_where_possible()?;
        self.reclaim(Lane::Quick)?;
        // Destroying a graph can retire its modules, hence the second round.
        (0..2).try_for_each(|_| {
            let uses = self.lane(Lane::DeviceWide).uses_of(|_| true);
            if self.resident.check_none().is_ok() {
                uses.wait_where_possible()?;
            }
            self.reclaim(Lane::DeviceWide)
        })
    }

    /// Says that the device has gone. What has finished is destroyed now, and each later entry as it comes.
    pub(crate) fn close(&self) {
        self.is_closed.store(true, Ordering::Release);
        self.thread.get().inspect(|thread| thread.unpark());
        self.drain();
    }

    /// Tries twice, so that one failed call leaks one object at most.
    fn drain(&self) {
        if let Err(error) = self.reclaim(Lane::DeviceWide) {
            _ = self.reclaim(Lane::DeviceWide);
            outside_locks(move || tracing::warn!(%error, "a driver object was leaked"));
        }
    }

    fn destroy_finished(&self, lane: Lane) -> Result<()> {
        let entries = self.lane(lane);
        let Some(context) = self.context.upgrade().filter(|_| !entries.is_empty()) else { return Ok(()) };
        let current = context.enter()?;
        let (mut backlog, mut outcome) = (entries.backlog.lock(), Ok(()));
        let (timelines, mut is_settled) =
            (self.timelines.upgrade().filter(|_| lane == Lane::DeviceWide), false);
        // Destroying an entry can push another. A thread that keeps dropping things must not keep us here.
        for is_first in [true, false] {
            let new = std::mem::take(&mut *entries.waiting.lock());
            if is_first || !new.is_empty() {
                let asked = backlog.pass(new, |entry| {
                    let destroyed = match timelines.as_ref().filter(|_| entry.is_memory) {
                        Some(timelines) => {
                            if !std::mem::replace(&mut is_settled, true) {
                                timelines.settle();
                            }
                            timelines.with_workers_aside(|| entry.destroy(&current))
                        }
                        None => entry.destroy(&current),
                    };
                    outcome = outcome.clone().and(destroyed);
                    entries.count_destroyed();
                });
                outcome = outcome.and(asked);
            }
        }
        entries.kept.store(backlog.iter().len(), Ordering::Relaxed);
        outcome
    }

    pub(super) fn lane(&self, lane: Lane) -> &Entries {
        &self.lanes[lane as usize]
    }
}

impl Entries {
    fn uses_of(&self, is_wanted: impl Fn(&Entry) -> bool) -> Points {
        let (backlog, waiting, mut uses) = (self.backlog.lock(), self.waiting.lock(), Points::default());
        backlog.iter().chain(&*waiting).filter(|it| is_wanted(it)).for_each(|entry| uses.extend(&entry.uses));
        uses
    }

    pub(super) fn is_empty(&self) -> bool {
        self.len.load(Ordering::Acquire) == 0
    }

    pub(super) fn count_destroyed(&self) {
        self.len.fetch_sub(1, Ordering::Release);
    }
}

impl Entry {
    /// The caller has seen that its uses have ended.
    pub(super) fn destroy(self, current: &Current) -> Result<()> {
        ManuallyDrop::into_inner(self.destroy)(current)
    }
}

impl AsMut<Points> for Entry {
    fn as_mut(&mut self) -> &mut Points {
        &mut self.uses
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entry").finish_non_exhaustive()
    }
}
