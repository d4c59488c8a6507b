//! What a graph is made of, and what each step uses.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::code::KernelNode;
use crate::handle::{Buffer, Held, Module, PendingWrite};
use crate::memory::Layout;
use crate::order::{Claim, Lattice, Mode, WHOLE, may_overlap};
use crate::resident::Occupancy;

/// What one argument lets a kernel in a graph use.
#[derive(Debug)]
pub enum Reach {
    /// Only its value.
    Nothing,
    /// Part of a buffer.
    Array(Held),
    /// A live object, by any number that no other has. Its buffers are given to each `spawn`.
    Live(usize),
    /// A condition. The argument's 8 bytes are replaced by the driver's handle.
    Condition(ConditionId),
}

/// All that the arguments of one launch let its kernel use.
#[derive(Debug, Default)]
pub struct Reaches {
    /// One for each argument.
    pub each: Vec<Reach>,
    /// The strided views, by their indices in `each`. The kernel uses only their elements, and not their whole spans.
    pub layouts: Vec<(usize, Layout)>,
    /// The replies that it writes. Only a [`Batch`](super::Batch) runs a launch that has any.
    pub replies: Vec<PendingWrite>,
}

/// Some bytes of a buffer, and for a strided view which of them.
pub(super) type Share<'a> = (&'a Held, Option<&'a Arc<Lattice>>);

/// Names the value that one conditional step tests. No two in a process are equal.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ConditionId(u64);

#[derive(Debug)]
pub(super) enum Step {
    Launch(Box<Launch>),
    Conditional { condition: ConditionId, repeats: bool, body: Vec<Step> },
}

#[derive(Debug)]
pub(super) struct Launch {
    pub(super) node: KernelNode,
    /// A condition is at its parameter's index.
    pub(super) reaches: Vec<Reach>,
    /// Those of its strided views that have gaps, by their indices in `reaches`.
    pub(super) lattices: Vec<(usize, Arc<Lattice>)>,
    /// The replies that it writes, which only a batch can have.
    pub(super) replies: Vec<PendingWrite>,
    /// `None` for our own kernels, which the device keeps alive.
    pub(super) module: Option<Module>,
    /// What it holds of the card, if it may wait for the host.
    pub(super) grid: Occupancy,
}

/// Something over which two steps can conflict. The addresses are of what the steps keep alive.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Resource {
    Buffer(usize),
    Variables(usize),
    Live(usize),
    Condition(ConditionId),
}

fn claim_of((held, lattice): Share) -> (Resource, Claim) {
    (
        Resource::of(&held.buffer),
        Claim { range: held.range.clone(), mode: held.mode, lattice: lattice.cloned() },
    )
}

impl From<Vec<Reach>> for Reaches {
    fn from(each: Vec<Reach>) -> Self {
        Self { each, ..Self::default() }
    }
}

impl Reaches {
    #[inline]
    pub(super) fn lattices(&self) -> Vec<(usize, Arc<Lattice>)> {
        let lattices = self.layouts.iter().filter_map(|(index, layout)| match &self.each[*index] {
            Reach::Array(held) => Some((*index, held.lattice_of(layout)?)),
            _ => None,
        });
        if self.layouts.is_empty() { Vec::new() } else { lattices.collect() }
    }
}

impl ConditionId {
    pub(super) fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

impl Resource {
    pub(super) fn of(buffer: &Arc<Buffer>) -> Self {
        Self::Buffer(Arc::as_ptr(buffer).addr())
    }

    pub(super) fn written(self) -> (Self, Claim) {
        (self, Claim { range: WHOLE, mode: Mode::Write, lattice: None })
    }
}

impl Launch {
    /// A launch of one of our own kernels.
    #[inline]
    pub(super) fn new(node: KernelNode, reaches: Reaches) -> Self {
        Self {
            node,
            lattices: reaches.lattices(),
            reaches: reaches.each,
            replies: reaches.replies,
            module: None,
            grid: Occupancy::default(),
        }
    }

    pub(super) fn arrays(&self) -> impl Iterator<Item = Share<'_>> {
        self.reaches.iter().enumerate().filter_map(|(index, reach)| match reach {
            Reach::Array(held) => Some((held, self.lattices.iter().find(|it| it.0 == index).map(|it| &it.1))),
            _ => None,
        })
    }

    /// All that it uses, with the globals that its module has bound by now.
    pub(super) fn claims(&self) -> Vec<(Resource, Claim)> {
        let mut claims: Vec<_> = self
            .reaches
            .iter()
            .filter_map(|reach| match *reach {
                Reach::Nothing | Reach::Array(_) => None,
                Reach::Live(id) => Some(Resource::Live(id).written()),
                Reach::Condition(id) => Some(Resource::Condition(id).written()),
            })
            .chain(self.arrays().map(claim_of))
            .collect();
        if let Some(module) = &self.module {
            claims.extend(module.bound_globals().iter().map(|global| {
                let (range, buffer) = (0..global.buffer.region().len(), global.buffer.clone());
                claim_of((&Held { range, buffer, mode: global.mode }, None))
            }));
            // On a stream they would run in order, which is all that protects a variable that is not bound.
            let loaded = module.loaded();
            claims
                .extend(loaded.uses.state.then(|| Resource::Variables(Arc::as_ptr(loaded).addr()).written()));
        }
        claims
    }
}

impl Step {
    /// Whether it, or a step inside it, writes any of that range.
    pub(super) fn writes(&self, resource: Resource, range: &Range<usize>) -> bool {
        match self {
            Self::Launch(launch) => launch.claims().iter().any(|(own, claim)| {
                (*own, claim.mode) == (resource, Mode::Write) && may_overlap(claim.bytes(), (range, None))
            }),
            Self::Conditional { body, .. } => body.iter().any(|step| step.writes(resource, range)),
        }
    }
}
