//! A vector clock for a grid: for each thread, the latest of its times that is known to have passed.
//!
//! A grid has millions of threads, and most of their clocks are nearly alike. So a clock is a tree whose nodes are never
//! changed and are shared between clocks, and a join visits only where two differ.

use std::borrow::Cow;
use std::sync::Arc;

const BRANCH_BITS: u32 = 4;

#[derive(Debug, Clone, Default)]
pub struct Knowledge(Option<Arc<Node>>);

#[derive(Debug)]
enum Node {
    /// The times of one warp's lanes.
    Leaf([u32; 32]),
    Branch([Knowledge; 1 << BRANCH_BITS]),
}

/// How many branches lie above each leaf. All clocks of a grid have the same.
#[derive(Debug, Clone, Copy)]
pub struct Height(u32);

impl Height {
    pub fn for_warps(warps: u32) -> Self {
        Self((u32::BITS - warps.saturating_sub(1).leading_zeros()).div_ceil(BRANCH_BITS))
    }

    fn digit(warp: u32, level: u32) -> usize {
        (warp >> (level * BRANCH_BITS)) as usize % (1 << BRANCH_BITS)
    }
}

impl Knowledge {
    /// Knows of one warp only.
    pub fn of_warp(height: Height, warp: u32, times: [u32; 32]) -> Self {
        (0..height.0).fold(Self::of(Node::Leaf(times)), |below, level| {
            let mut children = <[Self; 1 << BRANCH_BITS]>::default();
            children[Height::digit(warp, level)] = below;
            Self::of(Node::Branch(children))
        })
    }

    fn of(node: Node) -> Self {
        Self(Some(Arc::new(node)))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Zero if nothing is known of that thread.
    pub fn time_of(&self, height: Height, thread: u32) -> u32 {
        let (mut node, mut level) = (self, height.0);
        loop {
            match node.0.as_deref() {
                None => return 0,
                Some(Node::Leaf(times)) => return times[thread as usize % 32],
                Some(Node::Branch(children)) => {
                    level -= 1;
                    node = &children[Height::digit(thread / 32, level)];
                }
            }
        }
    }

    pub fn is(&self, other: &Self) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }

    #[inline]
    pub fn join(&mut self, other: &Self) {
        if !other.is_empty() && !self.is(other) {
            *self = self.joined(other).into_owned();
        }
    }

    /// If that is one of the two, it is the very same, so that clocks go on sharing.
    fn joined<'a>(&'a self, other: &'a Self) -> Cow<'a, Self> {
        let (same, like_other) = (Cow::Borrowed(self), Cow::Borrowed(other));
        match (self.0.as_deref(), other.0.as_deref()) {
            _ if self.is(other) => same,
            (None, _) => like_other,
            (Some(Node::Leaf(ours)), Some(Node::Leaf(theirs))) => {
                match std::array::from_fn(|at| ours[at].max(theirs[at])) {
                    times if times == *theirs => like_other,
                    times if times == *ours => same,
                    times => Cow::Owned(Self::of(Node::Leaf(times))),
                }
            }
            (Some(Node::Branch(ours)), Some(Node::Branch(theirs))) => {
                let children = std::array::from_fn(|at| match (&ours[at], &theirs[at]) {
                    // Most children add nothing, and are spared the call.
                    (ours, theirs) if theirs.is_empty() || ours.is(theirs) => Cow::Borrowed(ours),
                    (ours, theirs) => ours.joined(theirs),
                });
                let is_like = |those: &[Self]| those.iter().zip(&children).all(|(a, b)| a.is(b));
                if is_like(theirs) {
                    like_other
                } else if is_like(ours) {
                    same
                } else {
                    Cow::Owned(Self::of(Node::Branch(children.map(Cow::into_owned))))
                }
            }
            _ => same,
        }
    }
}
