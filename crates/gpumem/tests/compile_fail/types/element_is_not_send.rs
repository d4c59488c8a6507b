//! Elements cross threads in copies, so one that is tied to its thread is refused.

use gpumem::*;

fn f<T: bytemuck::Pod>(stream: &Stream) {
    let _ = reply::<T>(stream);
}

fn main() {}
