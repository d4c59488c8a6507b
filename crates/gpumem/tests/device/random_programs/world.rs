//! A program's streams and arrays, and what each action does with them.

use std::sync::Barrier;
use std::thread;

use gpumem::*;
use proptest::prop_assert_eq;

use super::Checked;
use super::array::{Model, Modelled};
use super::graph::{Effect, Recorded};
use super::piece::{Add, Piece, Relay, unless_locked};
use super::program::{Action, Change, MAX_LEN, MOST_ARRAYS, Memory, Node, Place, STREAMS};
use crate::support::Rig;

pub struct World {
    gpu: Device,
    add: Add,
    relay: Relay,
    pub streams: Vec<Stream>,
    arrays: Arrays,
    graph: Option<Recorded>,
}

/// Oldest first. A program makes two before anything else, and never has fewer again.
/// The second list has the models of those that it has dropped.
#[derive(Default)]
struct Arrays(Vec<Modelled>, Vec<Model>);

impl World {
    pub fn new(rig: &Rig) -> Result<Self> {
        let streams = (0..STREAMS).map(|_| rig.gpu.stream()).collect::<Result<_>>()?;
        // SAFETY: it has this signature, and checks every index.
        let relay = unsafe { rig.module.kernel("relay") }?;
        Ok(Self {
            gpu: rig.gpu.clone(),
            add: rig.add.clone(),
            relay,
            streams,
            arrays: Arrays::default(),
            graph: None,
        })
    }

    /// Whether it could wait for a held stream. The host reaches a device array only by a copy, and
    /// on a card any copy can be stuck behind a held stream's.
    pub fn may_block(&self, action: &Action) -> bool {
        match *action {
            Action::Allocate { .. }
            | Action::Parts { .. }
            | Action::Growable { .. }
            | Action::Drop { .. }
            | Action::Fill { .. }
            | Action::Copy { .. }
            | Action::Launch { .. }
            | Action::FillHalves { .. }
            | Action::CopyHalf { .. }
            | Action::Replay { .. }
            | Action::FanOut { .. } => false,
            Action::FromSlice { memory, .. } => memory == Memory::Device,
            Action::Change { change, .. } => matches!(change, Change::ExtendFromSlice { .. }),
            Action::Fetch { wait, .. } => wait,
            Action::Upload { to, .. } => self.arrays.is_on_card(to),
            Action::HostView { of, poll, .. } => !poll || self.arrays.is_on_card(of),
            Action::Pin { .. }
            | Action::Download { .. }
            | Action::Relay { .. }
            | Action::Record { .. }
            | Action::ForgetView { .. }
            | Action::ReplaceStream { .. }
            | Action::Synchronize { .. }
            | Action::Trim => true,
        }
    }

    pub fn perform(&mut self, action: &Action) -> Checked {
        let Self { gpu, add, relay, streams: all, arrays, graph } = self;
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
            Action::Upload { to, stream, first } => arrays.with(to, |mut to| to.upload(&all[stream], first)),
            Action::Download { from } => arrays.with(from, |from| from.download()),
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
                arrays.with_two(from, to, |from, mut to| to.relay(relay, &all[stream], &from, k))
            }
            Action::Record { ref nodes } => {
                let mut effects = Vec::new();
                let mut outcome = Ok(());
                let recorded = Graph::record(gpu, |g| {
                    outcome = nodes
                        .iter()
                        .try_for_each(|&node| arrays.record(g, add, node).map(|effect| effects.push(effect)));
                    Ok(())
                });
                *graph = Some(Recorded { graph: recorded?, effects });
                outcome
            }
            Action::Replay { stream } => {
                graph.as_ref().map_or(Ok(()), |graph| graph.replay(&all[stream], &mut arrays.models()))
            }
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
        self.arrays.0.iter_mut().try_for_each(Modelled::compare)?;
        drop((self.arrays, self.graph));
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

impl Arrays {
    fn index(&self, place: Place) -> usize {
        place.array % self.0.len()
    }

    fn get(&mut self, place: Place) -> &mut Modelled {
        let index = self.index(place);
        &mut self.0[index]
    }

