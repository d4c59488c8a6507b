//! Kernels that wait for the host.

mod kernels;
mod occupancy;
mod streams;

pub(crate) use kernels::Gate;
pub(crate) use occupancy::{Occupancy, Occupant, Occupants};
pub(crate) use streams::Streams;
