//! The bytes of a strided view, and whether two views share one.
//!
//! A view's bytes are *runs* of adjacent bytes, at offsets `x₁·stride₁ + x₂·stride₂ + …` from its lowest one. Count a
//! second view's offsets back from its highest byte instead. The two then share a byte exactly if one offset of each
//! adds up to the distance between those two bytes. [`can_sum_to`] searches for such a sum.
//!
//! The search is exact unless it takes more than [`MOST_STEPS`], when it answers that the views overlap. Views of one
//! array whose axes have equal steps take a few steps, and so do those that lie on two sides of a cut along an axis.

use std::ops::Range;

use arrayvec::ArrayVec;
use num_integer::gcd;

/// The most axes that a view has.
pub const MAX_AXES: usize = 3;
const MOST_STEPS: u32 = 256;

/// Which bytes of a range a view has, where that is not all of them. It has the range's first and last byte.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Lattice {
    run: usize,
    /// By rising stride, and at least one.
    axes: ArrayVec<Axis, MAX_AXES>,
}

/// The offsets `0, stride, …, last·stride`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Axis {
    stride: usize,
    last: usize,
}

/// A range of an allocation, and which of its bytes are meant. `None` means all.
pub(crate) type Bytes<'a> = (&'a Range<usize>, Option<&'a Lattice>);

impl Axis {
    fn reach(self) -> usize {
        self.stride * self.last
    }
}

impl Lattice {
    /// For elements of `run` bytes along these axes, each a length above zero and a stride in bytes. `None` if they
    /// leave no gap.
    pub(crate) fn new(mut run: usize, given: impl Iterator<Item = (usize, usize)>) -> Option<Self> {
        let given = given.map(|(len, stride)| Axis { stride, last: len - 1 });
        let mut axes = folded(given.filter(|axis| axis.reach() > 0));
        while axes.first().is_some_and(|axis| axis.stride <= run) {
            run += axes.remove(0).reach();
        }
        (!axes.is_empty()).then_some(Self { run, axes })
    }

    /// Whether some bytes within its range, which start at `offset` there, stay inside its rows and planes.
    fn has_all(&self, mut offset: usize, (range, lattice): Bytes) -> bool {
        let (run, mut axes) = lattice.map_or((range.len(), ArrayVec::new()), |it| (it.run, it.axes.clone()));
        let mut extent = self.run + self.axes.iter().map(|axis| axis.reach()).sum::<usize>();
        self.axes.iter().rev().all(|outer| {
            (offset, extent) = (offset % outer.stride, extent - outer.reach());
            axes.retain(|axis| !axis.stride.is_multiple_of(outer.stride));
            extent <= outer.stride
                && offset + run + axes.iter().map(|axis| axis.reach()).sum::<usize>() <= extent
        })
    }

    /// Its longest stride.
    pub(super) fn pitch(&self) -> usize {
        self.axes[self.axes.len() - 1].stride
    }

    /// How many columns it spans, in an allocation that is seen as rows of `pitch` bytes. This may exceed `pitch`.
    pub(super) fn width_in(&self, pitch: usize) -> usize {
        let sideways = self.axes.iter().filter(|axis| !axis.stride.is_multiple_of(pitch));
        self.run + sideways.map(|axis| axis.reach()).sum::<usize>()
    }
}

/// The fewest axes that give the same sums, by rising stride. One takes in the next if it fills that one's gaps.
fn folded<const MOST: usize>(all: impl Iterator<Item = Axis>) -> ArrayVec<Axis, MOST> {
    let (mut sorted, mut axes) = (ArrayVec::<_, MOST>::new(), ArrayVec::<Axis, MOST>::new());
    all.for_each(|axis| sorted.push(axis));
    sorted.sort_unstable();
    for &axis in &sorted {
        match axes.last_mut() {
            Some(inner)
                if axis.stride.is_multiple_of(inner.stride)
                    && axis.stride / inner.stride <= inner.last + 1 =>
            {
                inner.last += axis.reach() / inner.stride
            }
            _ => axes.push(axis),
        }
    }
    axes
}

/// False only if they share no byte.
#[inline]
pub(crate) fn may_overlap(a: Bytes, b: Bytes) -> bool {
    a.0.start.max(b.0.start) < a.0.end.min(b.0.end)
        && (a.1.is_none() && b.1.is_none() || a.0.start == b.0.start || may_meet(a, b))
}

/// True only if `outer` has every byte of `inner`.
#[inline]
pub(crate) fn contains(outer: Bytes, inner: Bytes) -> bool {
    outer.0.start <= inner.0.start
        && inner.0.end <= outer.0.end
        && outer
            .1
            .is_none_or(|lattice| outer == inner || lattice.has_all(inner.0.start - outer.0.start, inner))
}

/// Their ranges overlap.
fn may_meet(a: Bytes, b: Bytes) -> bool {
    // A flat range may be far longer than its allocation, and only its part within the other range matters.
    let shared = a.0.start.max(b.0.start)..a.0.end.min(b.0.end);
    let [a, b] = [a, b].map(|(range, lattice)| match lattice {
        Some(lattice) => (range, lattice.run, &lattice.axes[..]),
        None => (&shared, shared.len(), &[][..]),
    });
    let mut axes = folded::<{ 2 * MAX_AXES }>(a.2.iter().chain(b.2).copied());
    axes.reverse();
    can_sum_to(b.0.end - 1 - a.0.start, &axes, a.1 + b.1 - 2, &mut { MOST_STEPS })
}

