//! Work that is recorded once and replayed as one operation.
//!
//! A [`Recording`] is a tree of checked steps, of which the driver knows nothing, so one that fails
//! half-way leaves nothing to undo. Finishing it derives the edges and builds the driver's graph. A [`Batch`] takes a
//! new recording each time, and updates a graph that it has built before.

mod batch;
mod build;
mod edges;
mod family;
mod instance;
mod recording;
mod replay;
mod step;

pub use batch::Batch;
pub use recording::Recording;
pub use replay::Graph;
pub use step::{ConditionId, Reach, Reaches};
