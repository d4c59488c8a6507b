//! `cargo xtask kernels`: each `.cu` file in the folders below has its `.ptx` committed beside it.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use gpumem_sys::nvrtc::Nvrtc;
use xshell::{Shell, cmd};

const FOLDERS: &[&str] = &[
    "kernels/cuda",
    "crates/gpumem/examples/cuda",
    "crates/gpumem/tests/device/cuda",
    "crates/gpumem/tests/simulated/cuda",
    "crates/gpumem-bench/cuda",
    "crates/gpumem-plugins/cuda",
];
/// This release's output is reproducible, and every driver from CUDA 12.0 on accepts it.
const NVRTC_WHEEL: &str = "nvidia-cuda-nvrtc-cu12==12.0.140";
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
        let compiled = gpumem_core::compile(&nvrtc, &name, &shell.read_file(&source)?, NVRTC_OPTIONS)?;
        ensure!(compiled.log.is_empty(), "{name} has warnings:\n{}", compiled.log);
        let target = source.with_extension("ptx");
        if !options.check {
            shell.write_file(target, compiled.ptx)?;
        } else if shell.read_file(&target).ok() != Some(compiled.ptx) {
            stale.push(name.into_owned());
        }
    }
    ensure!(stale.is_empty(), "the PTX of {stale:?} is out of date; run `cargo xtask kernels`");
    Ok(())
}

fn sources(shell: &Shell) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for folder in FOLDERS {
        files.extend(shell.read_dir(folder)?);
    }
    files.retain(|file| file.extension().is_some_and(|extension| extension == "cu"));
    Ok(files)
}

pub fn pinned_nvrtc(shell: &Shell) -> Result<Nvrtc> {
    let folder = shell.current_dir().join("target").join(NVRTC_WHEEL.replace("==", "-"));
    let library = folder.join("nvidia/cuda_nvrtc/lib/libnvrtc.so.12");
    if !library.exists() {
        let install = cmd!(shell, "python3 -m pip install --quiet --no-deps --target {folder} {NVRTC_WHEEL}");
        install.run().context("fetching NVRTC, which takes Linux and pip")?;
    }
    // SAFETY: the file is from NVIDIA's NVRTC package.
    Ok(unsafe { Nvrtc::load_from(&[library]) }?)
}
