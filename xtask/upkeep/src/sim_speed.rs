//! `cargo xtask sim-speed`: times the simulator on the program in `xtask/upkeep/sim_speed`, beside the last release's.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::compat::RELEASES;
use crate::kernels;

pub fn run(shell: &Shell) -> Result<()> {
    let source = shell.read_file("xtask/upkeep/sim_speed/kernels.cu")?;
    let options = &kernels::NVRTC_OPTIONS[..1];
    let ptx = gpumem_core::compile(&kernels::pinned_nvrtc(shell)?, "kernels.cu", &source, options)?.ptx;
    let release = RELEASES.last().context("there is no release")?;
    let released = build(shell, "released", &release.extract(shell, "sim-speed")?, &ptx)?;
    let today = build(shell, "today", &shell.current_dir(), &ptx)?;
    for (title, program, checks) in
        [(release.commit, &released, "0"), ("today", &today, "0"), ("checked", &today, "1")]
    {
        let run =
            cmd!(shell, "{program}").env("GPUMEM_DRIVER", "sim").env("GPUMEM_SIM_CHECK_KERNELS", checks);
        println!("{title:8} {}", run.read()?);
    }
    Ok(())
}

/// Builds the program against the crates of one tree.
fn build(shell: &Shell, name: &str, tree: &Path, ptx: &str) -> Result<PathBuf> {
    let (folder, gpumem) =
        (shell.current_dir().join("target/sim-speed").join(name), tree.join("crates/gpumem"));
    let manifest = format!(
        "[workspace]\n[package]\nname = \"{name}\"\nedition = \"2024\"\n\
         [dependencies]\ngpumem = {{ path = {gpumem:?}, features = [\"sim\"] }}\n"
    );
    shell.write_file(folder.join("Cargo.toml"), manifest)?;
    shell.write_file(folder.join("src/kernels.ptx"), ptx)?;
    shell.copy_file("xtask/upkeep/sim_speed/main.rs", folder.join("src"))?;
    shell.copy_file(tree.join("Cargo.lock"), &folder)?;
    let _inside = shell.push_dir(&folder);
    cmd!(shell, "cargo build --quiet --release --target-dir target").run()?;
    Ok(folder.join("target/release").join(name))
}
