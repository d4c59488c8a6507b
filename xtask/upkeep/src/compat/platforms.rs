//! The workspace builds with its oldest Rust, and type-checks for the platforms that CI does not run on.

use std::path::PathBuf;

use anyhow::{Context, Result};
use xshell::{Cmd, Shell, cmd};

use super::workspace::published_crates;
use xtask::doc::ALL_FEATURES;
use xtask::fetch;

const TARGETS: &[&str] = &["x86_64-pc-windows-msvc", "aarch64-apple-darwin", "aarch64-unknown-linux-gnu"];
/// A version for which conda-forge has the standard library of each target.
const CROSS_RUST: &str = "1.94.0";
/// Nothing that is built here is run.
const UNOPTIMISED: &str = "--config=profile.dev.package.gpumem-sim.opt-level=0";

pub fn check(shell: &Shell) -> Result<()> {
    let crates = published_crates(shell, &shell.current_dir())?;
    let oldest = crates.get("gpumem").and_then(|package| package["rust_version"].as_str());
    let oldest = Toolchain::fetch(shell, oldest.context("gpumem states no `rust-version`")?, &[])?;
    oldest.cargo(shell, "build").arg(UNOPTIMISED).run().context("building with the oldest Rust")?;

    let cross = Toolchain::fetch(shell, CROSS_RUST, TARGETS)?;
    for target in TARGETS {
        let check = cross.cargo(shell, "check").args(["--all-targets", "--target", target]);
        check.run().with_context(|| format!("type-checking for {target}"))?;
    }
    Ok(())
}

/// A Rust from conda-forge, which leaves the developer's rustup as it is.
struct Toolchain {
    prefix: PathBuf,
    build: PathBuf,
}

impl Toolchain {
    fn fetch(shell: &Shell, version: &str, targets: &[&str]) -> Result<Self> {
        let folder = shell.current_dir().join(format!("target/compat/rust-{version}"));
        let prefix = folder.join("toolchain");
        let mut packages = vec![format!("rust={version}")];
        packages.extend(targets.iter().map(|target| format!("rust-std-{target}={version}")));
        fetch::from_conda_forge(shell, &prefix, &Vec::from_iter(packages.iter().map(String::as_str)))?;
        Ok(Self { prefix, build: folder.join("build") })
    }

    /// A cargo command for the whole workspace, with every feature.
    fn cargo<'a>(&self, shell: &'a Shell, command: &str) -> Cmd<'a> {
        let Self { prefix, build } = self;
        cmd!(
            shell,
            "micromamba run --prefix {prefix} {prefix}/bin/cargo {command} --quiet --locked --workspace"
        )
        .args(ALL_FEATURES)
        .env("RUSTC", prefix.join("bin/rustc"))
        .env("CARGO_TARGET_DIR", build)
        .env("CARGO_INCREMENTAL", "0")
    }
}
