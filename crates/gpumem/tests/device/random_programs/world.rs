//! A program's streams and arrays, and what each action does with them.

use std::mem::Discriminant;
use std::sync::{Barrier, PoisonError, RwLock};
use std::thread;

use gpumem::*;

use super::Checked;
use super::array::Modelled;
use super::arrays::Arrays;
use super::containers::Containers;
use super::graph::{Recorded, add_node, apply};
use super::piece::{Add, Piece, Relay};
use super::program::{Action, Change, Memory, Node, OnHost, STREAMS};
use super::tile::add_tile_step;
use crate::nd::Add2;
use crate::support::Rig;

/// Recording is `Busy` beside a spawned kernel, so programs that share a device take turns at the two.
static SPAWNING: RwLock<()> = RwLock::new(());

pub struct World {
    gpu: Device,
    add: Add,
    add_tiles: Add2,
    relay: Relay,
    pub streams: Vec<Stream>,
    arrays: Arrays,
    containers: Containers,
    graph: Option<Recorded>,
    batch: Batch,
    /// The sequences of kernels that the batch has run, oldest first.
    sequences: Vec<Vec<Discriminant<Node>>>,
}

impl World {
    pub fn new(rig: &Rig, containers: &Module) -> Result<Self> {
        let streams: Vec<_> = (0..STREAMS).map(|_| rig.gpu.stream()).collect::<Result<_>>()?;
        // SAFETY: they have these signatures, and check every index.
        let (relay, add_tiles) = unsafe { (rig.module.kernel("relay")?, rig.module.kernel("add_tiles")?) };
        Ok(Self {
            gpu: rig.gpu.clone(),
            add: rig.add.clone(),
            add_tiles,
            relay,
            containers: Containers::new(containers, &streams[0])?,
            streams,
            arrays: Arrays::default(),
            graph: None,
            batch: Batch::new(&rig.gpu),
            sequences: Vec::new(),
        })
    }

    /// Whether it could wait for a held stream. The host reaches a device array only by a copy, and
    /// on a card any copy can be stuck behind a held stream's.
    pub fn may_block(&mut self, action: &Action) -> bool {
        match *action {
            Action::Allocate { .. }
            | Action::Parts { .. }
            | Action::Growable { .. }
            | Action::Drop { .. }
            | Action::Fill { .. }
            | Action::Copy { .. }
            | Action::Launch { .. }
            | Action::Pass { .. }
            | Action::FillHalves { .. }
            | Action::CopyHalf { .. }
            | Action::Replay { .. }
            | Action::Tiles { .. }
            | Action::FanOut { .. } => false,
            Action::TileOnHost { of, how, .. } => {
                !matches!(how, OnHost::View { poll: true }) || self.arrays.is_on_card(of.ranges[0])
            }
            Action::FromSlice { memory, .. } => memory == Memory::Device,
            Action::Change { change, .. } => matches!(change, Change::ExtendFromSlice { .. }),
            Action::Fetch { wait, .. } | Action::Sum { wait, .. } => wait,
            // A batch builds a graph for a sequence that it has not run lately.
            Action::Batch { ref nodes, sum, .. } => {
                let is_kept =
                    |kernels| self.sequences.iter().rev().take(8).any(|earlier| *earlier == kernels);
                sum || !self.arrays.kernels_of(nodes).is_ok_and(is_kept)
            }
            Action::Upload { to, .. } => self.arrays.is_on_card(to),
            Action::HostView { of, poll, .. } => !poll || self.arrays.is_on_card(of),
            Action::Pin { .. }
            | Action::Received { .. }
            | Action::Download { .. }
            | Action::SaveAndLoad { .. }
            | Action::Relay { .. }
            | Action::Record { .. }
            | Action::BatchOfTiles { .. }
            | Action::ForgetView { .. }
            | Action::ForgetTileView { .. }
            | Action::ReplaceStream { .. }
            | Action::Synchronize { .. }
            | Action::Trim => true,
        }
    }

