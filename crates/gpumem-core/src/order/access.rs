//! The rules by which two uses of one allocation conflict, or one stands in for another.

use std::ops::Range;

/// How memory is used.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    /// Only read. Readers share.
    Read = 1,
    /// Written, and perhaps read.
    Write,
}

/// The range of a use of a whole allocation. It does not depend on the length, which changes when a
/// block is recycled.
pub(crate) const WHOLE: Range<usize> = 0..usize::MAX;

/// Some bytes of an allocation, and how they are used.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Claim {
    pub(crate) range: Range<usize>,
    pub(crate) mode: Mode,
}

/// A claim on one allocation, as a stream remembers it.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Footprint {
    /// The id of the allocation's tracker.
    pub(super) tracker: u64,
    pub(super) claim: Claim,
    /// Whether it was made by the holder of a host lock, which would have forbidden anybody else's.
    pub(super) is_held: bool,
}

impl Footprint {
    /// Stands for work of which we know nothing. No operation repeats or covers it, since no tracker has its id.
    pub(super) const UNKNOWN: Self =
        Self { tracker: u64::MAX, claim: Claim { range: WHOLE, mode: Mode::Write }, is_held: false };
}

impl Claim {
    #[inline]
    pub(super) fn conflicts_with(&self, other: &Self) -> bool {
        self.mode.max(other.mode) == Mode::Write
            && self.range.start.max(other.range.start) < self.range.end.min(other.range.end)
    }

    /// Whether all that conflicts with `other` conflicts with this too.
    #[inline]
    pub(super) fn covers(&self, other: &Self) -> bool {
        self.mode >= other.mode && self.range.start <= other.range.start && other.range.end <= self.range.end
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn claim() -> impl Strategy<Value = Claim> {
        (0..6_usize, 0..6_usize, prop_oneof![Just(Mode::Read), Just(Mode::Write)])
            .prop_map(|(start, len, mode)| Claim { range: start..start + len, mode })
    }

    proptest! {
        #[test]
        fn claims_conflict_when_they_share_a_byte_that_one_writes(a in claim(), b in claim()) {
            let share = a.range.clone().any(|byte| b.range.contains(&byte));
            prop_assert_eq!(a.conflicts_with(&b), share && [a.mode, b.mode].contains(&Mode::Write));
        }

        #[test]
        fn a_cover_inherits_every_conflict(a in claim(), b in claim(), other in claim()) {
            prop_assert!(!(a.covers(&b) && b.conflicts_with(&other)) || a.conflicts_with(&other));
        }
    }
}
