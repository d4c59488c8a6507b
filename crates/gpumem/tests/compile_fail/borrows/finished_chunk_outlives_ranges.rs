//! A finished chunk has no host lock, so it cannot be kept once its array can be written.

use gpumem::{live::*, *};

fn f(mut ranges: FinishedRanges<u32>) -> Result<u32> {
    let (_, chunk) = ranges.iter().next().unwrap()?;
    ranges.into_array().host_mut()?.fill(0);
    Ok(chunk[0])
}

fn main() {}
