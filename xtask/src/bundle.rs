//! A folder with an archive of stripped binaries and a `run` script, for a GPU host that has no Rust.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde_json::Value;
use xshell::{Shell, cmd};

/// cudarc loads the real driver itself, so only `test-gpu` can run these examples.
pub const NEED_A_CARD: [&str; 2] = ["with_cudarc", "all_reduce"];
/// The examples that start a second process.
pub const HAVE_A_CHILD: [&str; 2] = ["two_processes", "all_reduce"];

const ARCHIVE: &str = "programs.tar.gz";
const LARGEST: u64 = 50 << 20;

pub struct Program {
    pub name: String,
    pub is_example: bool,
    pub path: PathBuf,
}

/// Builds in release mode, which also strips.
pub fn build(shell: &Shell, selection: &[&str]) -> Result<Vec<Program>> {
    build_in(shell, "release", selection)
}

pub fn build_in(shell: &Shell, profile: &str, selection: &[&str]) -> Result<Vec<Program>> {
    let messages = cmd!(
        shell,
        "cargo build --profile {profile} --message-format=json-render-diagnostics {selection...}"
    )
    .read()?;
    let messages = messages.lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?;
    let programs = messages.iter().filter_map(|message| {
        let is_library = message["target"]["crate_types"][0] == "cdylib";
        let path =
            Path::new(if is_library { &message["filenames"][0] } else { &message["executable"] }.as_str()?);
        let name = if is_library { path.file_name()?.to_str() } else { message["target"]["name"].as_str() };
        Some(Program {
            name: name?.into(),
            is_example: !is_library && message["target"]["kind"][0] == "example",
            path: path.into(),
        })
    });
    Ok(programs.collect())
}

/// Writes the folder, which is relative to where cargo was run, and returns its script. The script
/// finds the programs in `$here`.
pub fn write(shell: &Shell, folder: &Path, programs: &[Program], commands: &str) -> Result<PathBuf> {
    let folder = shell.create_dir(std::path::absolute(folder)?)?;
    let (unpacked, archive) = (shell.create_temp_dir()?, folder.join(ARCHIVE));
    for program in programs {
        std::fs::copy(&program.path, unpacked.path().join(&program.name))?;
    }
    let (from, names) = (unpacked.path(), programs.iter().map(|program| &program.name));
    cmd!(shell, "tar -czf {archive} -C {from} {names...}").quiet().run()?;
    let bytes = archive.metadata()?.len();
    ensure!(bytes < LARGEST, "the bundle has {bytes} bytes, over the {LARGEST} that are allowed");
    let (script, unpack) = (folder.join("run"), format!("tar -xzf \"$here/{ARCHIVE}\" -C \"$here\""));
    shell.write_file(
        &script,
        format!("#!/bin/sh\nset -eu\nhere=$(cd \"$(dirname \"$0\")\" && pwd)\n{unpack}\n{commands}"),
    )?;
    cmd!(shell, "chmod +x {script}").quiet().run()?;
    Ok(script)
}
