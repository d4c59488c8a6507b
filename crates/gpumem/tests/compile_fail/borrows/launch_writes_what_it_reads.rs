//! A launch cannot write what it also reads, even through a cast.

use gpumem::*;

fn f(stream: &Stream, kernel: &Kernel<(In<u8>, InOut<u32>)>, mut x: DeviceArray<u32>) -> Result<()> {
    kernel.launch(stream, 1, (x.cast()?, &mut x))
}

fn main() {}
