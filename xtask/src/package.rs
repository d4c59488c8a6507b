//! `cargo xtask package`: packages the published crates, and runs the README's program as a new user would.

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

const PUBLISHED: &[&str] = &["gpumem-sys", "gpumem-kernels", "gpumem-sim", "gpumem-core", "gpumem"];

pub fn run(shell: &Shell) -> Result<()> {
    // Cargo would trust an earlier package of the same version and path, so the folder has a random name.
    let scratch = tempfile::tempdir()?;
    let (checkout, outside) = (shell.current_dir().canonicalize()?, scratch.path());
    let _target = shell.push_env("CARGO_TARGET_DIR", outside.join("target"));
    let selection = PUBLISHED.iter().flat_map(|name| ["--package", name]);
    cmd!(shell, "cargo package {selection...}").run()?;

    let version = env!("CARGO_PKG_VERSION");
    let mut from_packages =
        format!("gpumem = {{ version = \"{version}\", features = [\"sim\"] }}\n[patch.crates-io]\n");
    for name in PUBLISHED {
        cmd!(shell, "tar -xzf {outside}/target/package/{name}-{version}.crate -C {outside}").run()?;
        from_packages += &format!("{name} = {{ path = \"../{name}-{version}\" }}\n");
    }
    let commit = cmd!(shell, "git rev-parse HEAD").read()?;
    let from_git = format!(
        "gpumem = {{ git = \"file://{}\", rev = \"{commit}\", features = [\"sim\"] }}\n",
        checkout.display()
    );

    let readme = shell.read_file("README.md")?;
    let program = readme
        .split("```")
        .find_map(|block| block.strip_prefix("rust\n"))
        .context("the README has no program")?;
    for (name, dependencies) in [("from-packages", from_packages), ("from-git", from_git)] {
        let _project = shell.push_dir(shell.create_dir(outside.join(name))?);
        shell.write_file(
            "Cargo.toml",
            format!("[package]\nname = \"{name}\"\nedition = \"2024\"\n[dependencies]\n{dependencies}"),
        )?;
        shell.write_file("src/main.rs", program)?;
        cmd!(shell, "cargo run --quiet").env("GPUMEM_DRIVER", "sim").run()?;
    }
    Ok(())
}
