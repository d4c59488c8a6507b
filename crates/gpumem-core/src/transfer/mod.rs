//! Moving bytes: between arrays, and between arrays and the host. These are methods of `Stream` and `Buffer`.
//!
//! A fill or a copy between arrays is an ordinary operation on the caller's stream. A copy to or from a Rust slice
//! must be over when its call returns, so it goes another way:
//!
//! 1. Lock the range for the host, which waits for the operations that conflict with it. The host does the
//!    waiting, because a copy that is queued behind a kernel holds up other streams' copies in the card's queues.
//! 2. Copy on one of the device's side streams, so that no unrelated work is in the way.
//! 3. Wait for that stream, and unlock.

mod copy;
mod download;
mod fill;
mod host_view;
mod peek;
mod side;
mod upload;
mod workers;

pub use host_view::HostBytes;
