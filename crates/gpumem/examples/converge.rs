//! Solves a linear system by iteration. The GPU decides when to stop, so the host waits only once.

use gpumem::{Condition, Device, DeviceArray, Graph, In, InOut};

const LEN: usize = 256;
const TOLERANCE: f32 = 1e-5;
/// Ends the loop even if it never converges.
const MOST_TURNS: u32 = 1000;

fn main() -> gpumem::Result<()> {
    #[cfg(feature = "sim")]
    gpumem::sim::use_if_no_card();
    let gpu = Device::open(0)?;
    let stream = gpu.stream()?;
    println!("Running on {}", gpu.info().name);

    let module = gpu.load(include_str!("cuda/converge.ptx"))?;
    // SAFETY: both have these signatures and, for any shape, stay inside their arguments. Only one
    // thread sets the condition.
    let (sweep, decide) = unsafe {
        (
            module.kernel::<(In<f32>, In<f32>, InOut<f32>, InOut<f32>)>("sweep")?,
            module.kernel::<(In<f32>, f32, InOut<u32>, u32, Condition)>("decide")?,
        )
    };

    let mut b = DeviceArray::unfilled(&stream, LEN)?;
    let (mut x, mut next) = (DeviceArray::unfilled(&stream, LEN)?, DeviceArray::unfilled(&stream, LEN)?);
    let (mut change, mut turns) = (DeviceArray::unfilled(&stream, 1)?, DeviceArray::unfilled(&stream, 1)?);
    let solve = Graph::record(&gpu, |g| {
        g.fill(&mut x, 0.0)?;
        g.fill(&mut turns, 0)?;
        g.repeat(|g, again| {
            g.fill(&mut change, 0.0)?;
            g.launch(&sweep, LEN, (&b, &x, &mut next, &mut change))?;
            g.copy(&mut x, &next)?;
            g.launch(&decide, 1, (&change, TOLERANCE, &mut turns, MOST_TURNS, again))
        })
    })?;

    for frequency in [0.01, 1.5] {
        let wave: Vec<f32> = (0..LEN).map(|i| (frequency * i as f32).sin()).collect();
        b.copy_from_slice(&stream, &wave)?;
        solve.replay(&stream)?;
        let (turns, residual) = (turns.to_vec()?[0], residual(&wave, &x.to_vec()?));
        println!("Frequency {frequency}: {turns} turns leave a residual of {residual:.1e}");
        assert!(turns < MOST_TURNS && residual < 4.0 * TOLERANCE);
    }
    Ok(())
}

/// The largest error in `-x[i-1] + 4 x[i] - x[i+1] = b[i]`.
fn residual(b: &[f32], x: &[f32]) -> f32 {
    let padded = [&[0.0], x, &[0.0]].concat();
    padded.windows(3).zip(b).map(|(x, b)| (4.0 * x[1] - x[0] - x[2] - b).abs()).fold(0.0, f32::max)
}
