//! A released crate's cargo features remain. cargo-semver-checks cannot see them in rustdoc's JSON.

use anyhow::{Result, ensure};
use serde_json::Value;

use super::workspace::is_public;

/// Takes the crate's two entries in `cargo metadata`.
pub fn check(released: &Value, today: &Value) -> Result<()> {
    let (released, today) = (&released["features"], &today["features"]);
    for (name, enabled) in released.as_object().into_iter().flatten().filter(|(name, _)| is_public(name)) {
        let still_enabled = today[name].as_array();
        ensure!(still_enabled.is_some(), "the feature `{name}` is gone");
        // The crate's own features only: which dependencies a feature needs is not API.
        let enabled = enabled.as_array().into_iter().flatten().filter_map(Value::as_str);
        for other in enabled.filter(|other| released.get(other).is_some() && is_public(other)) {
            ensure!(
                still_enabled.is_some_and(|now| now.contains(&other.into())),
                "the feature `{name}` no longer enables `{other}`"
            );
        }
    }
    Ok(())
}
