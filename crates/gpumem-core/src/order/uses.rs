//! The unfinished uses of one allocation, by byte range.
//!
//! A *cell* holds, for some bytes and for each stream, the last operation that wrote them and the last that
//! used them. Uses of the whole allocation, by far the commonest, have a cell of their own. Other uses are kept
//! in a tree of disjoint *parts* with a cell each, so that one costs the logarithm of the number of parts, plus
//! the parts that it overlaps. A use of the whole overlaps them all, so once there are many it reads a summary instead.
//! A strided view has one cell however many rows it has, in a [`TileMap`]. Such *tiles* may overlap parts and each other.
//!
//! Invariant: whatever conflicts with an unfinished operation finds here either that operation, or a later one
//! that has waited for it. So a write can replace what it covers.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::access::{Claim, Mode, WHOLE};
use super::lattice::{contains, may_overlap};
use super::points::Points;
use super::tile_map::TileMap;
use super::timeline::Timeline;

/// Up to this many parts, or streams in one cell, are cheaper to visit than to ask the driver about.
const FEW: usize = 32;

#[derive(Debug, Default)]
pub(super) struct Uses {
    whole: Cell,
    /// By start.
    parts: BTreeMap<usize, Part>,
    tiles: TileMap<Cell>,
    /// Made when somebody first asks about all of many parts, and kept up to date until the next sweep.
    summary: Option<Box<Summary>>,
    /// The uses visited since the last sweep, not counting small and cheap visits.
    effort: usize,
    /// The effort that pays for the next sweep.
    sweep_at: usize,
}

#[derive(Debug)]
struct Part {
    end: usize,
    cell: Cell,
}

/// Each timeline's last operations on any of the parts and tiles.
#[derive(Debug, Default)]
struct Summary {
    wrote: Points,
    used: Points,
}

/// The uses of some bytes, one entry for each timeline.
///
/// A write replaces every entry, so only the first can have one, and a read need look no further. The rest are sorted
/// by their timelines' ids.
#[derive(Debug, Default, Clone)]
struct Cell(SmallVec<[Use; 1]>);

#[derive(Debug, Clone)]
struct Use {
    timeline: Arc<Timeline>,
    /// The last operation that writes, or 0.
    wrote: u64,
    /// The last operation that reads or writes.
    used: u64,
}

