//! Other libraries and other devices.

mod loan;
mod peer;
mod pointer;
mod wrapped;

pub use loan::Loan;
pub(crate) use pointer::identify;