    pub fn perform(&mut self, action: &Action) -> Checked {
        let Self { gpu, add, add_tiles, relay, streams: all, arrays, containers, graph, batch, sequences } =
            self;
        match *action {
            Action::Allocate { memory, len, streams: [first, second], value } => {
                arrays.add(|| Modelled::filled(memory, &all[first], len, &all[second], value))
            }
            Action::FromSlice { memory, len, stream, first } => {
                arrays.add(|| Modelled::from_slice(memory, &all[stream], (first..).take(len).collect()))
            }
            Action::Pin { len, first } => arrays.add(|| Modelled::pinned(gpu, (first..).take(len).collect())),
            Action::Parts { memory, lens, gap, stream, value } => {
                let parts = Modelled::parts(memory, &all[stream], lens, gap, value)?;
                parts.into_iter().try_for_each(|part| arrays.add(|| Ok(part)))
            }
            Action::Growable { len, stream, value } => {
                arrays.add(|| Modelled::growable(&all[stream], len, value))
            }
            Action::Received { len, streams, value } => {
                let array = Modelled::received(streams.map(|at| &all[at]), len, value)?;
                arrays.add(|| Ok(array))
            }
            Action::Change { array, change } => arrays.change(array, change, all),
            Action::Drop { array } => {
                arrays.remove(array);
                Ok(())
            }
            Action::Fill { to, stream, value } => arrays.with(to, |mut to| to.fill(&all[stream], value)),
            Action::Copy { from, to, stream } => {
                arrays.with_two(from, to, |from, mut to| to.copy_from(&all[stream], &from))
            }
            Action::Launch { from, to, stream, k, times } => arrays.with_two(from, to, |from, mut to| {
                (k..k + times).try_for_each(|k| to.launch(add, &all[stream], &from, k))
            }),
            Action::Pass { through, from, to, streams, k } => arrays.with_two(from, to, |from, mut to| {
                containers.pass(through, streams.map(|at| &all[at]), &from, &mut to, k)
            }),
            Action::Upload { to, stream, first } => arrays.with(to, |mut to| to.upload(&all[stream], first)),
            Action::Download { from } => arrays.with(from, |from| from.download()),
            Action::SaveAndLoad { of, is_file, first } => {
                arrays.with(of, |mut both| both.save_and_load(is_file, first))
            }
            Action::Fetch { from, stream, wait } => {
                arrays.with(from, |mut from| from.first(from.len().min(1))?.fetch(&all[stream], wait))
            }
            Action::FillHalves { of, streams: [first, second], value } => arrays.with(of, |mut both| {
                let (mut front, mut back) = both.split_at(both.len() / 2)?;
                front.fill(&all[first], value)?;
                back.fill(&all[second], value + 1)
            }),
            Action::CopyHalf { of, stream, backwards } => arrays.with(of, |mut both| {
                let half = both.len() / 2;
                let (front, mut rest) = both.split_at(half)?;
                let back = rest.first(half)?;
                let (from, mut to) = if backwards { (back, front) } else { (front, back) };
                to.copy_from(&all[stream], &from)
            }),
            Action::FanOut { from, to, streams, k } => {
                let watch = !arrays.is_on_card(from);
                arrays.with_two(from, to, |from, to| {
                    fan_out(add, streams.map(|at| &all[at]), from, to, k, watch)
                })
            }
            Action::HostView { of, poll, write: None } => arrays.with(of, |of| of.read_on_host(poll)),
            Action::HostView { of, poll, write: Some(first) } => {
                arrays.with(of, |mut of| of.write_on_host(poll, first))
            }
            Action::Relay { from, to, stream, k } => {
                let _nobody_records = SPAWNING.read().unwrap_or_else(PoisonError::into_inner);
                arrays.with_two(from, to, |from, mut to| to.relay(relay, &all[stream], &from, k))
            }
            Action::Record { ref nodes, ref tiles } => {
                let _nobody_spawns = SPAWNING.write().unwrap_or_else(PoisonError::into_inner);
                let mut effects = Vec::new();
                let mut outcome = Ok(());
                let recorded = Graph::record(gpu, |g| {
                    outcome = (0..nodes.len().max(tiles.len())).try_for_each(|index| {
                        if let Some(&node) = nodes.get(index) {
                            effects.push(arrays.node(node, |from, to| add_node!(g, add, node, from, to))?);
                        }
                        let Some(&step) = tiles.get(index) else { return Ok(()) };
                        let (added, effect) = add_tile_step!(g, add_tiles, arrays, step)?;
                        Ok(added.map(|()| effects.push(effect))?)
                    });
                    Ok(())
                });
                *graph = Some(Recorded { graph: recorded?, effects });
                outcome
            }
            Action::Replay { stream } => {
                graph.as_ref().map_or(Ok(()), |graph| graph.replay(&all[stream], &mut arrays.models()))
            }
            Action::Batch { ref nodes, stream, sum } => {
                sequences.push(if sum { Vec::new() } else { arrays.kernels_of(nodes)? });
                arrays.run_batch(batch, (&all[stream], add), nodes, sum)
            }
            Action::Tiles { step, stream } => {
                let (outcome, effect) = arrays.with_tiles(step, |from, to| match step.k {
                    None => to.copy_from(&all[stream], from),
                    Some(value) if step.is_fill => to.fill(&all[stream], value),
                    Some(k) => add_tiles.launch(&all[stream], Shape::grid(1).block([4, 2]), (from, to, k)),
                })?;
                apply(&[effect], outcome, &mut arrays.models()).map(drop)
            }
            Action::BatchOfTiles { ref steps, stream } => {
                sequences.push(Vec::new());
                let mut effects = Vec::new();
                let outcome = batch.run(&all[stream], |batch| {
                    steps.iter().try_for_each(|&step| {
                        let (added, effect) =
                            add_tile_step!(batch, add_tiles, arrays, step).expect("any tiles fit");
                        added.map(|()| effects.push(effect))
                    })
                });
                apply(&effects, outcome, &mut arrays.models()).map(drop)
            }
            Action::TileOnHost { of, how, stream, first } => {
                arrays.get(of.ranges[0]).tile(of)?.use_on_host(how, &all[stream], first)
            }
            // A device array's view owns a pinned copy, which would leak.
            Action::ForgetTileView { of } if arrays.is_on_card(of.ranges[0]) => Ok(()),
            Action::ForgetTileView { of } => arrays.get(of.ranges[0]).tile(of)?.forget_view(),
            Action::Sum { from, stream, wait } => arrays.with(from, |from| from.sum(&all[stream], wait)),
            Action::ForgetView { of, mutable } => arrays.get(of).forget_view(of, mutable),
            Action::ReplaceStream { stream } => {
                // Dropped first, so that the driver can give its handle to the new one.
                drop(all.remove(stream));
                all.insert(stream, gpu.stream()?);
                Ok(())
            }
            Action::Synchronize { stream } => Ok(all[stream].synchronize()?),
            Action::Trim => Ok(gpu.trim()?),
        }
    }

