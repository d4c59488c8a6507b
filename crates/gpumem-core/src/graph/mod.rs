//! Work that is recorded once and replayed as one operation.
//!
//! A [`Recording`] is a tree of checked steps, of which the driver knows nothing, so one that fails
//! half-way leaves nothing to undo. Finishing it derives the edges and builds the driver's graph.

mod build;
mod edges;
mod recording;
mod replay;
mod step;

pub use recording::Recording;
pub use replay::Graph;
pub use step::{ConditionId, Reach};
