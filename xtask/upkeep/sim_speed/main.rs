//! Prints the median seconds of each kernel. It builds against every release.

use std::time::Instant;

use gpumem::*;

fn main() -> Result<()> {
    let gpu = Device::open(0)?;
    let (stream, module) = (gpu.stream()?, gpu.load(include_str!("kernels.ptx"))?);
    for (name, len, size, expected) in
        [("saxpy", 1 << 20, 1_u32 << 20, 9.0), ("product", 1 << 16, 256, 2304.0)]
    {
        let (kernel, input) =
            (module.raw_kernel(name)?, DeviceArray::from_slice(&stream, &vec![3_f32; len])?);
        let (mut output, mut times) = (DeviceArray::<f32>::zeros(&stream, len)?, Vec::new());
        for _ in 0..5 {
            stream.synchronize()?;
            let (shape, start) = (Shape::grid(len / 256).block(256), Instant::now());
            // SAFETY: these are its parameters, and it stays inside them.
            unsafe { kernel.launch(&stream, shape, (&input, &input, &mut output, size)) }?;
            stream.synchronize()?;
            times.push(start.elapsed());
        }
        assert_eq!(output.to_vec()?, vec![expected; len]);
        times.sort();
        print!("{name} {:.3} s  ", times[2].as_secs_f64());
    }
    Ok(())
}
