//! Automatic ordering: who has to wait for whom.
//!
//! A stream's [`Timeline`] numbers its operations. An allocation's [`Tracker`] keeps the unfinished
//! operations on each of its ranges, and the ranges that the host has locked. Every operation enters
//! through [`submit`], which joins the two.
//!
//! # Lock order
//!
//! 1. Trackers, by rising id.
//! 2. One timeline's queue. Never two: an operation lets go of its own to ask another for an event.
//!
//! Any other lock in this crate is taken before these, or is never held together with them. We never
//! wait for the GPU under either, but the driver does when a stream is full: see `Deadline::lock`.

mod access;
mod event;
#[cfg(test)]
mod interleavings;
mod label;
mod points;
mod submit;
mod timeline;
mod tracker;
mod uses;

pub use access::Mode;
pub(crate) use access::{Claim, WHOLE};
pub(crate) use event::Event;
pub(crate) use label::Label;
pub(crate) use submit::{submit, submit_across};
pub(crate) use timeline::{Point, Timeline};
pub(crate) use tracker::{Access, HostLock, Reservation, Tracker};
