//! Which earlier steps each step must follow, by the ranges over which they conflict.
//!
//! A step costs the logarithm of the number of parts, plus the parts that it overlaps.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::order::{Claim, Mode};

/// The steps of one graph or one body, numbered from 0 as they are added.
#[derive(Debug)]
pub(super) struct Edges<R> {
    /// Disjoint, by resource and start.
    parts: BTreeMap<(R, usize), Part>,
    /// For each step, the first of the unbroken run before it that it is known to follow.
    follows_all_from: Vec<usize>,
}

#[derive(Debug, Clone)]
struct Part {
    end: usize,
    writer: Option<usize>,
    /// Those since the writer.
    readers: Vec<usize>,
}

impl<R: Copy + Ord> Edges<R> {
    pub(super) fn new() -> Self {
        Self { parts: BTreeMap::new(), follows_all_from: Vec::new() }
    }

    /// Adds a step, and gives its dependencies. If each step conflicts with the one before, that
    /// is its only one: the driver runs a plain chain fastest.
    pub(super) fn add(&mut self, claims: &[(R, Claim)]) -> Vec<usize> {
        let (step, mut earlier) = (self.follows_all_from.len(), Vec::new());
        for (resource, claim) in claims.iter().filter(|(_, claim)| !claim.range.is_empty()) {
            self.enter(step, *resource, claim, &mut earlier);
        }
        earlier.sort_unstable_by(|a, b| b.cmp(a));
        earlier.dedup();
        let mut from = step;
        earlier.retain(|&other| {
            let is_needed = other < from;
            if other + 1 == from {
                from = self.follows_all_from[other];
            }
            is_needed
        });
        self.follows_all_from.push(from);
        earlier
    }

    fn enter(&mut self, step: usize, resource: R, claim: &Claim, earlier: &mut Vec<usize>) {
        let Range { start, end } = claim.range;
        self.split_at(resource, start);
        self.split_at(resource, end);
        let mut at = start;
        while at < end {
            let gap_end =
                self.parts.range((resource, at)..(resource, end)).next().map_or(end, |(next, _)| next.1);
            let part = self.parts.entry((resource, at)).or_insert(Part {
                end: gap_end,
                writer: None,
                readers: Vec::new(),
            });
            let next = part.end;
            if claim.mode == Mode::Read {
                earlier.extend(part.writer);
                part.readers.push(step);
            } else {
                // Its readers have followed its writer already.
                earlier.extend(part.writer.filter(|_| part.readers.is_empty()));
                earlier.append(&mut part.readers);
                self.parts.remove(&(resource, at));
            }
            at = next;
        }
        if claim.mode == Mode::Write {
            self.parts.insert((resource, start), Part { end, writer: Some(step), readers: Vec::new() });
        }
    }

    fn split_at(&mut self, resource: R, at: usize) {
        let before = self.parts.range_mut((resource, 0)..(resource, at)).next_back();
        if let Some((_, part)) = before.filter(|(_, part)| part.end > at) {
            let tail = part.clone();
            part.end = at;
            self.parts.insert((resource, at), tail);
        }
    }

    /// What the steps use together, as few disjoint claims as will say it.
    pub(super) fn merged(self) -> Vec<(R, Claim)> {
        let mut merged = Vec::<(R, Claim)>::new();
        for ((resource, start), part) in self.parts {
            let mode = if part.writer.is_some() { Mode::Write } else { Mode::Read };
            match merged.last_mut() {
                Some((same, last)) if (*same, last.range.end, last.mode) == (resource, start, mode) => {
                    last.range.end = part.end
                }
                _ => merged.push((resource, Claim { range: start..part.end, mode })),
            }
        }
        merged
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    type Step = Vec<(u8, Claim)>;

    fn steps() -> impl Strategy<Value = Vec<Step>> {
        let claim = (0..3_u8, 0..6_usize, 0..5_usize, prop_oneof![Just(Mode::Read), Just(Mode::Write)])
            .prop_map(|(resource, start, len, mode)| (resource, Claim { range: start..start + len, mode }));
        prop::collection::vec(prop::collection::vec(claim, 0..4), 0..24)
    }

    fn mode_at(claims: &[(u8, Claim)], place: (u8, usize)) -> Option<Mode> {
        claims
            .iter()
            .filter(|(own, claim)| *own == place.0 && claim.range.contains(&place.1))
            .map(|(_, claim)| claim.mode)
            .max()
    }

    fn places() -> impl Iterator<Item = (u8, usize)> {
        (0..3).flat_map(|resource| (0..10).map(move |byte| (resource, byte)))
    }

    fn conflict(a: &Step, b: &Step) -> bool {
        places().any(|place| {
            mode_at(a, place).zip(mode_at(b, place)).is_some_and(|(a, b)| a.max(b) == Mode::Write)
        })
    }

    proptest! {
        #[test]
        fn every_conflict_has_a_path_and_every_edge_a_conflict(steps in steps()) {
            let (mut edges, mut ancestors) = (Edges::new(), Vec::<u32>::new());
            for (index, step) in steps.iter().enumerate() {
                let after = edges.add(step);
                prop_assert!(after.iter().all(|&other| conflict(step, &steps[other])));
                ancestors.push(after.iter().fold(0, |all, &other| all | ancestors[other] | 1 << other));
                prop_assert!((0..index).all(|other| ancestors[index] >> other & 1 == 1 || !conflict(step, &steps[other])));
            }
            let (merged, all) = (edges.merged(), steps.concat());
            prop_assert!(places().all(|place| mode_at(&merged, place) == mode_at(&all, place)));
        }

        #[test]
        fn steps_that_share_a_written_range_are_a_plain_chain(steps in steps()) {
            let mut edges = Edges::new();
            for (index, mut step) in steps.into_iter().enumerate() {
                step.push((9, Claim { range: 0..1, mode: Mode::Write }));
                prop_assert_eq!(edges.add(&step), Vec::from_iter(index.checked_sub(1)));
            }
        }
    }
}
