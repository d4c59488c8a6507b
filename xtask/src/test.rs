//! `cargo xtask test`

use std::io::{self, Write};
use std::process::{Command, Output};
use std::thread;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::bundle::NEED_A_CARD;
use crate::faults;

pub fn run(shell: &Shell) -> Result<()> {
    cmd!(shell, "cargo test --no-run").run()?;
    // The kernels' results do not depend on the kind of device.
    let again = cmd!(shell, "cargo test --test device -- --quiet --skip conformance::");
    let mut again = Command::from(again.env("GPUMEM_DRIVER", "sim").env("GPUMEM_TEST_LEAST_DEVICE", ""));
    // Many tests spend their time waiting, so the two passes run side by side.
    let again = thread::spawn(move || again.output());
    let first = cmd!(shell, "cargo test").env_remove("GPUMEM_DRIVER").run();
    let Output { status, stdout, stderr } = again.join().expect("it does not panic")?;
    io::stderr().write_all(&stderr).and_then(|()| io::stdout().write_all(&stdout))?;
    first?;
    ensure!(status.success(), "the device tests failed with GPUMEM_TEST_LEAST_DEVICE");
    let _simulated = shell.push_env("GPUMEM_DRIVER", "sim");
    examples(shell)?;
    if cfg!(all(target_os = "linux", target_env = "gnu")) {
        faults::run(shell, &faults::Options { quick: true, examples: vec!["quickstart".into()] })?;
    }
    Ok(())
}

/// Runs the examples of the workspace that the shell is in, on the simulator.
pub fn examples(shell: &Shell) -> Result<()> {
    let files = shell.read_dir("crates/gpumem/examples")?;
    let sources = files.iter().filter(|file| file.extension().is_some_and(|extension| extension == "rs"));
    let names: Vec<_> = sources
        .filter_map(|file| file.file_stem())
        .filter(|name| !NEED_A_CARD.iter().any(|it| name == it))
        .collect();
    ensure!(!names.is_empty(), "there is no example to run");
    for name in names {
        cmd!(shell, "cargo run --quiet --example {name}").env("GPUMEM_DRIVER", "sim").run()?;
    }
    Ok(())
}
