//! A PTX interpreter. It reaches global memory and the outside world only through a [`Bus`].
//!
//! `parse` turns text into a [`Program`] of decoded instructions, and `exec` runs one of its kernels
//! as a [`Grid`]. `number` holds the arithmetic that the instructions stand for.

mod bus;
mod exec;
mod instruction;
mod number;
mod parse;
mod program;
#[cfg(test)]
mod tests;

pub use bus::*;
pub use exec::{GARBAGE, Grid, Launch, Progress};
pub use program::{KernelInfo, Program};
