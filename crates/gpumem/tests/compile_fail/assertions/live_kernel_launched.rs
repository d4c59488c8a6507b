//! A kernel that may wait for the host cannot be queued on a stream.

use gpumem::{live::*, *};

fn f(stream: &Stream, kernel: &Kernel<(Live<u32>,)>, flags: &LiveArray<u32>) -> Result<()> {
    kernel.launch(stream, 1, (flags,))
}

fn main() {
    std::hint::black_box(f as fn(_, _, _) -> _);
}
