//! A kernel cannot write an array that is only borrowed to read.

use gpumem::*;

fn f(stream: Stream, kernel: Kernel<(InOut<f32>,)>, array: DeviceArray<f32>) -> Result<()> {
    kernel.launch(&stream, array.len(), (&array,))
}

fn main() {}
