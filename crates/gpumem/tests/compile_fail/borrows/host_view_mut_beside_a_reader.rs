//! A mutable host view cannot overlap even a launch that reads its array.

use gpumem::*;

fn f(stream: Stream, kernel: Kernel<(In<f32>,)>, mut array: MappedArray<f32>) -> Result<()> {
    let mut view = array.host_mut()?;
    kernel.launch(&stream, 1, (&array,))?;
    view[0] = 1.0;
    Ok(())
}

fn main() {}
