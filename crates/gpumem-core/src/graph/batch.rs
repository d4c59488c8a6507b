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
use super::family::Family;
use super::recording::Recording;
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
    /// An instance for each of the [`pieces`].
    family: Family,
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
        match Kept::new(&self.device, launches) {
            Err(error) if matches!(error.kind(), ErrorKind::Busy { .. }) => Ok(None),
            built => built.inspect(|_| self.kept.truncate(MOST_KEPT - 1)).map(Some),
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
    fn new(device: &Device, launches: &mut [&mut Launch]) -> Result<Self> {
        let mut handles = Vec::new();
        let (family, ()) = Family::build(device, |family| {
            pieces(launches.len()).try_for_each(|piece| {
                // SAFETY: `add_instance` lends a graph that nobody else has seen.
                let added = family.add_instance(|builder, instance| unsafe {
                    builder.chain(instance.source, &mut launches[piece])
                });
                added.map(|nodes| handles.extend(nodes))
            })
        })?;
        let nodes = handles.into_iter().zip(launches.iter().map(|launch| launch.node.clone())).collect();
        Ok(Self { family, nodes, is_known: true })
    }

    fn suits(&self, launches: &[&mut Launch]) -> bool {
        self.nodes.len() == launches.len()
            && self.nodes.iter().zip(launches).all(|((_, node), launch)| node.can_become(&launch.node))
    }

    /// Enqueues the launches as one operation. Each piece is launched as soon as it has been updated.
    fn run(&mut self, stream: &Stream, launches: &[&mut Launch]) -> Result<()> {
        let (Self { family, nodes, is_known }, timeline) = (self, &stream.open.timeline);
        let launch_all = |current: &Current, stream| {
            for (instance, piece) in family.instances.iter().zip(pieces(launches.len())) {
                if piece.start > 0 {
                    timeline.count_another_call(current);
                }
                let pairs = nodes[piece.clone()].iter_mut().zip(&launches[piece]);
                let changed = pairs.filter(|((_, old), new)| !old.has_values_of(&new.node)).map(
                    |((handle, node), new)| {
                        node.take_values_of(&new.node);
                        (*handle, node)
                    },
                );
                // SAFETY: each handle is of this piece's own node for that kernel.
                unsafe { instance.set_nodes(current, changed) }.inspect_err(|_| *is_known = false)?;
                // SAFETY: the nodes have these launches' values, whose accesses are submitted. None has a live object.
                unsafe { instance.launch(current, stream, None) }?;
            }
            Ok(())
        };
        family.with_accesses(accesses_of(launches).into_iter(), |accesses| {
            family.submit(timeline, accesses, launch_all)
        })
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
