//! `cargo xtask test`

use xshell::{Shell, cmd};

use crate::bundle::NEEDS_A_CARD;
use crate::faults;

pub fn run(shell: &Shell) -> anyhow::Result<()> {
    cmd!(shell, "cargo test").env_remove("GPUMEM_DRIVER").run()?;
    let _simulated = shell.push_env("GPUMEM_DRIVER", "sim");
    // The kernels' results do not depend on the kind of device.
    let again = cmd!(shell, "cargo test --test device -- --quiet --skip conformance::");
    again.env("GPUMEM_TEST_LEAST_DEVICE", "").run()?;
    for example in shell.read_dir("crates/gpumem/examples")? {
        if example.extension().is_none_or(|extension| extension != "rs") {
            continue;
        }
        let name = example.file_stem().unwrap_or_default();
        if name != NEEDS_A_CARD {
            cmd!(shell, "cargo run --quiet --example {name}").run()?;
        }
    }
    if cfg!(all(target_os = "linux", target_env = "gnu")) {
        faults::run(shell, &faults::Options { quick: true, examples: vec!["quickstart".into()] })?;
    }
    Ok(())
}
