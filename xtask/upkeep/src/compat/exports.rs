//! A released crate's public modules keep their names. cargo-semver-checks does not see those that are
//! re-exported from another crate, such as `gpumem::Error`.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// Takes the crate's two files of rustdoc JSON.
pub fn check(released: &Path, today: &Path) -> Result<()> {
    let (released, today) = (exports(released)?, exports(today)?);
    let gone: Vec<_> = released.difference(&today).collect();
    ensure!(gone.is_empty(), "{gone:?} can no longer be imported");
    Ok(())
}

fn exports(file: &Path) -> Result<BTreeSet<String>> {
    let rustdoc: Value = serde_json::from_slice(&std::fs::read(file)?)?;
    let item = |id: &Value| &rustdoc["index"][id.to_string()];
    let root = item(&rustdoc["root"]);
    let mut modules = vec![(root["name"].as_str().context("the crate has no name")?.to_owned(), root)];
    let mut paths = BTreeSet::new();
    while let Some((parent, module)) = modules.pop() {
        let children = module["inner"]["module"]["items"].as_array().context("a module lists no items")?;
        for child in children.iter().map(item).filter(|child| is_api(child)) {
            let import = &child["inner"]["use"];
            let target = if import.is_null() { child } else { item(&import["id"]) };
            let name = import["name"].as_str().or(child["name"].as_str()).context("an item has no name")?;
            let is_module = !target["inner"]["module"].is_null();
            // A glob of one of the crate's own modules stands for that module's items.
            if import["is_glob"] == true && is_module {
                modules.push((parent.clone(), target));
                continue;
            }
            let path = format!("{parent}::{name}");
            if is_module {
                modules.push((path.clone(), target));
            }
            paths.insert(path);
        }
    }
    ensure!(!paths.is_empty(), "{} shows no public item", file.display());
    Ok(paths)
}

fn is_api(item: &Value) -> bool {
    item["visibility"] == "public" && !item["attrs"].to_string().contains("#[doc(hidden)]")
}