    /// Compares every array with its model, and lets go of everything.
    pub fn finish(mut self) -> Checked {
        self.arrays.compare()?;
        self.containers.check_empty()?;
        drop((self.arrays, self.graph, self.batch));
        // This also waits for the work on dropped arrays, so that a fault there is this program's.
        Ok(self.gpu.trim()?)
    }
}

/// Launches on each stream from a thread of its own. With `watch`, the host polls the source meanwhile.
fn fan_out(add: &Add, streams: [&Stream; 3], mut from: Piece, mut to: Piece, k: u32, watch: bool) -> Checked {
    let third = to.len() / 3;
    let from = &from.first(third)?;
    let (first, mut rest) = to.split_at(third)?;
    let (second, mut rest) = rest.split_at(third)?;
    let chunks = [first, second, rest.first(third)?];
    let start = &Barrier::new(chunks.len() + 1);
    thread::scope(|scope| {
        let writers: Vec<_> = (chunks.into_iter().zip(streams).zip(k..))
            .map(|((mut chunk, stream), k)| {
                scope.spawn(move || {
                    start.wait();
                    [!k, k].into_iter().try_for_each(|k| chunk.launch(add, stream, from, k))
                })
            })
            .collect();
        start.wait();
        if watch {
            from.read_on_host(true)?;
        }
        writers.into_iter().try_for_each(|writer| writer.join().unwrap())
    })
}
