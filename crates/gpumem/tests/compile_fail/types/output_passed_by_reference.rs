//! An output serves one launch, since a second would write the chunks that the host is reading.

use gpumem::{live::*, *};

fn f(kernel: &Kernel<(Output<u32>,)>, mut output: Output<u32>) -> Result<Running> {
    kernel.spawn(1, (&mut output,))
}

fn main() {}