    fn is_on_card(&self, place: Place) -> bool {
        self.0[self.index(place)].memory == Memory::Device
    }

    /// Makes room first, so that the new array can get the old one's block.
    fn add(&mut self, make: impl FnOnce() -> Result<Modelled>) -> Checked {
        if self.0.len() == MOST_ARRAYS {
            self.remove(0);
        }
        let mut array = make()?;
        array.model.number = self.0.len() + self.1.len();
        self.0.push(array);
        Ok(())
    }

    fn remove(&mut self, array: usize) {
        if self.0.len() > 2 {
            self.1.push(self.0.remove(array % self.0.len()).model);
        }
    }

    fn change(&mut self, array: usize, change: Change, streams: &[Stream]) -> Checked {
        let growable = (0..self.0.len()).filter(|&index| self.0[index].is_growable());
        let Some(index) = growable.cycle().nth(array) else { return Ok(()) };
        let room = self.0[index].room();
        match change {
            Change::Resize { len, stream, value } => {
                self.0[index].change(std::iter::repeat(value), |array| {
                    array.resize(&streams[stream], len.min(MAX_LEN), value)?;
                    prop_assert_eq!(array.len(), len.min(MAX_LEN));
                    Ok(())
                })
            }
            Change::ExtendFromSlice { count, stream, first } => {
                let values: Vec<u32> = (first..).take(count.min(room)).collect();
                self.0[index].change(first.., |array| Ok(array.extend_from_slice(&streams[stream], &values)?))
            }
            Change::ExtendFromArray { from, stream } => {
                let source = self.index(from);
                let source = if source == index { (source + 1) % self.0.len() } else { source };
                let [source, target] = self.0.get_disjoint_mut([source, index])?;
                let mut from = source.at(from);
                let from = from.first(from.len().min(room))?;
                target.change(from.model.iter().copied(), |array| {
                    let len = array.len();
                    let outcome = array.extend_from_array(&streams[stream], &from.view);
                    let added = unless_locked(outcome, from.is_locked(false))?.map_or(0, |()| from.len());
                    prop_assert_eq!(array.len(), len + added);
                    Ok(())
                })
            }
            Change::Truncate { len, shrink } => self.0[index].change([], |array| {
                array.truncate(len);
                Ok(if shrink { array.shrink_to_fit() } else { Ok(()) }?)
            }),
        }
    }

    /// Of all that there have been, by number.
    fn models(&mut self) -> Vec<&mut Model> {
        let mut models: Vec<_> = self.0.iter_mut().map(|array| &mut array.model).chain(&mut self.1).collect();
        models.sort_by_key(|model| model.number);
        models
    }

    fn record(&mut self, g: &mut Recorder, add: &Add, node: Node) -> Checked<Effect> {
        match node {
            Node::Fill { to, value } => self.with(to, |mut to| {
                g.fill(&mut to.view, value)?;
                Ok(Effect::new(None, &to, value))
            }),
            Node::Copy { from, to } => self.with_two(from, to, |from, mut to| {
                g.copy(&mut to.view, &from.view)?;
                Ok(Effect::new(Some(&from), &to, 0))
            }),
            Node::Launch { from, to, k } => self.with_two(from, to, |from, mut to| {
                g.launch(add, Shape::grid(1).block(8), (&from.view, &mut to.view, k))?;
                Ok(Effect::new(Some(&from), &to, k))
            }),
        }
    }

    fn with<T>(&mut self, place: Place, act: impl FnOnce(Piece) -> Checked<T>) -> Checked<T> {
        act(self.get(place).at(place))
    }

    /// Pieces of two different arrays, cut to the same length.
    fn with_two<T>(
        &mut self,
        from: Place,
        to: Place,
        act: impl FnOnce(Piece, Piece) -> Checked<T>,
    ) -> Checked<T> {
        let (source, target) = (self.index(from), self.index(to));
        let target = if source == target { (target + 1) % self.0.len() } else { target };
        let [source, target] = self.0.get_disjoint_mut([source, target])?;
        let (mut from, mut to) = (source.at(from), target.at(to));
        let len = from.len().min(to.len());
        act(from.first(len)?, to.first(len)?)
    }
}