impl Uses {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.whole.0.is_empty() && self.count_parts() == 0
    }

    /// With the tiles.
    #[inline]
    pub(super) fn count_parts(&self) -> usize {
        self.parts.len() + self.tiles.len()
    }

    /// Those of the parts and of the tiles.
    fn cells(&self) -> impl Iterator<Item = &Cell> {
        self.parts.values().map(|part| &part.cell).chain(self.tiles.values())
    }

    /// The commonest case, in which nothing can conflict with that timeline's next operation.
    #[inline]
    pub(super) fn is_only_whole_on(&self, timeline: &Timeline) -> bool {
        self.count_parts() == 0 && matches!(self.whole.0.as_slice(), [only] if only.is_on(Some(timeline)))
    }

    /// Drops nothing, because letting go of a timeline can call the driver.
    pub(super) fn is_clear_for(&mut self, follower: Option<&Timeline>) -> bool {
        if self.count_parts() > FEW {
            return self.is_clear_by_summary(follower);
        }
        std::iter::once(&self.whole)
            .chain(self.cells())
            .flat_map(|cell| &cell.0)
            .all(|entry| entry.is_on(follower) || entry.timeline.has_passed(entry.used))
    }

    #[cold]
    fn is_clear_by_summary(&mut self, follower: Option<&Timeline>) -> bool {
        let is_clear = |timeline: &Timeline, number| {
            follower.is_some_and(|it| it.id == timeline.id) || timeline.has_passed(number)
        };
        self.whole.0.iter().all(|entry| is_clear(&entry.timeline, entry.used))
            && self.summary().used.0.iter().all(|point| is_clear(&point.timeline, point.number))
    }

    fn summary(&mut self) -> &mut Summary {
        let summary = self.summary.take().unwrap_or_else(|| {
            let mut summary = Box::<Summary>::default();
            for entry in self.cells().flat_map(|cell| &cell.0) {
                summary.wrote.add(&entry.timeline, entry.wrote);
                summary.used.add(&entry.timeline, entry.used);
            }
            summary
        });
        self.summary.insert(summary)
    }

    pub(super) fn unfinished(&mut self) -> Points {
        let mut all = Points::default();
        self.find_conflicts(&Claim { range: WHOLE, mode: Mode::Write, lattice: None }, None, &mut all);
        all
    }

    /// Adds the unfinished operations that conflict with `claim`, apart from those on `own`.
    pub(super) fn find_conflicts(&mut self, claim: &Claim, own: Option<&Timeline>, found: &mut Points) {
        if claim.range.is_empty() {
            return;
        }
        self.whole.find_conflicts(claim.mode, own, found);
        self.effort += usize::from(self.whole.is_crowded());
        if self.count_parts() > 0 {
            self.find_conflicts_in_parts(claim, own, found);
        }
    }

    fn find_conflicts_in_parts(&mut self, claim: &Claim, own: Option<&Timeline>, found: &mut Points) {
        if claim.range == WHOLE && self.count_parts() > FEW {
            return self.find_conflicts_in_summary(claim.mode, own, found);
        }
        let is_crowded = self.count_parts() > FEW;
        let mut finished = SmallVec::<[usize; 4]>::new();
        let before_end = self.parts.range_mut(..claim.range.end).rev();
        for (&start, part) in before_end.take_while(|(_, part)| part.end > claim.range.start) {
            if may_overlap(claim.bytes(), (&(start..part.end), None)) {
                part.cell.find_conflicts(claim.mode, own, found);
            }
            if part.cell.0.is_empty() {
                finished.push(start);
            }
            self.effort += usize::from(is_crowded || part.cell.is_crowded());
        }
        for start in finished {
            self.parts.remove(&start);
        }
        if !self.tiles.is_empty() {
            self.tiles.search(claim, |cell, is_covered| {
                cell.find_conflicts(claim.mode, own, found);
                self.effort += usize::from(is_crowded || cell.is_crowded());
                // An operation on the same view is about to need the cell. Other empty ones go in `submit`'s sweeps.
                !cell.0.is_empty() || is_covered && claim.lattice.is_some() && own.is_some()
            });
        }
        if self.count_parts() == 0 {
            self.summary = None;
        }
    }

    fn find_conflicts_in_summary(&mut self, mode: Mode, own: Option<&Timeline>, found: &mut Points) {
        self.effort += 1;
        let summary = self.summary();
        let points = if mode == Mode::Write { &mut summary.used } else { &mut summary.wrote };
        points.forget_finished();
        for point in points.0.iter().filter(|point| own.is_none_or(|own| own.id != point.timeline.id)) {
            found.add(&point.timeline, point.number);
        }
        if summary.used.0.iter().all(|point| point.timeline.has_passed(point.number)) {
            self.forget_parts();
        }
    }

    fn forget_parts(&mut self) {
        self.parts.clear();
        (self.tiles, self.summary) = Default::default();
    }

    /// Records an operation that has been made to wait for its conflicts.
    #[inline]
    pub(super) fn record(&mut self, claim: &Claim, timeline: &Arc<Timeline>, number: u64) {
        if claim.range != WHOLE {
            return self.record_part(claim, timeline, number);
        }
        self.whole.record(claim.mode, timeline, number);
        if claim.mode == Mode::Write && self.count_parts() > 0 {
            self.forget_parts();
        }
    }

    fn record_part(&mut self, claim: &Claim, timeline: &Arc<Timeline>, number: u64) {
        let Range { start, end } = claim.range;
        if start == end {
            return;
        }
        self.effort += usize::from(self.count_parts() > FEW);
        if let Some(summary) = &mut self.summary {
            summary.used.add(timeline, number);
            if claim.mode == Mode::Write {
                summary.wrote.add(timeline, number);
            }
        }
        if claim.mode == Mode::Write && self.tiles.len() > FEW {
            self.tiles.search(claim, |_, is_covered| !is_covered);
        }
        if claim.lattice.is_some() {
            if claim.mode == Mode::Write && self.parts.len() > FEW {
                let inside = self.parts.range(start..end);
                let covered =
                    inside.filter(|&(&start, part)| contains(claim.bytes(), (&(start..part.end), None)));
                Vec::from_iter(covered.map(|(&start, _)| start))
                    .iter()
                    .for_each(|at| _ = self.parts.remove(at));
            }
            return self.tiles.entry(claim).record(claim.mode, timeline, number);
        }
        if let Some(same) = self.parts.get_mut(&start).filter(|part| part.end == end) {
            return same.cell.record(claim.mode, timeline, number);
        }
        self.split_at(start);
        self.split_at(end);
        while claim.mode == Mode::Write
            && let Some((&covered, _)) = self.parts.range(start..end).next()
        {
            self.parts.remove(&covered);
        }
        let mut at = start;
        while at < end {
            let gap_end = self.parts.range(at..end).next().map_or(end, |(&next, _)| next);
            let part = self.parts.entry(at).or_insert(Part { end: gap_end, cell: Cell::default() });
            part.cell.record(claim.mode, timeline, number);
            at = part.end;
        }
    }

    fn split_at(&mut self, at: usize) {
        if let Some((_, part)) = self.parts.range_mut(..at).next_back().filter(|(_, part)| part.end > at) {
            let tail = Part { end: std::mem::replace(&mut part.end, at), cell: part.cell.clone() };
            self.parts.insert(at, tail);
        }
    }

    /// Now and then forgets finished uses, which would otherwise pile up where nobody looks again,
    /// or be visited for ever if nothing else asks their streams. Takes the timelines' locks.
    pub(super) fn sweep_if_due(&mut self) {
        if self.effort > self.sweep_at {
            self.sweep();
        }
    }

    fn sweep(&mut self) {
        let mut latest = Points::default();
        // Its latest uses are usually the newest of all, and would hide the parts' behind them.
        if self.whole.is_crowded() {
            self.whole.find_conflicts(Mode::Write, None, &mut latest);
        }
        self.parts.values_mut().for_each(|part| part.cell.find_conflicts(Mode::Write, None, &mut latest));
        self.tiles.retain(|cell| {
            cell.find_conflicts(Mode::Write, None, &mut latest);
            true
        });
        for point in latest.0 {
            // This only refreshes what the timeline knows. A fault is kept for the next caller.
            let _ = point.timeline.poll(point.number);
        }
        self.parts.retain(|_, part| {
            part.cell.forget_finished();
            !part.cell.0.is_empty()
        });
        self.tiles.retain(|cell| {
            cell.forget_finished();
            !cell.0.is_empty()
        });
        self.merge_neighbours();
        self.whole.forget_finished();
        let in_parts: usize = self.cells().map(|cell| cell.0.len()).sum();
        (self.effort, self.sweep_at) = (0, 2 * (in_parts + FEW) + self.whole.0.len());
        self.summary = None;
    }

    /// Joins parts that touch and have the same unfinished uses. Otherwise an array that is appended to, and read
    /// from its start each time, would keep a part for each append.
    fn merge_neighbours(&mut self) {
        let mut merged: Vec<(usize, Part)> = Vec::with_capacity(self.parts.len());
        for (start, part) in std::mem::take(&mut self.parts) {
            match merged.last_mut() {
                Some((_, last)) if last.end == start && last.cell.is_like(&part.cell) => last.end = part.end,
                _ => merged.push((start, part)),
            }
        }
        self.parts = merged.into_iter().collect();
    }
}

