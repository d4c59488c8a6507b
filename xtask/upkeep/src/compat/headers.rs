//! A release's `.cu` files compile with today's headers, and so do its users' macros.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use super::releases::Release;
use crate::kernels::{NVRTC_OPTIONS, pinned_nvrtc};
use xtask::project::SAMPLE;

pub fn check(shell: &Shell, release: &Release) -> Result<()> {
    let (commit, folder) = (release.commit, release.extract(shell, "headers")?);
    let files = cmd!(shell, "git ls-tree -r --name-only {commit}").read()?;
    // The sample needs a later CUB than this compiler has.
    let sources: Vec<_> =
        files.lines().filter(|file| file.ends_with(".cu") && !file.starts_with(SAMPLE)).collect();
    ensure!(!sources.is_empty(), "the release has no `.cu` file");
    check_names(shell, &folder)?;
    let nvrtc = pinned_nvrtc(shell)?;
    for name in &sources {
        let file = folder.join(name);
        let beside = format!("-I{}", file.with_file_name("").display());
        // The headers are those built into this program. Warnings pass, because a deprecation is one.
        gpumem_core::compile(&nvrtc, name, &shell.read_file(file)?, &[NVRTC_OPTIONS, &[&beside]].concat())
            .with_context(|| format!("the released {name} does not compile with today's headers"))?;
    }
    eprintln!("The {} `.cu` files of {commit} compile.", sources.len());
    Ok(())
}

/// Users define macros such as `-DCOUNT=4`, each of which would replace that word in our headers too.
fn check_names(shell: &Shell, release: &Path) -> Result<()> {
    let (before, now) = (capital_words(shell, release)?, capital_words(shell, &shell.current_dir())?);
    let new: Vec<_> = now.difference(&before).filter(|word| !word.starts_with("GPUMEM_")).collect();
    ensure!(
        new.is_empty(),
        "the headers' new names {new:?} may be users' macros; write a constant as `kName`"
    );
    Ok(())
}

/// The words with capitals and no small letter in a checkout's headers, apart from comments and strings.
fn capital_words(shell: &Shell, checkout: &Path) -> Result<BTreeSet<String>> {
    let headers = shell.read_dir(checkout.join("kernels/include/gpumem"))?;
    let text = headers.iter().map(|file| shell.read_file(file)).collect::<Result<String, _>>()?;
    let code =
        text.lines().filter_map(|line| line.split("//").next()).flat_map(|line| line.split('"').step_by(2));
    let words = code.flat_map(|code| code.split(|letter: char| !letter.is_alphanumeric() && letter != '_'));
    Ok(words
        .filter(|word| word.starts_with(char::is_uppercase) && !word.contains(char::is_lowercase))
        .map(Into::into)
        .collect())
}
