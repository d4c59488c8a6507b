//! A frame cannot be kept once its slot has gone back to the kernel.

use gpumem::{live::*, *};

fn f(mut frames: Snapshots<u32>) -> Result<u32> {
    let frame = frames.latest()?.unwrap();
    frames.latest()?;
    Ok(frame[0])
}

fn main() {}
