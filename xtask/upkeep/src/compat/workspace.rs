//! What cargo says about a workspace's published crates.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::{Shell, cmd};

/// Each crate's entry in `cargo metadata`, by name.
pub type Crates = BTreeMap<String, Value>;

pub fn published_crates(shell: &Shell, root: &Path) -> Result<Crates> {
    let metadata =
        cmd!(shell, "cargo metadata --format-version 1 --no-deps --manifest-path {root}/Cargo.toml");
    let metadata: Value = serde_json::from_str(&metadata.read()?)?;
    let packages = metadata["packages"].as_array().context("cargo lists no packages")?;
    let crates: Crates = packages
        .iter()
        .filter(|package| package["publish"].as_array().is_none_or(|registries| !registries.is_empty()))
        .filter_map(|package| Some((package["name"].as_str()?.into(), package.clone())))
        .collect();
    ensure!(!crates.is_empty(), "{} has no published crate", root.display());
    Ok(crates)
}

/// A feature that begins with `_` is no part of the API.
pub fn is_public(feature: &str) -> bool {
    !feature.starts_with('_')
}
