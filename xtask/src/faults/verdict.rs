//! How a run with a failed call may end.

use super::run::{Run, Site};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ending {
    Success,
    Error,
    /// Either of those, with a leak that is allowed.
    Leak,
    /// With this run's timing, the call was never made.
    NotReached,
    Wrong,
}

/// The context that `audio_threads` makes for itself, and does not destroy after an error.
const EXAMPLES_OWN: &str = "the context of device 1 ";

pub fn judge(site: &Site, run: &Run) -> Result<Ending, &'static str> {
    if run.stderr.contains("panicked at") {
        return Err("it panicked, or found wrong data");
    }
    let ending = match run.code.filter(|_| run.has("end")) {
        Some(0) => Ending::Success,
        Some(1) if run.stderr.contains("Error: ") => Ending::Error,
        _ => return Err("it crashed or hung"),
    };
    if run.has_mistakes() {
        return Err("the simulator caught a mistake");
    }
    if !run.has("failed") {
        return if run.is_clean() {
            Ok(Ending::NotReached)
        } else {
            Err("it went wrong with no failed call")
        };
    }
    match run.said("Leak").filter(|leak| !leak.starts_with(EXAMPLES_OWN)).count() {
        0 => Ok(ending),
        1 if is_release(site) => Ok(Ending::Leak),
        _ => Err("it leaked more than the object whose release failed"),
    }
}

/// Whether the call frees something, or prepares for that.
fn is_release(site: &Site) -> bool {
    ["Drop>::drop", "Entry::destroy", "Pieces::retire", "RetirementQueue::release"]
        .iter()
        .any(|function| site.stack.contains(function))
}
