//! Estimates π with one long kernel, which the host watches, steers and stops through a `LiveArray`.

use std::f64::consts::PI;
use std::io::{IsTerminal, Write, stdout};
use std::time::{Duration, Instant};

use gpumem::live::{Live, LiveArray};
use gpumem::{Device, Shape};

// These match `cuda/progress.cu`.
const GOAL: usize = 0;
const DONE: usize = 2;
const HITS: usize = 3;
const DARTS_IN_BATCH: u64 = 4096;
const MOST_BATCHES: u64 = 1 << 24;

const BAR_WIDTH: u64 = 32;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    #[cfg(feature = "sim")]
    gpumem::sim::use_if_no_card();
    let gpu = Device::open(0)?;
    println!("Running on {}", gpu.info().name);
    let stream = gpu.stream()?;

    let module = gpu.load(include_str!("cuda/progress.ptx"))?;
    // SAFETY: `throw_darts` has this signature, and reaches its argument only through checked calls.
    let throw_darts = unsafe { module.kernel::<(Live<u64>,)>("throw_darts")? }.fix_block(64)?;

    let live = LiveArray::<u64>::zeros(&stream, 4)?;
    let running = throw_darts.spawn(Shape::grid(32), (&live,))?;

    // Doubles the goal for as long as there is time, so a faster card gets more digits.
    let (start, mut goal) = (Instant::now(), BAR_WIDTH);
    loop {
        live.store(GOAL, goal)?;
        show_progress(&live, goal)?;

        // The kernel is waiting for a higher goal, so these are the hits of exactly those batches.
        let darts = goal * DARTS_IN_BATCH;
        let estimate = 4.0 * live.load(HITS)? as f64 / darts as f64;
        let standard_error = (PI * (4.0 - PI) / darts as f64).sqrt();
        println!("{darts:>12} darts: π = {estimate:.6} ± {standard_error:.6}");
        assert!((estimate - PI).abs() < 6.0 * standard_error);

        if start.elapsed() > Duration::from_secs(1) || goal == MOST_BATCHES {
            break;
        }
        goal *= 2;
    }

    running.cancel(); // ends the kernel's wait for a higher goal
    running.join()?;
    assert_eq!(live.load(DONE)?, goal);
    Ok(())
}

/// Returns once `goal` batches are done. On a terminal it draws a bar meanwhile.
fn show_progress(live: &LiveArray<u64>, goal: u64) -> Result<(), Box<dyn std::error::Error>> {
    for step in 1..=BAR_WIDTH {
        live.wait_until(DONE, |done| done * BAR_WIDTH >= goal * step)?;
        if stdout().is_terminal() {
            print!("\r[{}{}] ", "#".repeat(step as usize), " ".repeat((BAR_WIDTH - step) as usize));
            stdout().flush()?;
        }
    }
    Ok(())
}
