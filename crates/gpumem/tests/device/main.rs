//! gpumem through its public API, on a device.

mod arrays;
mod bad_input;
mod beside_copies;
mod binaries;
mod collect;
mod compiling;
mod conformance;
mod copies;
mod decide;
mod faults;
mod globals;
mod graphs;
mod kernels;
mod large;
mod live;
mod memory;
mod ordering;
mod overlap;
mod pipeline;
mod random_programs;
mod share;
mod soundness;
mod support;
mod threads;
mod unified;
mod user_code;
