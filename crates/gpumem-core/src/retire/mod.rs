//! Destroying things once their uses have ended.

mod owners;

pub(crate) use owners::{Foreign, Reaper};
