//! The allowed neighbours of the refused programs.
//!
//! With a passing case trybuild builds every case in full, which the `const` assertions need.

use std::sync::Arc;

use cudarc::driver::{CudaSlice, CudaStream};
use gpumem::{live::*, *};

fn view_beside_a_reader(stream: Stream, kernel: Kernel<(In<f32>,)>, array: MappedArray<f32>) -> Result<f32> {
    let view = array.host()?;
    kernel.launch(&stream, 1, (&array,))?;
    Ok(view[0])
}

fn live_array_in_a_graph(g: &mut Recorder, kernel: &Kernel<(Live<u32>,)>, x: &LiveArray<u32>) -> Result<()> {
    g.launch(kernel, 1, (x,))
}

fn cudarc_reads_a_view(stream: &Arc<CudaStream>, slice: &mut CudaSlice<u32>, view: HostView<u32>) -> bool {
    stream.memcpy_htod(&view, slice).is_ok()
}

fn main() {
    std::hint::black_box(view_beside_a_reader as fn(_, _, _) -> _);
    std::hint::black_box(live_array_in_a_graph as fn(_, _, _) -> _);
    std::hint::black_box(cudarc_reads_a_view as fn(_, _, _) -> _);
}
