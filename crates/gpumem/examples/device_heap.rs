//! Reads what a kernel has made with `new`, which the driver refuses to copy.

use gpumem::heap::{self, HeapPtr};
use gpumem::{Device, Shape};

fn main() -> gpumem::Result<()> {
    #[cfg(feature = "sim")]
    gpumem::sim::use_if_no_card();
    let gpu = Device::open(0)?;
    println!("Running on {}", gpu.info().name);
    let stream = gpu.stream()?;

    let module = gpu.load(include_str!("cuda/device_heap.ptx"))?;
    // SAFETY: one thread leaves six numbers from `new` behind the global, and nothing else uses them.
    let numbers = unsafe {
        let mut pointer = module.global::<HeapPtr<i32>>("numbers")?;
        module.raw_kernel("make_numbers")?.launch(&stream, Shape::grid(1).block(1), ())?;
        let numbers = heap::export_block(&stream, &pointer, 6)?;
        heap::free_blocks(&stream, &mut pointer)?;
        numbers.to_vec()?
    };
    println!("{numbers:?}");
    assert_eq!(numbers, [0, 1, 2, 3, 4, 5]);
    Ok(())
}
