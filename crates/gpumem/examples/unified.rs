//! The host and a kernel take turns at one number, with no copy and no call to synchronise.

use gpumem::{Device, InOut, UnifiedArray};

fn main() -> gpumem::Result<()> {
    #[cfg(feature = "sim")]
    gpumem::sim::use_if_no_card();
    let gpu = Device::open(0)?;
    println!("Running on {}", gpu.info().name);
    let stream = gpu.stream()?;

    let module = gpu.load(include_str!("cuda/unified.ptx"))?;
    // SAFETY: `add` has this signature, and checks every index.
    let add = unsafe { module.kernel::<(InOut<i32>, i32)>("add")? };

    let mut number = UnifiedArray::<i32>::zeros(&stream, 1)?;
    number.host_mut()?[0] = 17;
    add.launch(&stream, 1, (&mut number, 3))?;
    let sum = number.host()?[0]; // waits for that launch
    println!("17 + 3 = {sum}");
    assert_eq!(sum, 20);
    Ok(())
}
