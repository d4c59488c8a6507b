//! Finds the longest Collatz sequence in a list that is never on the card all at once.

use gpumem::{Device, In, InOut};

const LEN: u32 = 20_000;
/// Small, to suit the simulator. On a card, choose 16 to 32 MiB.
const CHUNK_LEN: usize = 1024;

fn main() -> gpumem::Result<()> {
    #[cfg(feature = "sim")]
    gpumem::sim::use_if_no_card();
    let gpu = Device::open(0)?;
    println!("Running on {}", gpu.info().name);

    let module = gpu.load(include_str!("cuda/pipeline.ptx"))?;
    // SAFETY: `collatz` has this signature and, for any shape, stays inside its arguments.
    let collatz = unsafe { module.kernel::<(In<u32>, InOut<u16>)>("collatz")? };

    let numbers: Vec<u32> = (1..=LEN).collect();
    let mut steps = vec![0_u16; numbers.len()];
    gpumem::pipeline(&gpu, &numbers, &mut steps, CHUNK_LEN, |stream, numbers, steps, _start| {
        collatz.launch(stream, numbers.len(), (numbers, steps))
    })?;

    if let Some((most, number)) = steps.iter().zip(&numbers).max() {
        println!("Of the numbers up to {LEN}, {number} takes the most steps: {most}");
    }
    let (total, peak) = (size_of_val(&*numbers) + size_of_val(&*steps), gpu.memory_stats()?.device.peak);
    println!("{total} bytes passed through {peak} bytes of the card");
    assert!(numbers.iter().map(|&number| steps_on_cpu(number)).eq(steps));
    Ok(())
}

fn steps_on_cpu(number: u32) -> u16 {
    let (mut n, mut count) = (u64::from(number), 0);
    while n > 1 {
        n = if n % 2 == 1 { 3 * n + 1 } else { n / 2 };
        count += 1;
    }
    count
}
