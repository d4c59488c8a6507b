//! A PTX interpreter. It reaches global memory and the outside world only through a [`Bus`].

mod bus;

pub use bus::*;
