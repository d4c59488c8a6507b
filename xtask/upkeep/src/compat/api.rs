//! Each crate of a release keeps its API: additions and deprecations pass, and nothing else does.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use super::releases::Release;
use super::workspace::{Crates, published_crates};
use super::{exports, features};
use xtask::doc::ALL_FEATURES;

/// It must read the JSON of the rustdoc in use, and says so if it cannot. This one reads Rust 1.95's.
const SEMVER_CHECKS: &str = "cargo-semver-checks@0.51.0";
/// Optimising the tool takes far longer than it saves. Its manifest asks for that even in a debug build.
const QUICKEST_BUILD: &[&str] = &[
    "--debug",
    "--config=profile.dev.debug=false",
    "--config=profile.dev.incremental=false",
    "--config=profile.dev.package.'*'.opt-level=0",
];
/// The flags with which the tool runs rustdoc. We run that ourselves, because the tool cannot turn on
/// cudarc's features, and ignores `Cargo.lock`.
const RUSTDOC_FLAGS: &str = "-Z unstable-options --output-format=json --document-private-items --document-hidden-items --cap-lints=allow";

pub fn check(shell: &Shell, release: &Release) -> Result<()> {
    let (root, copy) = (shell.current_dir(), release.extract(shell, "api")?);
    let (released, today) = (published_crates(shell, &copy)?, published_crates(shell, &root)?);
    for (name, package) in &released {
        let now = today.get(name).with_context(|| format!("{name} is no longer published"))?;
        features::check(package, now).with_context(|| format!("{name} breaks its API"))?;
    }

    let tool = pinned_tool(shell)?;
    // Cargo would take a released crate for today's if they shared a build folder.
    let released_json = rustdoc_json(shell, &copy, &copy.with_extension("build"), &released)?;
    let todays_json = rustdoc_json(shell, &root, &root.join("target/compat/api.build"), &released)?;
    for name in released.keys() {
        let file = format!("{}.json", name.replace('-', "_"));
        let (before, now) = (released_json.join(&file), todays_json.join(&file));
        eprintln!("The API of {name}:");
        semver_check(shell, &tool, &before, &now)
            .and_then(|()| exports::check(&before, &now))
            .with_context(|| format!("{name} fails the API check"))?;
    }
    Ok(())
}

fn semver_check(shell: &Shell, tool: &Path, before: &Path, now: &Path) -> Result<()> {
    // The version number says nothing here. A minor release is one that may add and deprecate.
    let check = cmd!(shell, "{tool} semver-checks --release-type minor --color never");
    let check = check.arg("--baseline-rustdoc").arg(before).arg("--current-rustdoc").arg(now);
    let output = check.ignore_status().output()?;
    let report = String::from_utf8([output.stdout, output.stderr].concat())?;
    eprint!("{report}");
    // It only warns of some breaks, such as reordered fields in a `repr(C)` struct.
    ensure!(
        output.status.success() && !report.contains("--- warning"),
        "see the report of {SEMVER_CHECKS} above"
    );
    Ok(())
}

/// Documents these crates of the workspace at `root`, and returns the folder of JSON files.
fn rustdoc_json(shell: &Shell, root: &Path, build: &Path, crates: &Crates) -> Result<PathBuf> {
    let _root = shell.push_dir(root);
    let selection = crates.keys().flat_map(|name| ["--package", name]);
    cmd!(
        shell,
        "cargo doc --quiet --locked --no-deps --lib --target-dir {build} {selection...} {ALL_FEATURES...}"
    )
    .env("RUSTC_BOOTSTRAP", "1")
    .env("RUSTDOCFLAGS", RUSTDOC_FLAGS)
    .run()?;
    Ok(build.join("doc"))
}

fn pinned_tool(shell: &Shell) -> Result<PathBuf> {
    let folder = shell.current_dir().join("target").join(SEMVER_CHECKS.replace('@', "-"));
    let tool = folder.join("bin/cargo-semver-checks").with_extension(std::env::consts::EXE_EXTENSION);
    if !tool.exists() {
        cmd!(shell, "cargo install --quiet --locked --root {folder} {QUICKEST_BUILD...} {SEMVER_CHECKS}")
            .run()
            .context("building the semver check, which takes Rust 1.93 or later and a C compiler")?;
    }
    Ok(tool)
}
