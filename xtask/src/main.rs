//! `cargo xtask`

use clap::Parser;
use xshell::cmd;
use xtask::{bench, chart, ci, doc, faults, package, test, test_compilers, test_gpu};

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Runs every test that needs no GPU.
    Test,
    /// Fetches nvcc and NVRTC, and runs the tutorial and the tests that need them.
    TestCompilers,
    /// Runs the tests and the examples on the card. Fails where there is none.
    TestGpu(test_gpu::Options),
    /// Fails the examples' driver calls in turn, on the simulator.
    Faults(faults::Options),
    /// Measures gpumem against hand-written driver calls and cudarc.
    Bench(bench::Options),
    /// Times the simulator beside the last release's.
    SimSpeed(Upkeep),
    /// Redraws the chart in the docs.
    Chart(chart::Options),
    /// Regenerates the committed PTX and bindings.
    Kernels(Upkeep),
    /// Builds the rustdoc, with warnings denied.
    Doc,
    /// Packages the crates, and builds projects outside the checkout from them and from git.
    Package(package::Options),
    /// Checks that what worked with each release still works.
    Compat(Upkeep),
    /// Runs all that CI runs.
    Ci,
}

/// The arguments of a chore that the program in `xtask/upkeep` does.
#[derive(clap::Args)]
#[command(disable_help_flag = true)]
struct Upkeep {
    #[arg(allow_hyphen_values = true)]
    arguments: Vec<String>,
}

fn main() -> anyhow::Result<()> {
    let shell = xtask::shell()?;
    let upkeep = |task: &str, Upkeep { arguments }| {
        Ok(cmd!(shell, "cargo run --quiet --package xtask-upkeep -- {task} {arguments...}").quiet().run()?)
    };
    match Task::parse() {
        Task::Test => test::run(&shell),
        Task::TestCompilers => test_compilers::run(&shell),
        Task::TestGpu(options) => test_gpu::run(&shell, &options),
        Task::Faults(options) => faults::run(&shell, &options),
        Task::Bench(options) => bench::run(&shell, &options),
        Task::SimSpeed(options) => upkeep("sim-speed", options),
        Task::Kernels(options) => upkeep("kernels", options),
        Task::Doc => doc::run(&shell),
        Task::Chart(options) => chart::run(&shell, &options),
        Task::Package(options) => package::run(&shell, &options),
        Task::Compat(options) => upkeep("compat", options),
        Task::Ci => ci::run(&shell),
    }
}
