//! A slice cannot be swapped out of its array, which would then free another's memory.

use gpumem::*;

/// Stands for `std::mem::swap`, whose error quotes the standard library only where its source is installed.
fn swap<T>(x: &mut T, y: &mut T) {
    std::mem::swap(x, y);
}

fn f(x: &mut DeviceArray<u32>, y: &mut DeviceArray<u32>) {
    swap::<Slice<u32>>(x, y);
}

fn main() {}
