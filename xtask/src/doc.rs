//! `cargo xtask doc`

use xshell::{Shell, cmd};

pub fn run(shell: &Shell) -> anyhow::Result<()> {
    Ok(cmd!(shell, "cargo doc --no-deps --all-features --features cudarc/cuda-12040,cudarc/dynamic-loading")
        .env("RUSTDOCFLAGS", "-D warnings")
        .run()?)
}
