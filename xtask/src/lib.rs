//! gpumem's chores.

#![allow(missing_docs, missing_debug_implementations, reason = "only its own two programs use it")]

pub mod bench;
mod bundle;
pub mod chart;
pub mod ci;
pub mod doc;
pub mod faults;
pub mod fetch;
pub mod package;
pub mod project;
pub mod test;
pub mod test_compilers;
pub mod test_gpu;

use std::path::Path;

use xshell::Shell;

/// A shell in the root of the checkout.
pub fn shell() -> anyhow::Result<Shell> {
    let shell = Shell::new()?;
    shell.change_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(".."));
    Ok(shell)
}
