//! `cargo xtask compat`: holds the working tree to each release. `docs/compatibility.md` has the promises.

mod api;
mod exports;
mod features;
mod headers;
mod platforms;
mod releases;
mod tests;
mod workspace;

use std::time::Instant;

use anyhow::{Context, Result};
use clap::ValueEnum;
use xshell::Shell;

pub use releases::RELEASES;
use releases::Release;

#[derive(clap::Args)]
pub struct Options {
    /// The parts to run. Without any, all are run.
    parts: Vec<Part>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Part {
    /// Compiles each release's `.cu` files with today's headers.
    Headers,
    /// Runs each release's examples and tests, with its PTX, against today's crates.
    Tests,
    /// Compares the items and features of each published crate with each release's.
    Api,
    /// Builds with the oldest supported Rust, and type-checks for other platforms.
    Platforms,
}

pub fn run(shell: &Shell, Options { parts }: &Options) -> Result<()> {
    for part in if parts.is_empty() { Part::value_variants() } else { parts } {
        let start = Instant::now();
        match part {
            Part::Headers => for_each_release(shell, headers::check),
            Part::Tests => for_each_release(shell, tests::check),
            Part::Api => for_each_release(shell, api::check),
            Part::Platforms => platforms::check(shell),
        }?;
        eprintln!("compat: {part:?} passed in {} s", start.elapsed().as_secs());
    }
    Ok(())
}

fn for_each_release(shell: &Shell, check: fn(&Shell, &Release) -> Result<()>) -> Result<()> {
    RELEASES.iter().try_for_each(|release| {
        check(shell, release).with_context(|| {
            format!("the check against release {} failed; see docs/compatibility.md", release.commit)
        })
    })
}
