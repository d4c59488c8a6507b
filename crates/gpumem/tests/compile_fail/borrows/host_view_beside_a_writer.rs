//! A host view cannot overlap a launch that writes its array.

use gpumem::*;

fn f(stream: Stream, kernel: Kernel<(InOut<f32>,)>, mut array: MappedArray<f32>) -> Result<f32> {
    let view = array.host()?;
    kernel.launch(&stream, 1, (&mut array,))?;
    Ok(view[0])
}

fn main() {}
