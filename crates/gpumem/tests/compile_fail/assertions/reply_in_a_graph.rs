//! A reply serves one launch, so a graph cannot take it.

use gpumem::*;

fn f(g: &mut Recorder, kernel: &Kernel<(u32, ReplyTo<u8>)>, end: ReplyTo<u8>) -> Result<()> {
    g.launch(kernel, 1, (7, end))
}

fn main() {
    std::hint::black_box(f as fn(_, _, _) -> _);
}
