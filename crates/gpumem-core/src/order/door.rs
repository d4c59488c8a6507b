//! The one door through which every operation reaches a stream.

use std::sync::Arc;

use gpumem_sys::CUstream;
use parking_lot::MutexGuard;
use smallvec::SmallVec;

use super::timeline::{Points, Timeline};
use super::tracker::{Access, State, Tracker};
use crate::context::Current;
use crate::error::Result;

/// Enqueues one operation behind all that conflicts with it, and returns its number.
///
/// Checking, enqueueing and recording are one critical section, and nothing is recorded on failure.
/// So `enqueue` must make a single driver call, which touches no tracked memory beyond `accesses`.
#[inline]
pub(crate) fn submit(
    timeline: &Arc<Timeline>,
    accesses: &[Access],
    enqueue: impl FnOnce(&Current, CUstream) -> Result<()>,
) -> Result<u64> {
    for access in accesses {
        timeline.context.check_same(&access.tracker.context)?;
    }
    let current = timeline.context.enter()?;
    let accesses = accesses.iter().filter(|access| !access.claim.range.is_empty());
    let claims = accesses.clone().map(|access| (access.tracker.id, &access.claim));

    let mut locked = Locked::default();
    locked.acquire(accesses.clone());
    let mut earlier = Points::default();
    for access in accesses.clone() {
        let state = locked.state_of(access);
        access.admit(state)?;
        state.uses.sweep_if_due();
        state.uses.find_conflicts(&access.claim, Some(timeline), &mut earlier);
    }

    let mut queue = timeline.prepare(claims.clone(), &earlier, &current)?;
    enqueue(&current, timeline.raw)?;
    let number = queue.push(claims);
    drop(queue);

    for access in accesses {
        locked.state_of(access).uses.record(&access.claim, timeline, number);
    }
    Ok(number)
}

/// The trackers of one operation, each locked once.
#[derive(Default)]
struct Locked<'a>(SmallVec<[(u64, MutexGuard<'a, State>); 8]>);

impl<'a> Locked<'a> {
    #[inline]
    fn acquire<'b>(&mut self, accesses: impl Iterator<Item = &'b Access<'a>>)
    where
        'a: 'b,
    {
        let mut trackers: SmallVec<[&Tracker; 8]> = accesses.map(|access| access.tracker).collect();
        trackers.sort_unstable_by_key(|tracker| tracker.id);
        trackers.dedup_by_key(|tracker| tracker.id);
        self.0.extend(trackers.into_iter().map(|tracker| (tracker.id, tracker.state.lock())));
    }

    #[inline]
    fn state_of(&mut self, access: &Access) -> &mut State {
        let index = self.0.partition_point(|(id, _)| *id < access.tracker.id);
        &mut self.0[index].1
    }
}
