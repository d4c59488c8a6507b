//! `cargo xtask doc`

use xshell::{Shell, cmd};

/// Every feature of ours, and those without which cudarc does not build.
pub const ALL_FEATURES: &[&str] =
    &["--all-features", "--features", "cudarc/cuda-12040,cudarc/dynamic-loading"];

pub fn run(shell: &Shell) -> anyhow::Result<()> {
    Ok(cmd!(shell, "cargo doc --no-deps {ALL_FEATURES...}").env("RUSTDOCFLAGS", "-D warnings").run()?)
}
