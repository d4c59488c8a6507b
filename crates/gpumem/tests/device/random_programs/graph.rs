//! A graph, and what each replay should do to the models.

use std::ops::Range;

use gpumem::*;

use super::Checked;
use super::array::Model;
use super::piece::{Piece, unless_locked};

/// `to[i] = from[i] + k`, or just `k` if there is no source. Each side is a range of a numbered array.
pub struct Effect {
    from: Option<(usize, Range<usize>)>,
    to: (usize, Range<usize>),
    k: u32,
}

pub struct Recorded {
    pub graph: Graph,
    pub effects: Vec<Effect>,
}

impl Effect {
    pub fn new(from: Option<&Piece>, to: &Piece, k: u32) -> Self {
        Self { from: from.map(|from| (from.array, from.range())), to: (to.array, to.range()), k }
    }
}

impl Recorded {
    /// `models` has every array that the program has made, by number.
    pub fn replay(&self, stream: &Stream, models: &mut [&mut Model]) -> Checked {
        let is_locked = |(array, range): &(usize, Range<usize>), for_writing| {
            models[*array].forgotten.iter().any(|lock| lock.forbids(range, for_writing))
        };
        let is_refused = self.effects.iter().any(|Effect { from, to, .. }| {
            is_locked(to, true) || from.as_ref().is_some_and(|from| is_locked(from, false))
        });
        if unless_locked(self.graph.replay(stream), is_refused)?.is_some() {
            for Effect { from, to, k } in &self.effects {
                let source = from
                    .clone()
                    .map_or(vec![0; to.1.len()], |(array, range)| models[array].values[range].to_vec());
                let target = &mut models[to.0].values[to.1.clone()];
                target.iter_mut().zip(source).for_each(|(element, value)| *element = value.wrapping_add(*k));
            }
        }
        Ok(())
    }
}
