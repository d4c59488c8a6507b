//! Launches with new values each time, through graphs that are kept and updated.
//!
//! 1. The caller adds launches to a [`Recording`], of which the driver knows nothing.
//! 2. [`Batch::run`] looks for a kept graph with the same kernels in the same order, and builds one if there is none.
//!    Its nodes are a chain, so they run in order as on a stream, whichever arrays they are given.
//! 3. `cuGraphExecKernelNodeSetParams` changes the nodes that differ. That does not affect replays which are queued.
//! 4. The graph is replayed, as one operation that uses what these launches use.
//!
//! A long chain is kept in [`pieces`], and takes steps 3 and 4 for each in turn, so the card runs one while the next is updated.
//!
//! Where no graph can be built, the launches go to the stream one by one.
//!
//! Invariant: a kept graph keeps its modules alive but not its arrays, so it is replayed only right after step 3.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use gpumem_sys::{CUgraphNode, EntryPoint};

use super::build::Contents;
use super::instance::Instance;
use super::recording::Recording;
use super::replay::Graph;
use super::step::{Launch, Reach, Share, Step};
use crate::code::KernelNode;
use crate::context::Current;
use crate::error::{ErrorKind, Result};
use crate::handle::{Device, Stream};
use crate::order::{Access, Mode};

/// The graph that has gone unused for longest makes way for one more.
const MOST_KEPT: usize = 16;
/// The lengths of a long chain's pieces, apart from the last. The card takes about three times as long to run a small
/// kernel as the driver takes to update its node.
const PIECES: [usize; 3] = [10, 30, 90];

/// The graphs of the sequences of kernels that it has run lately.
#[derive(Debug)]
pub struct Batch {
    device: Device,
    /// The latest comes first.
    kept: VecDeque<Kept>,
    /// The last run's recording, emptied. Its memory and its reductions' scratch memory serve the next.
    spare: Option<Recording>,
}

#[derive(Debug)]
struct Kept {
    graph: Graph,
    /// Each with the values that it has in the instantiated graph.
    nodes: Vec<(CUgraphNode, KernelNode)>,
    /// False once an update has failed, after which that node may have any values.
    is_known: bool,
}

impl Batch {
    /// No graphs yet.
    pub fn new(device: &Device) -> Self {
        Self { device: device.clone(), kept: VecDeque::new(), spare: None }
    }

    /// An empty recording for the next run.
    pub fn begin(&mut self) -> Recording {
        self.spare.take().unwrap_or_else(|| Recording::new(&self.device))
    }

    /// Enqueues the launches, in order, behind all that conflicts with any of them.
    pub fn run(&mut self, stream: &Stream, mut recording: Recording) -> Result<()> {
        self.device.check_same(&recording.device)?;
        let outcome = self
            .device
            .check_same(stream.device())
            .and_then(|()| self.run_steps(stream, &mut recording.steps));
        recording.clear();
        self.spare = Some(recording);
        outcome
    }

    fn run_steps(&mut self, stream: &Stream, steps: &mut [Step]) -> Result<()> {
        self.device.check_usable()?;
        let mut launches = Vec::with_capacity(steps.len());
        steps.iter_mut().try_for_each(|step| plain_launch(step).map(|launch| launches.push(launch)))?;
        let Some(mut kept) = self.take_graph_for(&mut launches)? else {
            return self.launch_one_by_one(stream, &mut launches);
        };
        let outcome = kept.run(stream, &launches);
        if kept.is_known {
            self.kept.push_front(kept);
        }
        outcome
    }

    /// `None` if a graph would not help or cannot be had.
    fn take_graph_for(&mut self, launches: &mut [&mut Launch]) -> Result<Option<Kept>> {
        if let Some(place) = self.kept.iter().position(|kept| kept.suits(launches)) {
            return Ok(self.kept.remove(place));
        }
        let can_update =
            self.device.0.context.api.require(EntryPoint::cuGraphExecKernelNodeSetParams_v2).is_ok();
        if launches.len() < 2 || !can_update {
            return Ok(None);
        }
        match Graph::chain(&self.device, launches, pieces(launches.len())) {
            Err(error) if matches!(error.kind(), ErrorKind::Busy { .. }) => Ok(None),
            built => built.map(|(graph, nodes)| {
                self.kept.truncate(MOST_KEPT - 1);
                Some(Kept {
                    graph,
                    nodes: nodes.into_iter().zip(launches.iter().map(|launch| launch.node.clone())).collect(),
                    is_known: true,
                })
            }),
        }
    }

