//! A channel's end serves one launch, so a graph cannot take it.

use gpumem::{live::*, *};

fn f(g: &mut Recorder, kernel: &Kernel<(ToHost<u32>,)>, end: ToHost<u32>) -> Result<()> {
    g.launch(kernel, 1, (end,))
}

fn main() {
    std::hint::black_box(f as fn(_, _, _) -> _);
}
