//! The simulated machine: its memory, its streams, and the engine that runs them.
//!
//! All of it is one [`Machine`] behind one lock. Driver calls take that to enqueue, and the engine's
//! thread takes it for one short step at a time.

mod allocation;
mod clock;
pub(crate) mod descriptor;
mod engine;
mod execute;
mod graph;
mod heap;
mod kernel;
mod late_stores;
mod machine;
mod masks;
mod memory;
mod multiprocessors;
mod races;
mod reservation;
mod stream;
mod virtual_memory;
mod written;

pub(crate) use allocation::Kind;
pub(crate) use clock::Tick;
pub(crate) use engine::Shared;
pub(crate) use graph::{Executable, Graph, Node, Plan, Replay, Task};
pub(crate) use kernel::{Conditions, Kernel};
pub(crate) use machine::{
    Capture, Device, Event, External, Function, Handle, Link, Machine, Module, Pool, Recorded,
};
pub(crate) use memory::ALIGN;
pub(crate) use multiprocessors::{
    Block, MAX_SHARED_BYTES, MULTIPROCESSORS, Places, THREADS_PER_MULTIPROCESSOR,
};
pub(crate) use reservation::{GRANULARITY, Physical, Reservation};
pub(crate) use stream::{End, Rows, Stream, Work};
