//! `cargo xtask package`: packages the published crates, and builds projects from them as a new user would.

use std::path::{self, PathBuf};

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::fetch;
use crate::project::{self, Origin};

const PUBLISHED: &[&str] =
    &["gpumem-sys", "gpumem-kernels", "gpumem-sim", "gpumem-core", "gpumem", "gpumem-build"];

#[derive(clap::Args)]
pub struct Options {
    /// Copies the sample project's program here, to run it on a card.
    #[arg(long, value_name = "FILE")]
    sample: Option<PathBuf>,
}

pub fn run(shell: &Shell, options: &Options) -> Result<()> {
    // Cargo would trust an earlier package of the same version and path, and xshell's folder has the same name in every run.
    let scratch = shell.create_temp_dir()?;
    let outside = &shell.create_dir(scratch.path().join(fastrand::u64(..).to_string()))?;
    let checkout = shell.current_dir().canonicalize()?;
    let _compiler = shell.push_env("GPUMEM_NVCC", fetch::newest_toolkit(shell)?.nvcc);
    let _target = shell.push_env("CARGO_TARGET_DIR", outside.join("target"));
    let selection = PUBLISHED.iter().flat_map(|name| ["--package", name]);
    cmd!(shell, "cargo package {selection...}").run()?;

    let (version, mut patches) = (env!("CARGO_PKG_VERSION"), String::from("[patch.crates-io]\n"));
    for name in PUBLISHED {
        cmd!(shell, "tar -xzf {outside}/target/package/{name}-{version}.crate -C {outside}").run()?;
        patches += &format!("{name} = {{ path = \"../{name}-{version}\" }}\n");
    }
    let packages = Origin { dependency: &|_| format!("version = \"{version}\""), patches: &patches };
    let keep = options.sample.as_ref().map(path::absolute).transpose()?;
    project::sample(shell, &outside.join("sample"), &packages, keep.as_deref())?;
    project::readme(shell, &outside.join("from-packages"), &packages)?;

    let commit = cmd!(shell, "git rev-parse HEAD").read()?;
    let dependency = &|_: &str| format!("git = \"file://{}\", rev = \"{commit}\"", checkout.display());
    project::readme(shell, &outside.join("from-git"), &Origin { dependency, patches: "" })
}
