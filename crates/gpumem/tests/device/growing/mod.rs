//! Arrays that grow and shrink in place.

mod lengths;
mod overlap;
mod shares;

use crate::support::*;

/// The elements in the smallest piece of memory.
const PIECE: usize = 2 * MIB / size_of::<u32>();

/// Ones, in that many pieces that can be given up one by one.
fn in_pieces(stream: &Stream, count: usize) -> Result<GrowableArray<u32>> {
    let mut array = GrowableArray::with_max_len(&stream.device(), 64 * PIECE)?;
    (1..=count).try_for_each(|pieces| array.resize(stream, pieces * PIECE, 1))?;
    Ok(array)
}

/// Truncates and shrinks it, and gives the pieces that it keeps.
fn shrink(array: &mut GrowableArray<u32>, len: usize) -> Result<usize> {
    array.truncate(len);
    array.shrink_to_fit().map(|()| array.capacity() / PIECE)
}

fn in_use(gpu: &Device) -> Result<usize> {
    Ok(gpu.memory_stats()?.device.in_use)
}
