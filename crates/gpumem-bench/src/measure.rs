//! Interleaved timing.

use std::time::Instant;

use anyhow::Result;

use crate::report::{Row, Unit};

/// Takes one sample, in microseconds.
pub type Contender<'a> = Option<&'a mut dyn FnMut() -> Result<f64>>;

/// The mean time of `count` calls, in microseconds.
#[inline]
pub fn time(count: usize, mut call: impl FnMut() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    for _ in 0..count {
        call()?;
    }
    Ok(start.elapsed().as_secs_f64() * 1e6 / count as f64)
}

/// How many samples [`compare`] takes of each contender, with those that warm up.
pub fn turns(samples: usize) -> usize {
    samples + samples.div_ceil(5)
}

/// Samples gpumem, raw and cudarc in turn, with a different one first in each round.
///
/// The card's context is current for all three, as raw and cudarc require.
pub fn compare(unit: Unit, samples: usize, mut contenders: [Contender; 3]) -> Result<Row> {
    let mut times: [Vec<f64>; 3] = Default::default();
    for round in 0..turns(samples) {
        for who in (round..round + 3).map(|turn| turn % 3) {
            if let Some(sample) = &mut contenders[who] {
                times[who].push(sample()?);
            }
        }
    }

    Ok(Row::new(unit, times.map(|mut times| times.split_off(times.len().saturating_sub(samples)))))
}
