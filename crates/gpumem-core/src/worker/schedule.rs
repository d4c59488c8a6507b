//! When a worker's turns are launched, by a thread of its own.
//!
//! | The worker is | When | The thread |
//! |---|---|---|
//! | warm | it has had a call lately, and has a seat | keeps one turn queued behind the one that runs |
//! | cold, with a request | otherwise | launches one turn, which answers and leaves |
//! | cold | | sleeps until it is woken |
//!
//! Invariant: an unanswered request has a turn queued that may answer it, or the thread is about to look. Whoever
//! dismisses turns or ends a pause wakes the thread. A caller does so only if it is *listening*, which a warm worker's
//! thread seldom is, so that a call makes no system call. The caller raises `sent` and then reads `is_listening`,
//! and the thread sets `is_listening` and then reads `sent`, all with `SeqCst`. So one of the two sees the other.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use super::mailbox::{Mailbox, STOPPED};
use crate::error::{Error, ErrorKind, Result};
use crate::order::TakesTurns;
use crate::sync::{AtomicBool, AtomicU64, Mutex};

/// A call that waits for every kernel waits for two of these. The thread can be late by most of one with no harm.
pub(super) const TURN: Duration = Duration::from_millis(10);
const NAP: Duration = Duration::from_micros(2500);
const SHORTEST_NAP: Duration = Duration::from_micros(50);
/// Each dismissal adds a turn, and behind slow work they would otherwise fill the stream.
const MOST_QUEUED: u64 = 16;
/// The driver prepares a call for up to about this long before it waits for kernels. The queued turns serve meanwhile.
const ASIDE_AFTER: Duration = Duration::from_millis(2);
/// With no request, turns are launched at least this far apart. Workers that write one array dismiss each other's.
const IDLE_LAUNCH_GAP: Duration = Duration::from_millis(1);
/// After this long with a request unanswered, the thread asks whether the card has room for a turn.
const SUSPECT_AFTER: Duration = Duration::from_millis(100);

/// What the schedule needs of the driver and the clock.
pub(super) trait Card {
    /// Submits the turn of this number, which polls at least once and leaves after `length`.
    fn launch(&mut self, turn: u64, length: Duration) -> Result<()>;
    /// Whether every turn has ended. Fails after a fault.
    fn has_drained(&self) -> Result<bool>;
    /// Fails if resident kernels may leave no room for a turn, or for work that it follows.
    fn check_room(&self) -> Result<()>;
    /// Takes, keeps or gives up a seat, and says whether it has one.
    fn hold_seat(&mut self, is_wanted: bool) -> bool;
    /// Sleeps until the thread is woken, or for this long. A wake-up since the last sleep counts too.
    fn sleep(&self, most: Option<Duration>);
}

/// What the caller, the thread and the worker's timeline share.
pub(super) struct Schedule {
    pub(super) mailbox: Mailbox,
    /// The number of the latest request. The first is 1.
    sent: AtomicU64,
    /// The number of the latest turn that has been submitted, or is about to be. The first is 1.
    offered: AtomicU64,
    /// The first turn that has not been dismissed. The card polls the mailbox's own word, which makes that slow to read.
    first_turn: AtomicU64,
    pauses: AtomicU64,
    /// How many driver calls it has been asked to stand aside for.
    asked_aside: AtomicU64,
    is_aside: AtomicBool,
    is_warm: AtomicBool,
    is_listening: AtomicBool,
    wants_warmth: AtomicBool,
    wake: OnceLock<Box<dyn Fn() + Send + Sync>>,
    /// Why no turn can start just now. Callers only try this lock.
    obstacle: Mutex<Option<Error>>,
    /// Why there will be no more turns.
    failure: OnceLock<Error>,
    /// Keeps the mailbox's memory.
    _memory: Box<dyn Any + Send + Sync>,
}

/// What the thread remembers from one look to the next.
struct Memory {
    /// The last turn that it has submitted, when that was, and whether the turn is to stay.
    turn: u64,
    launched_at: Instant,
    is_long: bool,
    /// The latest request at that time.
    launched_for: u64,
    /// The latest request that it has seen, and when it first did.
    seen: u64,
    seen_at: Instant,
    /// When the worker was last in demand.
    busy_at: Instant,
    /// Since when it has needed a turn that it could not submit.
    blocked_at: Option<Instant>,
}

