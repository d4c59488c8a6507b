//! A kernel that takes a condition cannot be spawned outside a graph.

use gpumem::*;

fn f(threads: usize, kernel: &Kernel<(Condition,)>, again: &Condition) -> Result<()> {
    kernel.spawn(threads, (again,)).map(drop)
}

fn main() {
    std::hint::black_box(f as fn(_, _, _) -> _);
}
