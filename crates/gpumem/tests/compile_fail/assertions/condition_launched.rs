//! Only a graph can run a kernel that takes a condition.

use gpumem::*;

fn f(stream: &Stream, kernel: &Kernel<(Condition,)>, again: &Condition) -> Result<()> {
    kernel.launch(stream, 1, (again,))
}

fn main() {
    std::hint::black_box(f as fn(_, _, _) -> _);
}
