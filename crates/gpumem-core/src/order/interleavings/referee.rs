//! What really happens on a pretend GPU. It panics when the ordering code breaks a rule.
//!
//! Work finishes only when somebody asks about it. The host can tell no difference, and nothing is
//! ever ordered by luck.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::order::Mode;

/// Some bytes of an array, and how they are used.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Touch {
    pub(super) array: usize,
    pub(super) range: Range<usize>,
    pub(super) mode: Mode,
}

/// How many operations of each stream come before some moment.
#[derive(Debug, Clone, Default)]
struct Clock(BTreeMap<usize, usize>);

#[derive(Debug)]
struct Operation {
    stream: usize,
    /// The first on a stream is 1.
    position: usize,
    touches: Vec<Touch>,
}

/// Streams and events are known by their handles, which are never reused.
#[derive(Debug, Default)]
pub(super) struct Referee {
    handles: usize,
    /// What comes before each stream's tail, and before each recorded event.
    clocks: BTreeMap<usize, Clock>,
    finished: Clock,
    /// How many operations of each held stream can finish.
    holds: BTreeMap<usize, usize>,
    operations: Vec<Operation>,
    /// By the thread that holds them.
    host_locks: Vec<(usize, Touch)>,
    pub(super) reused_events: usize,
}

impl Referee {
    pub(super) fn new_handle(&mut self) -> usize {
        self.handles += 1;
        self.handles
    }

    pub(super) fn record(&mut self, event: usize, stream: usize) {
        let tail = self.tail(stream).clone();
        self.reused_events += usize::from(self.clocks.insert(event, tail).is_some());
    }

    pub(super) fn follow(&mut self, stream: usize, event: usize) {
        let event = self.clocks.get(&event).expect("a stream waits for an event that is not there").clone();
        self.tail(stream).include(&event);
    }

    pub(super) fn destroy(&mut self, handle: usize) {
        self.clocks.remove(&handle);
    }

    /// Nothing that is enqueued there from now on will finish, so nobody may wait for it.
    pub(super) fn hold(&mut self, stream: usize) {
        let so_far = self.tail(stream).of(stream);
        self.holds.insert(stream, so_far);
    }

    pub(super) fn release_streams(&mut self) {
        self.holds.clear();
    }

    /// Whether the event has happened. With `finish`, the GPU gets that far first.
    pub(super) fn query(&mut self, event: usize, finish: bool) -> bool {
        let event = self.clocks.get(&event).expect("the host asks about an event that is not there");
        for (&stream, &limit) in &self.holds {
            assert!(event.of(stream) <= limit, "the host waits for unrelated work on a held stream");
        }
        if finish {
            self.finished.include(event);
        }
        event.0.iter().all(|(&stream, &count)| count <= self.finished.of(stream))
    }

    /// `holder` is the thread whose own host lock does not forbid this.
    pub(super) fn enqueue(&mut self, stream: usize, touches: &[Touch], holder: Option<usize>) {
        let before = self.tail(stream).clone();
        touches.iter().for_each(|touch| self.check(touch, &before, holder));
        let position = before.of(stream) + 1;
        self.tail(stream).0.insert(stream, position);
        self.operations.push(Operation { stream, position, touches: touches.to_vec() });
    }

    pub(super) fn lock(&mut self, thread: usize, touch: &Touch) {
        self.check(touch, &Clock::default(), None);
        self.host_locks.push((thread, touch.clone()));
    }

    pub(super) fn unlock(&mut self, thread: usize) {
        self.host_locks.retain(|(owner, _)| *owner != thread);
    }

    pub(super) fn unfinished(&self) -> usize {
        self.operations.iter().filter(|operation| !self.finished.contains(operation)).count()
    }

    fn check(&self, touch: &Touch, before: &Clock, holder: Option<usize>) {
        for earlier in &self.operations {
            let is_ordered = before.contains(earlier) || self.finished.contains(earlier);
            let is_safe = is_ordered || !earlier.touches.iter().any(|other| touch.races_with(other));
            assert!(is_safe, "{touch:?} races with {earlier:?}");
        }
        for (owner, lock) in &self.host_locks {
            assert!(
                holder == Some(*owner) || !touch.races_with(lock),
                "{touch:?} races with the host's {lock:?}"
            );
        }
    }

    fn tail(&mut self, stream: usize) -> &mut Clock {
        self.clocks.entry(stream).or_default()
    }
}

impl Touch {
    /// Written apart from `Claim`'s rule, so that a mistake there cannot excuse itself.
    fn races_with(&self, other: &Self) -> bool {
        self.array == other.array
            && [self.mode, other.mode].contains(&Mode::Write)
            && self.range.clone().any(|byte| other.range.contains(&byte))
    }
}

impl Clock {
    fn of(&self, stream: usize) -> usize {
        self.0.get(&stream).copied().unwrap_or(0)
    }

    fn contains(&self, operation: &Operation) -> bool {
        operation.position <= self.of(operation.stream)
    }

    fn include(&mut self, other: &Self) {
        for (&stream, &count) in &other.0 {
            self.0.insert(stream, count.max(self.of(stream)));
        }
    }
}
