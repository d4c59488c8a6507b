//! `cargo xtask ci`

use xshell::{Shell, cmd};

use crate::doc;

pub fn run(shell: &Shell) -> anyhow::Result<()> {
    cmd!(shell, "cargo xtask test").run()?;
    cmd!(shell, "cargo test --package gpumem-compile-fail").run()?;
    cmd!(shell, "cargo xtask test-compilers").run()?;
    cmd!(shell, "cargo fmt --all --check").run()?;
    cmd!(shell, "cargo clippy --workspace --all-targets -- -D warnings").run()?;
    doc::run(shell)?;
    cmd!(shell, "cargo xtask kernels --check").run()?;
    Ok(cmd!(shell, "cargo xtask compat").run()?)
}
