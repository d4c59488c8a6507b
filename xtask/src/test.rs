//! `cargo xtask test`

use xshell::{Shell, cmd};

pub fn run(shell: &Shell) -> anyhow::Result<()> {
    Ok(cmd!(shell, "cargo test").run()?)
}
