//! Work that is recorded once and replayed, with branches and loops that the GPU decides.

mod recorder;
mod replay;

pub use recorder::Recorder;
pub use replay::Graph;
