//! What kernels have built with `malloc` or `new`, which the driver refuses to copy.
//!
//! gpumem's own kernels gather it into ordinary memory. If you can change the kernel's allocations, an
//! [`Arena`](crate::collect::Arena) is far quicker.
//!
//! | The kernel leaves | Call | And get |
//! |---|---|---|
//! | one block | [`export_block`] | a device array |
//! | a table of pointers and one of lengths | [`export_blocks`] | an arena of runs |
//! | lists or trees | [`export_linked`] | an arena of links |
//!
//! Afterwards [`free_blocks`] or [`free_linked`] gives the memory back. The heap has 8 MiB unless you ask for
//! more with [`OpenOptions::heap_size`](crate::OpenOptions::heap_size).
//!
//! # Safety
//!
//! gpumem orders these calls behind the writers of the arrays that they are given, but cannot see the heap.
//! So each pointer that a call follows must be null, or lead to as many live, aligned elements as it takes.
//! Every kernel that writes or frees those must also write one of the arrays, or come earlier on the stream,
//! or have ended. A call that succeeds has finished with the heap. After an error, synchronize the stream.

mod blocks;
mod free;
mod kernels;
mod linked;
mod pointer;
mod search;

pub use blocks::{export_block, export_blocks};
pub use free::{free_blocks, free_linked};
pub use linked::export_linked;
pub use pointer::HeapPtr;
