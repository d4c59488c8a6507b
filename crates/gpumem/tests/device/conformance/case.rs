//! Runs a kernel on random inputs, and reports every word in which it differs from another result.

use std::collections::BTreeMap;
use std::env;

use super::input::{BLOCK, Input, Thread};
use super::row::ROW;
use crate::support::*;

const VARIED_PTX: &str = include_str!("../cuda/varied.ptx");
/// Repeats a failed run, when it is set to the seed that the failure printed.
const SEED_VARIABLE: &str = "GPUMEM_TEST_SEED";
const BLOCKS: usize = 4;
const LAUNCHES_AGAINST_THE_CPU: usize = 4;
const LAUNCHES_AGAINST_THE_SIMULATOR: usize = 32;
const EXAMPLES_PER_WORD: usize = 4;

type Rows = Vec<Vec<u32>>;

pub struct Case {
    kernel: &'static str,
    reference: fn(Thread) -> Vec<u32>,
    tolerance: Option<f32>,
}

impl Case {
    pub const fn exact(kernel: &'static str, reference: fn(Thread) -> Vec<u32>) -> Self {
        Self { kernel, reference, tolerance: None }
    }

    /// Reads every word as an `f32`, and allows this error: relative above one, and absolute below.
    pub const fn within(self, tolerance: f32) -> Self {
        Self { tolerance: Some(tolerance), ..self }
    }

    pub fn compare_with_the_cpu(&self) -> Result<()> {
        let rig = Rig::new()?;
        let inputs = random_inputs(LAUNCHES_AGAINST_THE_CPU);
        let threads = inputs.chunks(BLOCKS * BLOCK).flat_map(Thread::all);
        let expected = threads.map(self.reference).collect();
        self.assert_agree(&inputs, ("device", self.run(&rig.gpu, &inputs)?), ("CPU", expected));
        Ok(())
    }

    pub fn compare_with_the_simulator(&self) -> Result<()> {
        let rig = Rig::new()?;
        let inputs = random_inputs(LAUNCHES_AGAINST_THE_SIMULATOR);
        let expected = self.run(&rig.gpu, &inputs)?;
        self.assert_agree(
            &inputs,
            ("simulator", self.run(&Rig::simulated(sim::Profile::default())?.gpu, &inputs)?),
            ("card", expected),
        );
        Ok(())
    }

    fn run(&self, gpu: &Device, inputs: &[Input]) -> Result<Rows> {
        let (stream, module) = (gpu.stream()?, gpu.load(VARIED_PTX)?);
        // SAFETY: every kernel has this signature, and we launch it as `varied.cu` asks: in blocks of
        // `BLOCK`, with an input, a row and a word of shared memory for each thread.
        let kernel = unsafe { module.kernel::<(In<Input>, InOut<u32>)>(self.kernel) }?;
        let shape = Shape::grid(BLOCKS).block(BLOCK).shared_bytes(BLOCK * size_of::<u32>());
        let mut rows = Rows::new();
        for grid in inputs.chunks_exact(BLOCKS * BLOCK) {
            let input = DeviceArray::from_slice(&stream, grid)?;
            let mut output = DeviceArray::zeros(&stream, grid.len() * ROW)?;
            kernel.launch(&stream, shape, (&input, &mut output))?;
            rows.extend(output.to_vec()?.chunks(ROW).map(<[u32]>::to_vec));
        }
        Ok(rows)
    }

    /// Groups the differences by their place in the row, so that one wrong instruction hides no other.
    fn assert_agree(&self, inputs: &[Input], found: (&str, Rows), expected: (&str, Rows)) {
        let ((name, found), (authority, expected)) = (found, expected);
        let mut differing = BTreeMap::<usize, Vec<usize>>::new();
        for (thread, (found, expected)) in found.iter().zip(&expected).enumerate() {
            for word in (0..expected.len()).filter(|&word| !self.accepts(found[word], expected[word])) {
                differing.entry(word).or_default().push(thread);
            }
        }
        let mut report = String::new();
        for (&word, threads) in &differing {
            report += &format!("word {word} differs in {} of {} rows\n", threads.len(), inputs.len());
            for &thread in threads.iter().take(EXAMPLES_PER_WORD) {
                let (found, expected, input) = (found[thread][word], expected[thread][word], inputs[thread]);
                report += &format!("  row {thread}: {name} {found:#010x}, {authority} {expected:#010x}\n");
                report += &format!("    {input}\n");
            }
        }
        assert!(differing.is_empty(), "`{}` differs:\n{report}", self.kernel);
    }

    fn accepts(&self, found: u32, expected: u32) -> bool {
        let (x, y) = (f32::from_bits(found), f32::from_bits(expected));
        found == expected || self.tolerance.is_some_and(|error| (x - y).abs() <= error * y.abs().max(1.0))
    }
}

/// Prints the seed, which the test harness shows on any kind of failure.
fn random_inputs(launches: usize) -> Vec<Input> {
    let seed = match env::var(SEED_VARIABLE) {
        Ok(text) => text.parse().expect("the seed is a decimal number"),
        Err(_) => fastrand::u64(..),
    };
    println!("{SEED_VARIABLE}={seed}");
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..launches * BLOCKS * BLOCK).map(|_| Input::random(&mut rng)).collect()
}