impl Use {
    #[inline]
    fn is_on(&self, timeline: Option<&Timeline>) -> bool {
        timeline.is_some_and(|timeline| std::ptr::eq(timeline, &*self.timeline))
    }
}

impl Cell {
    /// Whether the same operations conflict with both, now and later.
    fn is_like(&self, other: &Self) -> bool {
        let is_alike = |(a, b): (&Use, &Use)| {
            let have_same_writer = a.wrote == b.wrote || a.timeline.has_passed(a.wrote.max(b.wrote));
            Arc::ptr_eq(&a.timeline, &b.timeline) && a.used == b.used && have_same_writer
        };
        self.0.len() == other.0.len() && self.0.iter().zip(&other.0).all(is_alike)
    }

    #[inline]
    fn is_crowded(&self) -> bool {
        self.0.len() > FEW
    }

    #[inline]
    fn forget_finished(&mut self) {
        self.0.retain(|entry| !entry.timeline.has_passed(entry.used));
    }

    fn find_conflicts(&mut self, mode: Mode, own: Option<&Timeline>, found: &mut Points) {
        let looks_at_all = mode == Mode::Write || !self.is_crowded();
        if looks_at_all {
            self.forget_finished();
        }
        for entry in if looks_at_all { &self.0[..] } else { &self.0[..1] } {
            let number = if mode == Mode::Write { entry.used } else { entry.wrote };
            if !entry.is_on(own) && !entry.timeline.has_passed(number) {
                found.add(&entry.timeline, number);
            }
        }
    }

    #[inline]
    fn record(&mut self, mode: Mode, timeline: &Arc<Timeline>, number: u64) {
        let wrote = if mode == Mode::Write { number } else { 0 };
        match self.0.as_mut_slice() {
            [only] if only.is_on(Some(timeline)) => (only.wrote, only.used) = (only.wrote.max(wrote), number),
            _ => self.record_among_others(wrote, timeline, number),
        }
    }

    fn record_among_others(&mut self, wrote: u64, timeline: &Arc<Timeline>, number: u64) {
        if wrote != 0 {
            self.0.clear();
        }
        let position = match self.0.split_first() {
            None => Err(0),
            Some((first, _)) if first.is_on(Some(timeline)) => Ok(0),
            Some((_, rest)) => rest
                .binary_search_by_key(&timeline.id, |entry| entry.timeline.id)
                .map(|at| at + 1)
                .map_err(|at| at + 1),
        };
        match position {
            Ok(at) => self.0[at].used = number,
            Err(at) => self.0.insert(at, Use { timeline: timeline.clone(), wrote, used: number }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::lattice::Lattice;
    use super::*;

    #[test]
    fn a_strided_host_view_forgets_the_finished_tiles_within_it() {
        let columns = |start: usize, width| {
            let lattice = Lattice::new(width, [(8, 256)].into_iter()).map(Arc::new);
            Claim { range: start..start + 7 * 256 + width, mode: Mode::Read, lattice }
        };
        let mut uses = Uses::default();
        (0..100).for_each(|start| _ = uses.tiles.entry(&columns(start, 1)));
        uses.find_conflicts(&columns(0, 100), None, &mut Points::default());
        assert!(uses.is_empty());
    }
}
