//! Reading and writing memory while a kernel runs.

mod arrays;
mod channels;
mod faults;
mod frames;
mod overlap;

use gpumem::live::*;
pub use overlap::beside_a_waiter;

use crate::support::*;

const LIVE_PTX: &str = include_str!("../cuda/live.ptx");

fn kernel<S: Signature>(gpu: &Device, name: &str) -> Result<Kernel<S>> {
    // SAFETY: each test gives the kernel's own signature, and the shape that its comment asks for.
    unsafe { gpu.load(LIVE_PTX)?.kernel(name) }
}

fn one_thread() -> Shape {
    Shape::grid(1).block(1)
}

type WaitForFlag = (Live<u32>, InOut<u32>);
