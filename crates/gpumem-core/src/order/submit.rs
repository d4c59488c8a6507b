//! The one door through which every operation reaches a stream.

use std::sync::Arc;

use gpumem_sys::CUstream;

use super::points::Points;
use super::timeline::Timeline;
use super::tracker::{Access, State};
use crate::context::Current;
use crate::error::{Error, ErrorKind, Result};

/// More than a launch has arguments. Beyond this many, trackers are not locked by recursion.
const MANY: usize = 64;

/// Enqueues one operation behind all that conflicts with it, and returns its number.
///
/// Checking, enqueueing and recording are one critical section, and nothing is recorded on failure.
/// So `enqueue` must make a single driver call, which touches no tracked memory beyond `accesses`.
#[inline]
pub(crate) fn submit(
    timeline: &Arc<Timeline>,
    accesses: &mut [Access],
    enqueue: impl FnMut(&Current, CUstream) -> Result<()>,
) -> Result<u64> {
    for access in &*accesses {
        access.check_device(timeline)?;
    }
    submit_across(timeline, accesses, enqueue)
}

/// The same for a call that can reach the memory of other contexts.
#[inline]
pub(crate) fn submit_across(
    timeline: &Arc<Timeline>,
    accesses: &mut [Access],
    mut enqueue: impl FnMut(&Current, CUstream) -> Result<()>,
) -> Result<u64> {
    let current = &timeline.context.enter()?;
    let enqueue = &mut || enqueue(current, timeline.raw);
    if !accesses.is_sorted_by_key(|access| access.footprint.tracker) {
        accesses.sort_unstable_by_key(|access| access.footprint.tracker);
    }
    if let Some(number) = timeline.repeat_last(accesses, enqueue)? {
        return Ok(number);
    }
    let mut operation = Operation { timeline, accesses, current, enqueue, earlier: Points::default() };
    if accesses.len() > MANY { operation.pass_many() } else { operation.pass(accesses) }
}

struct Operation<'a> {
    timeline: &'a Arc<Timeline>,
    accesses: &'a [Access<'a>],
    current: &'a Current<'a>,
    enqueue: &'a mut dyn FnMut() -> Result<()>,
    /// What it must follow on other streams.
    earlier: Points,
}

impl Operation<'_> {
    /// Locks and checks one tracker on the way in, and records in it on the way out. The operation
    /// is enqueued at the bottom, with every tracker locked.
    fn pass(&mut self, unlocked: &[Access]) -> Result<u64> {
        let Some(first) = unlocked.first() else {
            return self.timeline.append(self.accesses, &self.earlier.0, self.current, self.enqueue);
        };
        let count =
            unlocked.iter().take_while(|access| access.footprint.tracker == first.footprint.tracker).count();
        let (own, rest) = unlocked.split_at(count);
        let mut state = first.tracker.state.lock();
        self.check(own, &mut state)?;
        let number = self.pass(rest).map_err(|error| blame(error, own, &mut state))?;
        self.record(own, &mut state, number);
        Ok(number)
    }

    /// The same with the guards on the heap, because a graph can have more arrays than a stack has room for.
    #[cold]
    fn pass_many(&mut self) -> Result<u64> {
        let mut locked = Vec::new();
        for own in self.accesses.chunk_by(|a, b| a.footprint.tracker == b.footprint.tracker) {
            let mut state = own[0].tracker.state.lock();
            self.check(own, &mut state)?;
            locked.push((own, state));
        }
        let number = self
            .pass(&[])
            .map_err(|error| locked.iter_mut().fold(error, |error, (own, state)| blame(error, own, state)))?;
        locked.iter_mut().for_each(|(own, state)| self.record(own, state, number));
        Ok(number)
    }

    #[inline(always)]
    fn check(&mut self, own: &[Access], state: &mut State) -> Result<()> {
        for access in own {
            access.admit(state)?;
            if !state.uses.is_only_whole_on(self.timeline) {
                state.uses.sweep_if_due();
                state.uses.find_conflicts(&access.footprint.claim, Some(self.timeline), &mut self.earlier);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn record(&self, own: &[Access], state: &mut State, number: u64) {
        for access in own {
            state.uses.record(&access.footprint.claim, self.timeline, number);
        }
    }
}

/// Names these accesses' array, if a kernel that waits for the host has it and the error is about that.
#[cold]
fn blame(error: Error, own: &[Access], state: &mut State) -> Error {
    let mut earlier = Points::default();
    own.iter().for_each(|access| state.uses.find_conflicts(&access.footprint.claim, None, &mut earlier));
    let is_taken = earlier.0.iter().any(|point| point.timeline.is_for_a_waiter());
    if is_taken && matches!(error.kind(), ErrorKind::Busy { .. }) {
        own[0].tracker.blame(error)
    } else {
        error
    }
}
