//! Other libraries' contexts, streams and memory, and lending them ours.

mod adopt;
mod loan;
#[cfg(feature = "ndarray")]
mod ndarray;
#[cfg(feature = "cudarc")]
pub mod with_cudarc;
mod wrap;

pub use loan::{Loan, LoanMut};
