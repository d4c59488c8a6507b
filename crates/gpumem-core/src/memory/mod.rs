//! Allocations, and the pools that they come from and retire to.
//!
//! A `Source` gets blocks from the driver. A `Pool` puts a cache and accounts in front of one, and a
//! device's [`Heap`] has a pool for each kind of memory. Dropping an [`Allocation`] only retires its
//! block: most ways of freeing memory wait for every running kernel.

mod allocation;
mod block;
mod cache;
mod heap;
mod migration;
mod pool;
mod registry;
mod source;

pub(crate) use allocation::Allocation;
pub use allocation::Region;
pub(crate) use block::Block;
pub use block::{MAX_ALIGN, MemoryKind};
pub(crate) use heap::Heap;
pub use heap::MemoryStats;
pub use migration::{Advice, Location};
pub use pool::MemoryUsage;
pub use registry::LiveAllocation;
