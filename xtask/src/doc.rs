//! `cargo xtask doc`

use xshell::{Shell, cmd};

pub fn run(shell: &Shell) -> anyhow::Result<()> {
    Ok(cmd!(shell, "cargo doc --no-deps --all-features").env("RUSTDOCFLAGS", "-D warnings").run()?)
}
