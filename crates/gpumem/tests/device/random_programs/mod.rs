//! Random programs give the same results on a device as on plain vectors.
//!
//! `PROPTEST_RNG_SEED` and `PROPTEST_CASES` choose other programs, and more of them.
//!
//! To add a feature, give [`program::Action`] a variant and a weight, and perform it in `world.rs`.

mod array;
mod arrays;
mod branches;
mod containers;
mod graph;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod load;
mod piece;
mod program;
mod runner;
mod tile;
mod watchdog;
mod world;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// A mismatch is an error and not a panic, so that the gates are opened after it.
type Checked<T = ()> = Result<T, TestCaseError>;

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_time: 30_000,
        max_shrink_iters: 10_000,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_program_agrees_with_plain_vectors(steps in program::steps()) {
        runner::run(&steps)?;
    }
}