impl Schedule {
    pub(super) fn new(mailbox: Mailbox, memory: impl Any + Send + Sync) -> Self {
        Self {
            mailbox,
            sent: 0.into(),
            offered: 1.into(),
            first_turn: 1.into(),
            pauses: 0.into(),
            asked_aside: 0.into(),
            is_aside: false.into(),
            is_warm: false.into(),
            is_listening: false.into(),
            wants_warmth: false.into(),
            wake: OnceLock::new(),
            obstacle: Mutex::default(),
            failure: OnceLock::new(),
            _memory: Box::new(memory),
        }
    }

    /// Sends the next request.
    ///
    /// # Safety
    /// That of [`Mailbox::put`].
    #[inline(always)]
    pub(super) unsafe fn send(&self, number: u64, request: &[u8]) {
        // SAFETY: the caller's promise.
        unsafe { self.mailbox.put(number, self.first_turn.load(SeqCst), request) };
        self.sent.store(number, SeqCst);
        if self.is_listening.load(SeqCst) {
            self.wake();
        }
    }

    /// Makes the worker warm, as a call would.
    pub(super) fn warm_up(&self) {
        self.wants_warmth.store(true, SeqCst);
        self.wake();
    }

    /// Ends every turn, and the thread.
    pub(super) fn stop(&self) {
        self.mailbox.dismiss_through(STOPPED);
        self.wake();
    }

    #[inline]
    pub(super) fn failure(&self) -> Option<&Error> {
        self.failure.get()
    }

    pub(super) fn obstacle(&self) -> Option<Error> {
        self.obstacle.try_lock()?.clone()
    }

    /// Says how to wake the thread. It comes before the first request, and makes up for any earlier dismissal.
    pub(super) fn wake_by(&self, wake: impl Fn() + Send + Sync + 'static) {
        self.wake.get_or_init(|| Box::new(wake))();
    }

    fn wake(&self) {
        self.wake.get().inspect(|wake| wake());
    }

    /// The thread's work, until the worker is stopped or fails. Turn 1 has been launched, with a length of zero.
    pub(super) fn run(&self, card: &mut impl Card, stay_warm: Duration, explain: impl Fn(Error) -> Error) {
        // Callers watch `failure` and not the thread, so they would wait for ever for one that had unwound.
        let outcome = catch_unwind(AssertUnwindSafe(|| self.launch_turns(card, stay_warm, &explain)));
        if let Err(error) = outcome.unwrap_or_else(|_| Err(ErrorKind::WorkerPanicked.into())) {
            self.failure.get_or_init(|| explain(error));
        }
        [&self.is_warm, &self.is_aside].iter().for_each(|flag| flag.store(false, SeqCst));
    }

    fn launch_turns(
        &self,
        card: &mut impl Card,
        stay_warm: Duration,
        explain: impl Fn(Error) -> Error,
    ) -> Result<()> {
        let now = Instant::now();
        let mut memory = Memory {
            turn: 1,
            launched_at: now,
            is_long: false,
            launched_for: 0,
            seen: 0,
            seen_at: now,
            busy_at: now,
            blocked_at: None,
        };
        while self.mailbox.dismissed() != STOPPED {
            if self.asked_aside.load(SeqCst) > 0 {
                self.wait_aside(card);
            } else {
                self.look(card, &mut memory, stay_warm, &explain)?;
            }
        }
        Ok(())
    }

    /// Makes no driver call, since one would block until the call that it stands aside for has returned.
    fn wait_aside(&self, card: &impl Card) {
        self.is_aside.store(true, SeqCst);
        let mut dismiss_at = Some(Instant::now() + ASIDE_AFTER);
        while self.asked_aside.load(SeqCst) > 0 && self.mailbox.dismissed() != STOPPED {
            if dismiss_at.take_if(|at| *at <= Instant::now()).is_some() {
                self.dismiss();
            }
            card.sleep(dismiss_at.map(|at| at.saturating_duration_since(Instant::now())));
        }
    }

