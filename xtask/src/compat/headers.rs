//! A release's `.cu` files compile with today's headers.

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use super::releases::Release;
use crate::kernels::{NVRTC_OPTIONS, pinned_nvrtc};

pub fn check(shell: &Shell, release: &Release) -> Result<()> {
    let (commit, folder) = (release.commit, release.extract(shell, "headers")?);
    let files = cmd!(shell, "git ls-tree -r --name-only {commit}").read()?;
    let sources: Vec<_> = files.lines().filter(|file| file.ends_with(".cu")).collect();
    ensure!(!sources.is_empty(), "the release has no `.cu` file");
    let nvrtc = pinned_nvrtc(shell)?;
    for name in &sources {
        // The headers are those built into this program. Warnings pass, because a deprecation is one.
        gpumem_core::compile(&nvrtc, name, &shell.read_file(folder.join(name))?, NVRTC_OPTIONS)
            .with_context(|| format!("the released {name} does not compile with today's headers"))?;
    }
    eprintln!("The {} `.cu` files of {commit} compile.", sources.len());
    Ok(())
}
