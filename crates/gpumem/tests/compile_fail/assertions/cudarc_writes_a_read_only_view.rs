//! cudarc cannot copy to a host view that is only for reading.

use std::sync::Arc;

use cudarc::driver::{CudaSlice, CudaStream};
use gpumem::*;

fn f(stream: &Arc<CudaStream>, slice: &CudaSlice<u32>, mut view: HostView<u32>) -> bool {
    stream.memcpy_dtoh(slice, &mut view).is_ok()
}

fn main() {
    std::hint::black_box(f as fn(_, _, _) -> _);
}
