//! `cargo xtask kernels`: each `.cu` file in the folders below has its `.ptx` committed beside it, or its
//! bindings.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use gpumem_build::{Build, Compiler};
use gpumem_sys::nvrtc::Nvrtc;
use xshell::Shell;

use xtask::fetch;

const FOLDERS: &[&str] = &[
    "kernels/cuda",
    "crates/gpumem/examples/cuda",
    "crates/gpumem/tests/device/cuda",
    "crates/gpumem/tests/simulated/cuda",
    "crates/gpumem-bench/cuda",
    "crates/gpumem-graphics/cuda",
    "crates/gpumem-plugins/cuda",
];
/// The sources that have bindings, with the template instances in those.
const BOUND: &[(&str, &[(&str, &str)])] =
    &[("bench.cu", &[]), ("bound.cu", &[("triple", "math::times<int, 3>")]), ("quickstart.cu", &[])];
pub const NVRTC_OPTIONS: &[&str] = &["--gpu-architecture=compute_70", "--std=c++17", "--fmad=false"];

#[derive(clap::Args)]
pub struct Options {
    /// Writes nothing, and fails if any PTX differs from its source.
    #[arg(long)]
    pub check: bool,
}

pub fn run(shell: &Shell, options: &Options) -> Result<()> {
    let nvrtc = pinned_nvrtc(shell)?;
    let mut stale = Vec::new();
    for source in sources(shell)? {
        let name = source.file_name().unwrap_or_default().to_string_lossy();
        let (target, text) = match BOUND.iter().find(|bound| bound.0 == name) {
            Some((_, instances)) => {
                let build = Build::new().file(&source).compiler(Compiler::Nvrtc(nvrtc.file().into()));
                let build =
                    instances.iter().fold(build, |build, (name, kernel)| build.instance(name, kernel));
                (source.with_extension("rs"), build.bindings()?)
            }
            None => {
                let mut options = NVRTC_OPTIONS.to_vec();
                if name == "recent.cu" {
                    options[0] = "--gpu-architecture=compute_90";
                }
                let compiled = gpumem_core::compile(&nvrtc, &name, &shell.read_file(&source)?, &options)?;
                ensure!(compiled.log.is_empty(), "{name} has warnings:\n{}", compiled.log);
                (source.with_extension("ptx"), compiled.ptx)
            }
        };
        if !options.check {
            shell.write_file(target, text)?;
        } else if shell.read_file(&target).ok() != Some(text) {
            stale.push(name.into_owned());
        }
    }
    ensure!(stale.is_empty(), "what was made of {stale:?} is out of date; run `cargo xtask kernels`");
    Ok(())
}

fn sources(shell: &Shell) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for folder in FOLDERS {
        files.extend(shell.read_dir(folder)?);
    }
    files.retain(|file| file.extension().is_some_and(|extension| extension == "cu"));
    // NVRTC numbers its calls through the whole process, and bindings take several compilations.
    files.sort_by_key(|file| BOUND.iter().any(|bound| file.ends_with(bound.0)));
    Ok(files)
}

pub fn pinned_nvrtc(shell: &Shell) -> Result<Nvrtc> {
    let library = fetch::oldest_nvrtc(shell)?;
    // SAFETY: the file is from NVIDIA's NVRTC package.
    Ok(unsafe { Nvrtc::load_from(&[library]) }?)
}
