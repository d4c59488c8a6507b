//! The CUDA driver's function table on the CPU, running the same PTX as a card.
//!
//! It is a test tool, and stricter than hardware. Most users reach it through `gpumem::sim`.

// Each module uses only those before it: ptx, profile, finding, model, api, simulator.
mod api;
mod finding;
mod model;
mod profile;
#[cfg(not(feature = "_interpreter"))]
mod ptx;
#[cfg(feature = "_interpreter")]
#[doc(hidden)]
pub mod ptx;
mod simulator;

pub use finding::{Finding, FindingKind};
pub use profile::Profile;
pub use simulator::{Hold, Simulator};
