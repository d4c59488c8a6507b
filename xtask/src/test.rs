//! `cargo xtask test`

use std::io::{self, Write};
use std::process::{Command, Output};
use std::thread;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::bundle::{self, NEED_A_CARD, Program};

pub fn run(shell: &Shell) -> Result<()> {
    cmd!(shell, "cargo test --no-run").run()?;
    // Many tests spend their time waiting, so two lanes run side by side. The second is shown when it has ended.
    // The kernels' results do not depend on the kind of device.
    let again = cmd!(shell, "cargo test --test device -- --quiet --skip conformance::");
    let mut lane = vec![
        Command::from(cmd!(shell, "cargo test --doc").env_remove("GPUMEM_DRIVER")),
        again.env("GPUMEM_DRIVER", "sim").env("GPUMEM_TEST_LEAST_DEVICE", "").into(),
    ];
    if cfg!(all(target_os = "linux", target_env = "gnu")) {
        let this = std::env::current_exe()?;
        lane.push(cmd!(shell, "{this} faults --quick quickstart").into());
    }
    lane.push(cmd!(shell, "cargo test --lib").env_remove("GPUMEM_DRIVER").into());
    let lane = thread::spawn(|| Vec::from_iter(lane.into_iter().map(|mut step| (step.output(), step))));
    let first = examples(shell)
        .and_then(|()| Ok(cmd!(shell, "cargo test --test *").env_remove("GPUMEM_DRIVER").run()?));
    for (output, step) in lane.join().expect("it does not panic") {
        let Output { status, stdout, stderr } = output?;
        io::stderr().write_all(&stderr).and_then(|()| io::stdout().write_all(&stdout))?;
        ensure!(status.success(), "{step:?} failed");
    }
    first
}

/// Runs the examples of the workspace that the shell is in, on the simulator.
pub fn examples(shell: &Shell) -> Result<()> {
    let mut programs = bundle::build_in(shell, "dev", &["--examples"])?;
    programs.retain(|program| !NEED_A_CARD.contains(&program.name.as_str()));
    ensure!(!programs.is_empty(), "there is no example to run");
    programs.sort_by(|a, b| a.name.cmp(&b.name));
    for Program { path, .. } in programs {
        cmd!(shell, "{path}").env("GPUMEM_DRIVER", "sim").run()?;
    }
    Ok(())
}
