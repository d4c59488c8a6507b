//! The driver, its devices and their streams, real or simulated.

pub(crate) mod driver;
mod handle;
#[cfg(feature = "sim")]
pub mod sim;
mod stream;
#[cfg(all(feature = "_fault-sweep", target_os = "linux", target_env = "gnu"))]
mod sweep;

pub use handle::{Device, OpenOptions};
pub use stream::{Stream, Timestamp};
