//! Other libraries and other devices: lending our memory, wrapping theirs, and copying between cards.

mod loan;
mod peer;
mod pointer;
mod wrapped;

pub use loan::Loan;
