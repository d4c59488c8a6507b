//! `cargo xtask test-compilers`: the tests that need a CUDA compiler, and no card.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::fetch;
use crate::project::{self, Origin};

pub fn run(shell: &Shell) -> Result<()> {
    let (oldest, newest) = (fetch::oldest_nvrtc(shell)?, fetch::newest_toolkit(shell)?);
    for (variable, compiler) in
        [("GPUMEM_LIBNVRTC", &oldest), ("GPUMEM_LIBNVRTC", &newest.nvrtc), ("GPUMEM_NVCC", &newest.nvcc)]
    {
        let tests = cmd!(shell, "cargo test --test compilers -- --quiet --ignored");
        tests.env_remove("GPUMEM_NVCC").env(variable, compiler).run()?;
    }

    at_run_time(shell, &oldest, &newest)?;

    let (checkout, scratch) = (shell.current_dir().canonicalize()?, shell.create_temp_dir()?);
    let _target = shell.push_env("CARGO_TARGET_DIR", checkout.join("target/projects"));
    let _quicker = shell.push_env("CARGO_PROFILE_DEV_DEBUG", "false");
    {
        let _compiler = shell.push_env("GPUMEM_LIBNVRTC", oldest);
        tutorial(shell, &checkout, scratch.path())?;
    }
    let _compiler = shell.push_env("GPUMEM_NVCC", newest.nvcc);
    let dependency = &|name: &str| format!("path = {:?}", checkout.join("crates").join(name));
    let origin = Origin { dependency, patches: "" };
    project::readme(shell, &scratch.path().join("readme"), &origin)?;
    project::sample(shell, &scratch.path().join("sample"), &origin, None)
}

/// Runs the device tests of compiling on the simulator.
fn at_run_time(shell: &Shell, oldest: &Path, newest: &fetch::Toolkit) -> Result<()> {
    let tests = || {
        cmd!(shell, "cargo test --test device -- --quiet --ignored compiling:: source::")
            .env("GPUMEM_DRIVER", "sim")
    };
    // The oldest has no nvcc beside it, and its release's CUB does not compile under NVRTC.
    tests()
        .args(["--skip", "from_nvcc", "--skip", "toolkits_headers"])
        .env("GPUMEM_LIBNVRTC", oldest)
        .run()?;
    let path = shell.var_os("PATH").unwrap_or_default();
    let folders = newest.nvcc.parent().map(Path::to_owned).into_iter().chain(std::env::split_paths(&path));
    Ok(tests().env("GPUMEM_LIBNVRTC", &newest.nvrtc).env("PATH", std::env::join_paths(folders)?).run()?)
}

/// Follows the tutorial on the simulator. It adds each file's block to that file, and runs each cargo command.
/// A block of text must be in what the last command printed.
fn tutorial(shell: &Shell, checkout: &Path, outside: &Path) -> Result<()> {
    let page = shell.read_file("docs/tutorial.md")?;
    let (_outside, _simulated) = (shell.push_dir(outside), shell.push_env("GPUMEM_DRIVER", "sim"));
    let mut printed = None;
    for (language, block) in project::blocks(&page) {
        match (language, project::file_in(block)) {
            ("text", _) => {
                let printed: &String =
                    printed.as_ref().context("the tutorial shows output before any command")?;
                ensure!(
                    printed.contains(block.trim_end()),
                    "the tutorial shows\n{block}but the output was\n{printed}"
                );
            }
            ("sh", _) => {
                for line in block.lines() {
                    match &Vec::from_iter(line.split_whitespace())[..] {
                        ["cd", folder] => shell.change_dir(folder),
                        ["cargo", "add", name, "--git", "URL", rest @ ..] => {
                            cmd!(shell, "cargo add --quiet --path {checkout}/crates/{name} {rest...}")
                                .run()?;
                        }
                        ["cargo", rest @ ..] => {
                            printed = Some(cmd!(shell, "cargo --quiet {rest...}").read()?)
                        }
                        _ => eprintln!("The environment stands in for `{line}`."),
                    }
                }
            }
            (_, Some((path, text))) => match path.strip_prefix("Add to ") {
                Some(path) => shell.write_file(path, shell.read_file(path)? + text)?,
                None => shell.write_file(path, text)?,
            },
            (_, None) => anyhow::bail!("this block of the tutorial names no file:\n{block}"),
        }
    }
    ensure!(
        printed.is_some_and(|tests| tests.contains("test result: ok. 2 passed")),
        "the tutorial's tests did not run"
    );
    Ok(())
}
