//! Damaged and oversized PTX, through `Device::load`: gpumem's own reader and the simulator's parser.

mod fuzzing;
mod mutation;
mod oversized;