/// Whether `target` is one offset of each axis plus at most `slack`, or the steps have run out. Strides are falling.
fn can_sum_to(target: usize, axes: &[Axis], slack: usize, steps: &mut u32) -> bool {
    let Some((first, rest)) = axes.split_first() else { return target <= slack };
    let Some(fewer) = steps.checked_sub(1) else { return true };
    *steps = fewer;
    let rest_reach = slack + rest.iter().map(|axis| axis.reach()).sum::<usize>();
    // The longest strides add only multiples of their common divisor, so the others must make up the remainder.
    let (mut divisor, mut reach) = (first.stride, rest_reach);
    for axis in rest {
        (divisor, reach) = (gcd(divisor, axis.stride), reach - axis.reach());
        if target % divisor > reach {
            return false;
        }
    }
    let (least, most) =
        (target.saturating_sub(rest_reach).div_ceil(first.stride), first.last.min(target / first.stride));
    (least..=most).any(|index| can_sum_to(target - index * first.stride, rest, slack, steps))
}

#[cfg(test)]
pub(crate) mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use proptest::test_runner::RngAlgorithm::XorShift;

    use super::*;
    use crate::order::{Claim, Mode, WHOLE};

    /// A claim, and the bytes that it was made from.
    pub(crate) fn claim_of(
        start: usize,
        run: usize,
        axes: &[(usize, usize)],
        mode: Mode,
    ) -> (Claim, BTreeSet<usize>) {
        let bytes = axes.iter().fold(BTreeSet::from_iter(start..start + run), |bytes, &(len, stride)| {
            (0..len).flat_map(|index| bytes.iter().map(move |byte| byte + index * stride)).collect()
        });
        let lattice = Lattice::new(run, axes.iter().copied()).map(Into::into);
        (Claim { range: start..bytes.last().unwrap() + 1, mode, lattice }, bytes)
    }

    /// Flat ranges, tiles of a few pitches, and views of any strides, all below byte 400.
    pub(crate) fn any_claim() -> impl Strategy<Value = (Claim, BTreeSet<usize>)> {
        let stride = prop_oneof![3 => prop::sample::select(&[2, 8, 8, 12, 24][..]), 1 => 0..30_usize];
        let axes = prop::collection::vec((1..5_usize, stride), 0..=MAX_AXES);
        (0..60_usize, 1..6_usize, axes, prop_oneof![Just(Mode::Read), Just(Mode::Write)])
            .prop_map(|(start, run, axes, mode)| claim_of(start, run, &axes, mode))
    }

    /// Some indices of an axis of that length: the first, how many, and the step.
    fn cut(len: usize) -> impl Strategy<Value = [usize; 3]> {
        let end = move || prop_oneof![0..len, Just(0), Just(1), Just(len - 1)];
        (end(), end(), prop_oneof![1..4_usize, 1..40_usize])
            .prop_map(|(a, b, step)| [a.min(b), a.abs_diff(b) / step + 1, step])
    }

    /// A view of an array of `u32` with these lengths.
    fn view(shape: [usize; 3], cuts: [[usize; 3]; 3]) -> (Range<usize>, Option<Lattice>) {
        let strides = [4 * shape[1] * shape[2], 4 * shape[2], 4];
        let start: usize = (0..3).map(|axis| cuts[axis][0] * strides[axis]).sum();
        let axes = (0..3).map(|axis| (cuts[axis][1], cuts[axis][2] * strides[axis]));
        let reach: usize = axes.clone().map(|(len, stride)| (len - 1) * stride).sum();
        (start..start + reach + 4, Lattice::new(4, axes))
    }

    #[test]
    fn a_view_whose_axes_have_merged_is_told_from_one_whose_axes_have_not() {
        let whole = view([256; 3], [[0, 256, 1], [0, 256, 1], [0, 86, 3]]);
        let half = view([256; 3], [[0, 256, 1], [0, 128, 1], [1, 85, 3]]);
        assert!(!may_overlap((&whole.0, whole.1.as_ref()), (&half.0, half.1.as_ref())));
    }

    proptest! {
        // In a debug build the default generator takes most of the time.
        #![proptest_config(ProptestConfig { cases: 5000, rng_algorithm: XorShift, ..ProptestConfig::default() })]

        #[test]
        fn small_views_overlap_exactly_if_their_sets_of_bytes_do((a, ours) in any_claim(), (b, theirs) in any_claim()) {
            prop_assert_eq!(may_overlap(a.bytes(), b.bytes()), !ours.is_disjoint(&theirs));
            prop_assert!(!contains(a.bytes(), b.bytes()) || ours.is_superset(&theirs));
            prop_assert!(may_overlap(a.bytes(), (&WHOLE, None)) && may_overlap((&WHOLE, None), a.bytes()));
        }

        #[test]
        fn large_views_are_never_missed_and_are_told_apart_across_a_cut_or_with_equal_steps(
            a in [cut(700), cut(1000), cut(999)],
            mut b in [cut(700), cut(1000), cut(999)],
            has_equal_steps: bool,
        ) {
            let shape = [700, 1000, 999];
            for axis in (0..3).filter(|_| has_equal_steps) {
                let [first, len, _] = b[axis];
                b[axis] = [first, len.min((shape[axis] - first).div_ceil(a[axis][2])), a[axis][2]];
            }
            let indices = |[first, len, step]: [usize; 3]| BTreeSet::from_iter((first..).step_by(step).take(len));
            let axes = (0..3).map(|axis| (indices(a[axis]), indices(b[axis])));
            let share = axes.clone().all(|(a, b)| !a.is_disjoint(&b));
            let is_cut = axes.clone().any(|(a, b)| a.last() < b.first() || b.last() < a.first());
            let (a, b) = (view(shape, a), view(shape, b));
            let answer = may_overlap((&a.0, a.1.as_ref()), (&b.0, b.1.as_ref()));
            prop_assert!(answer == share || answer && !is_cut && !has_equal_steps);
        }
    }
}