    /// The first launch counts as using what all of them use. So a lock in the way of any refuses them all, as it
    /// would refuse a replay.
    fn launch_one_by_one(&self, stream: &Stream, launches: &mut [&mut Launch]) -> Result<()> {
        (0..launches.len()).try_for_each(|index| {
            let mut node = launches[index].node.clone();
            let covered = if index == 0 { &launches[..] } else { &launches[index..=index] };
            let mut contents = Contents::default();
            covered.iter().for_each(|launch| contents.add_needs_of(launch));
            stream.open.timeline.check_room_for(&contents.together)?;
            // SAFETY: the launch holds its module, and those accesses include all of its own.
            contents.with_accesses(&self.device, accesses_of(covered), |accesses| unsafe {
                node.launch(&stream.open.timeline, accesses)
            })
        })
    }
}

impl Kept {
    fn suits(&self, launches: &[&mut Launch]) -> bool {
        self.nodes.len() == launches.len()
            && self.nodes.iter().zip(launches).all(|((_, node), launch)| node.can_become(&launch.node))
    }

    fn run(&mut self, stream: &Stream, launches: &[&mut Launch]) -> Result<()> {
        let mut pieces = pieces(launches.len());
        let update = |current: &Current, instance: &Instance| {
            let piece = pieces.next().expect("the graph was built in these");
            let pairs = self.nodes[piece.clone()].iter_mut().zip(&launches[piece]);
            let changed =
                pairs.filter(|((_, old), new)| !old.has_values_of(&new.node)).map(|((handle, node), new)| {
                    node.take_values_of(&new.node);
                    (*handle, node)
                });
            // SAFETY: each handle is of this piece's own node for that kernel.
            unsafe { instance.set_nodes(current, changed) }.inspect_err(|_| self.is_known = false)
        };
        // SAFETY: each node gets its launch's values, and none has a live object.
        unsafe { self.graph.replay_chain(stream, &accesses_of(launches), update) }
    }
}

/// The places of a chain's pieces. One is cut off only if twice as much remains, since each costs a `cuGraphLaunch`.
fn pieces(len: usize) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    PIECES.into_iter().chain([len]).map_while(move |length| {
        let end = if len - start >= 3 * length { start + length } else { len };
        (start < len).then(|| std::mem::replace(&mut start, end)..end)
    })
}

fn plain_launch(step: &mut Step) -> Result<&mut Launch> {
    match step {
        Step::Launch(launch)
            if launch.reaches.iter().all(|reach| matches!(reach, Reach::Nothing | Reach::Array(_))) =>
        {
            Ok(launch)
        }
        _ => {
            Err(ErrorKind::invalid("a batch has no conditions and no live arrays; record a graph instead")
                .into())
        }
    }
}

/// The launches' arrays and replies, each once.
fn accesses_of<'a>(launches: &'a [&mut Launch]) -> Vec<Access<'a>> {
    let key = |&(held, lattice): &Share<'a>| {
        (Arc::as_ptr(&held.buffer), held.range.start, held.range.end, held.mode, lattice)
    };
    let mut arrays: Vec<Share> = Vec::new();
    for launch in launches {
        // Most launches use an array of the one before.
        launch.arrays().for_each(|share| {
            if !arrays.iter().rev().take(4).any(|recent| key(recent) == key(&share)) {
                arrays.push(share);
            }
        });
    }
    arrays.sort_unstable_by_key(key);
    arrays.dedup_by_key(|share| key(share));
    let replies = launches
        .iter()
        .flat_map(|launch| &launch.replies)
        .map(|reply| reply.slot().region().access(Mode::Write));
    arrays.into_iter().map(|(held, lattice)| held.access(lattice)).chain(replies).collect()
}
