//! A kernel with a channel may wait for the host, so it cannot be queued on a stream.

use gpumem::{live::*, *};

fn f(stream: &Stream, kernel: &Kernel<(ToHost<u32>,)>, end: ToHost<u32>) -> Result<()> {
    kernel.launch(stream, 1, (end,))
}

fn main() {
    std::hint::black_box(f as fn(_, _, _) -> _);
}