    /// Launches a turn if one is needed and can be, and otherwise sleeps.
    fn look(
        &self,
        card: &mut impl Card,
        memory: &mut Memory,
        stay_warm: Duration,
        explain: impl Fn(Error) -> Error,
    ) -> Result<()> {
        self.is_listening.store(false, Relaxed);
        let (now, sent) = (Instant::now(), self.sent.load(SeqCst));
        let (dismissed, begun) = (self.mailbox.dismissed(), self.mailbox.begun());
        let has_request = !self.mailbox.is_answered(sent);
        if self.wants_warmth.swap(false, SeqCst) || has_request || sent != memory.seen {
            memory.busy_at = now;
        }
        if sent != memory.seen {
            (memory.seen, memory.seen_at) = (sent, now);
        }
        let is_warm = card.hold_seat(now - memory.busy_at < stay_warm);
        self.is_warm.store(is_warm, SeqCst);
        let has_enough =
            if is_warm { memory.is_long && memory.turn > begun } else { memory.launched_for == sent };
        let needs_turn = (is_warm || has_request) && !(has_enough && memory.turn > dismissed);
        let is_paused = self.pauses.load(SeqCst) > 0;
        let is_too_soon =
            !has_request && memory.turn <= dismissed && now - memory.launched_at < IDLE_LAUNCH_GAP;

        let mut obstacle = None;
        if needs_turn && !is_paused && !is_too_soon && memory.turn < begun + MOST_QUEUED {
            let turn = memory.turn + 1;
            self.offered.store(turn, SeqCst);
            match card.launch(turn, if is_warm { TURN } else { Duration::ZERO }) {
                Ok(()) => {
                    *memory = Memory {
                        turn,
                        launched_at: now,
                        is_long: is_warm,
                        launched_for: sent,
                        blocked_at: None,
                        ..*memory
                    };
                    return Ok(());
                }
                // A turn that was queued earlier may have answered meanwhile.
                Err(error) if error.is_unfinished_work() => {
                    obstacle = (has_request && !self.mailbox.is_answered(sent)).then_some(error)
                }
                Err(error) => return Err(error),
            }
        } else if has_request && memory.turn > begun && now - memory.seen_at > SUSPECT_AFTER {
            obstacle = card.check_room().err();
        }
        self.is_aside.store(false, SeqCst);
        if card.has_drained()? {
            // A turn's stores have all arrived by its end, so one that has not begun by then never called `serve`.
            if self.mailbox.begun() < memory.turn {
                return Err(ErrorKind::KernelEnded.into());
            }
            // A pause that outlasts the turns is that of a view's future which nobody polls.
            let stalled = "the future of a host view of one of its arrays is waiting to be polled; finish or drop that, or start a new worker if it was forgotten";
            obstacle = obstacle.or_else(|| is_paused.then(|| Error::from(ErrorKind::Locked).saying(stalled)));
        }
        *self.obstacle.lock() = obstacle.map(explain);

        let listens = needs_turn || !is_warm;
        self.is_listening.store(listens, SeqCst);
        if !listens || self.sent.load(SeqCst) == sent {
            // Nobody tells us when a view is dropped, so we look again soon.
            memory.blocked_at = memory.blocked_at.or(Some(now)).filter(|_| needs_turn);
            let retry = memory.blocked_at.map(|since| ((now - since) / 8).clamp(SHORTEST_NAP, NAP));
            card.sleep(retry.or((is_warm || has_request).then_some(NAP)));
        }
        Ok(())
    }
}

impl TakesTurns for Schedule {
    fn dismiss(&self) {
        let turn = self.offered.load(SeqCst);
        // The mailbox comes first: the thread must see every dismissal that a request may have seen.
        self.mailbox.dismiss_through(turn);
        self.first_turn.fetch_max(turn + 1, SeqCst);
        self.wake();
    }

    fn pause(&self) {
        self.pauses.fetch_add(1, SeqCst);
    }

    fn resume(&self) {
        self.pauses.fetch_sub(1, SeqCst);
        self.wake();
    }

    fn stand_aside(&self) -> bool {
        let is_warm = self.is_warm.load(SeqCst);
        if is_warm {
            self.asked_aside.fetch_add(1, SeqCst);
            self.wake();
        }
        is_warm
    }

    fn come_back(&self) {
        self.asked_aside.fetch_sub(1, SeqCst);
        self.wake();
    }

    fn is_aside(&self) -> bool {
        self.is_aside.load(SeqCst)
    }

    fn is_optional(&self) -> bool {
        // A queued turn may have answered since the thread last looked. The first turn proves that the kernel serves.
        self.offered.load(SeqCst) > 1 && self.mailbox.is_answered(self.sent.load(SeqCst))
    }
}
