//! A shared library with the functions of `gpumem_plugins`, and a copy of gpumem of its own.

pub use gpumem_plugins::*;
