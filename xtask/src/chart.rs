//! `cargo xtask chart`: the picture in `docs/performance.md`, from the benchmark's JSON.

use std::fmt::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::Value;
use xshell::Shell;

/// The rows in which raw does the same job, and in a time that fits the scale.
const ROWS: &[&str] = &[
    "launch",
    "launch_rotating",
    "launch_threads",
    "alloc_device",
    "copy_mapped",
    "peek",
    "channel_to_host",
    "pipeline",
    "reply",
    "reply_16",
    "service",
    "service_16",
    "graph_replay",
    "graph_while",
    "arena_download",
];
const CONTENDERS: [(&str, &str); 2] = [("gpumem", "#1f6fb2"), ("cudarc", "#c77718")];
const LEFT: f64 = 140.0;
const TOP: usize = 60;
const ROW_HEIGHT: usize = 30;
/// The width of raw's time.
const SCALE: f64 = 200.0;

#[derive(clap::Args)]
pub struct Options {
    /// What `bench --json` wrote.
    json: PathBuf,
}

pub fn run(shell: &Shell, options: &Options) -> Result<()> {
    let report: Value = serde_json::from_slice(&std::fs::read(&options.json)?)?;
    let (device, bottom) = (report["device"].as_str().context("no device")?, TOP + ROW_HEIGHT * ROWS.len());
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{height}" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="white"/>
<text x="10" y="22" font-size="15">Time as a multiple of hand-written driver calls, on an {device}. Shorter is better.</text>
<path d="M{raw} {TOP}V{bottom}" stroke="#888" stroke-dasharray="3"/><text x="{raw}" y="52" text-anchor="middle">raw</text>
"##,
        height = bottom + 10,
        raw = LEFT + SCALE,
    );
    for (name, top) in ROWS.iter().zip((TOP..).step_by(ROW_HEIGHT)) {
        let mut rows = report["rows"].as_array().into_iter().flatten();
        let row = rows.find(|row| row["name"] == *name).with_context(|| format!("no row `{name}`"))?;
        writeln!(svg, r#"<text x="{}" y="{}" text-anchor="end">{name}</text>"#, LEFT - 8.0, top + 11)?;
        for ((who, colour), y) in CONTENDERS.into_iter().zip([top, top + 13]) {
            let Some((own, raw)) = row[who].as_f64().zip(row["raw"].as_f64()) else { continue };
            let ratio = if row["unit"] == "us" { own / raw } else { raw / own };
            let width = ratio * SCALE;
            writeln!(svg, r#"<rect x="{LEFT}" y="{y}" width="{width:.0}" height="12" fill="{colour}"/>"#)?;
            writeln!(
                svg,
                r#"<text x="{:.0}" y="{}" fill="{colour}">{who} {ratio:.2}</text>"#,
                LEFT + width.max(SCALE) + 6.0,
                y + 11
            )?;
        }
    }
    Ok(shell.write_file("docs/speed.svg", svg + "</svg>\n")?)
}
