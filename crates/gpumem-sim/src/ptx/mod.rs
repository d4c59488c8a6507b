//! A PTX interpreter. It reaches global memory and the outside world only through a [`Bus`].
//!
//! `parse` turns text into a [`Program`] of decoded instructions, and `exec` runs one of its kernels
//! as a [`Grid`]. `number` holds the arithmetic that the instructions stand for, and `check` looks for races.
//!
//! A new instruction gets its name in the `match` of `parse/decode/mod.rs`. Most then need only a formula in the file for
//! their family there. One that does more than compute also gets an `Op`, which `exec/run.rs` carries out.

mod bus;
mod check;
mod exec;
mod instruction;
mod matrix;
mod number;
mod parse;
mod program;
mod recent;
mod shared_layout;

pub use bus::*;
pub use exec::{GARBAGE, Grid, Launch, Progress};
pub use program::{KernelInfo, Program};
