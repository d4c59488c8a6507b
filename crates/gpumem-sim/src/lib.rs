//! A simulated GPU.

pub mod ptx;
