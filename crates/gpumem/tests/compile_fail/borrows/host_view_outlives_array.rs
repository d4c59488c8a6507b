//! A host view cannot outlive its array.

use gpumem::*;

fn f(array: MappedArray<f32>) -> Result<f32> {
    let view = array.host()?;
    drop(array);
    Ok(view[0])
}

fn main() {}
