//! Nor may a chunk, whose lifetime comes through an iterator.

use gpumem::*;

fn f(mut x: DeviceArray<u32>) -> Result<usize> {
    let chunk = x.chunks_mut(1)?.next().unwrap();
    drop(x);
    Ok(chunk.len())
}

fn main() {}
