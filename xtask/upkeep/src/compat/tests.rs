//! A release's examples and tests pass against today's crates.
//!
//! They stay where they were in a copy of the release, so the files that they include, the PTX among
//! them, are the release's. Only the manifests change: the released `gpumem` package loses its library
//! and its name, and depends on today's crates as a user's program would.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use toml::{Table, Value, toml};
use xshell::{Shell, cmd};

use super::releases::Release;
use super::workspace::{Crates, is_public, published_crates};
use xtask::test;

const PACKAGE: &str = "crates/gpumem";
const SUITES: &[&str] = &["device", "simulated"];
/// Cargo's configuration for the copy. A test whose helper thread has failed may wait for ever.
const TIME_LIMIT: &str = "target.'cfg(all())'.runner = 'timeout --foreground --verbose 300'\n";

pub fn check(shell: &Shell, release: &Release) -> Result<()> {
    let (root, copy) = (shell.current_dir(), release.extract(shell, "tests")?);
    let today = published_crates(shell, &root)?;
    // Today's versions of other people's crates, which `cargo xtask test` has built already.
    shell.copy_file("Cargo.lock", &copy)?;
    let _copy = shell.push_dir(&copy);
    edit(shell, "Cargo.toml", |manifest| use_todays_crates(manifest, &today))?;
    edit(shell, &format!("{PACKAGE}/Cargo.toml"), |manifest| make_a_user(manifest, release))?;
    shell.write_file(".cargo/config.toml", TIME_LIMIT)?;

    // Only intermediate files are shared, so the released examples do not replace today's.
    let _intermediate = shell.push_env("CARGO_BUILD_BUILD_DIR", root.join("target"));
    let _programs = shell.push_env("CARGO_TARGET_DIR", copy.with_extension("build"));
    let suites = SUITES.iter().flat_map(|suite| ["--test", suite]);
    cmd!(shell, "cargo build --examples {suites...}").run()?;

    let mut tests = runnable_tests(shell)?;
    for (name, reason) in release.left_out {
        ensure!(
            tests.remove(*name),
            "`{name}` is left out, but no released test that would run has that name"
        );
        eprintln!("Left out: {name}: {reason}");
    }
    for suite in SUITES {
        let prefix = format!("{suite}::");
        ensure!(tests.iter().any(|name| name.starts_with(&prefix)), "no `{suite}` test would run");
        let left_out = release.left_out.iter().filter_map(|(name, _)| name.strip_prefix(&prefix));
        let skips = left_out.flat_map(|name| ["--skip", name]);
        cmd!(shell, "cargo test --test {suite} -- --quiet --exact {skips...}")
            .env_remove("GPUMEM_DRIVER")
            .run()?;
    }
    test::examples(shell)
}

/// The tests that are not marked `ignore`, each named after its suite.
fn runnable_tests(shell: &Shell) -> Result<BTreeSet<String>> {
    let mut runnable = BTreeSet::new();
    for suite in SUITES {
        let list =
            || cmd!(shell, "cargo test --quiet --test {suite} -- --list --format terse").ignore_stderr();
        let (all, ignored) = (list().read()?, list().arg("--ignored").read()?);
        let lines = all.lines().filter(|line| !ignored.lines().any(|ignored| ignored == *line));
        runnable.extend(lines.filter_map(|line| Some(format!("{suite}::{}", line.strip_suffix(": test")?))));
    }
    Ok(runnable)
}

fn edit(shell: &Shell, path: &str, change: impl FnOnce(&mut Table) -> Option<()>) -> Result<()> {
    let mut manifest = shell.read_file(path)?.parse()?;
    change(&mut manifest)
        .with_context(|| format!("the released {path} lacks a table that this task edits"))?;
    Ok(shell.write_file(path, manifest.to_string())?)
}

fn use_todays_crates(manifest: &mut Table, today: &Crates) -> Option<()> {
    let workspace = manifest.get_mut("workspace")?.as_table_mut()?;
    workspace.extend(toml! {
        members = [PACKAGE]
        default-members = [PACKAGE]
    });
    let dependencies = workspace.get_mut("dependencies")?.as_table_mut()?;
    // A released crate that is gone today must not be taken from the copy.
    dependencies.retain(|_, dependency| dependency.get("path").is_none());
    for (name, package) in today {
        let folder = Path::new(package["manifest_path"].as_str()?).parent()?.to_str()?;
        dependencies.insert(name.clone(), toml! { path = folder }.into());
    }
    Some(())
}

fn make_a_user(manifest: &mut Table, release: &Release) -> Option<()> {
    // Cargo tells packages apart by name and relative path, so each release needs a name of its own.
    let name = format!("released-{}", release.commit);
    manifest.get_mut("package")?.as_table_mut()?.extend(toml! {
        name = name
        autolib = false
    });
    let features = manifest.get_mut("features")?.as_table_mut()?;
    let public: Vec<_> =
        features.keys().filter(|name| *name != "default" && is_public(name)).cloned().collect();
    let public = Value::from(public);
    // The examples' `cfg(feature = "sim")` asks about their own package.
    features.insert("default".into(), public.clone());
    let gpumem = toml! {
        workspace = true
        features = public
    };
    manifest.get_mut("dev-dependencies")?.as_table_mut()?.insert("gpumem".into(), gpumem.into());
    Some(())
}
