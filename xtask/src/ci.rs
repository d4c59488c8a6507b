//! `cargo xtask ci`

use xshell::{Shell, cmd};

use crate::{doc, kernels};

pub fn run(shell: &Shell) -> anyhow::Result<()> {
    cmd!(shell, "cargo xtask test").run()?;
    cmd!(shell, "cargo fmt --all --check").run()?;
    // `--all-targets` passes over the tests that need a card.
    cmd!(shell, "cargo clippy --workspace --all-targets --test device -- -D warnings").run()?;
    doc::run(shell)?;
    kernels::run(shell, &kernels::Options { check: true })
}
