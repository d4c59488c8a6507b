//! What users hold: drivers, devices, streams, buffers and modules.

mod buffer;
mod device;
mod driver;
mod module;
mod open_stream;
mod slot;
mod spawned;
mod stream;

pub use buffer::{Buffer, Held};
pub use device::Device;
pub(crate) use device::{Parts, Registry};
pub use driver::Driver;
pub use module::{Function, Module};
pub(crate) use open_stream::OpenTimeline;
pub use open_stream::Owner;
pub(crate) use slot::Slots;
pub use slot::{SLOT_WORDS, Slot, SlotLease};
pub use spawned::{Launch, Residency};
pub use stream::{Stream, Timestamp};
