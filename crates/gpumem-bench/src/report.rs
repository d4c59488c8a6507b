//! The table and the JSON.

use std::fmt;

use gpumem::DeviceInfo;
use serde_json::{Value, json};

#[derive(Clone, Copy)]
pub enum Unit {
    Microseconds,
    /// Of this many bytes in each sample.
    GigabytesPerSecond(usize),
    /// Of this many things in each sample.
    MillionsPerSecond(usize),
    /// The samples are sizes, not times.
    Mebibytes,
}

pub struct Row {
    /// Only a suffix, until the job's name is put before it.
    pub name: String,
    unit: &'static str,
    /// The median, and the 99th percentile of slowness, for gpumem, raw and cudarc.
    figures: [Option<(f64, f64)>; 3],
}

impl Row {
    pub fn new(unit: Unit, microseconds: [Vec<f64>; 3]) -> Self {
        let convert = |time: f64| match unit {
            Unit::Microseconds | Unit::Mebibytes => time,
            Unit::GigabytesPerSecond(bytes) => bytes as f64 / time / 1e3,
            Unit::MillionsPerSecond(count) => count as f64 / time,
        };
        let figures = microseconds.map(|mut times| {
            times.sort_by(f64::total_cmp);
            Some((convert(*times.get(times.len() / 2)?), convert(times[times.len() * 99 / 100])))
        });
        let unit = match unit {
            Unit::Microseconds => "us",
            Unit::GigabytesPerSecond(_) => "GB/s",
            Unit::MillionsPerSecond(_) => "M/s",
            Unit::Mebibytes => "MiB",
        };
        Self { name: String::new(), unit, figures }
    }

    pub fn named(self, name: String) -> Self {
        Self { name, ..self }
    }
}

pub fn print_heading(device: &DeviceInfo) {
    println!("{}, driver for CUDA {}. Medians, with p99 in brackets.", device.name, device.driver_version);
    println!(
        "{:<32}{:<5}{:>22}{:>22}{:>22}{:>9}{:>9}",
        "row", "unit", "gpumem", "raw", "cudarc", "/ raw", "/ cudarc"
    );
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:<32}{:<5}", self.name, self.unit)?;
        for figure in self.figures {
            let cell = figure.map(|(median, p99)| {
                let digits = if median < 100.0 { 3 } else { 0 };
                format!("{median:.digits$} ({p99:.digits$})")
            });
            write!(f, "{:>22}", cell.unwrap_or_default())?;
        }
        for other in &self.figures[1..] {
            let ratio = self.figures[0].zip(*other).map(|(ours, theirs)| format!("{:.3}", ours.0 / theirs.0));
            write!(f, "{:>9}", ratio.unwrap_or_default())?;
        }
        Ok(())
    }
}

pub fn json(device: &DeviceInfo, rows: &[Row]) -> Value {
    let rows = rows.iter().map(|row| {
        let [gpumem, raw, cudarc] = row.figures.map(|figure| figure.map(|(median, _)| median));
        json!({ "name": row.name, "unit": row.unit, "gpumem": gpumem, "raw": raw, "cudarc": cudarc })
    });
    json!({ "device": device.name, "driver": device.driver_version.to_string(), "rows": rows.collect::<Value>() })
}
