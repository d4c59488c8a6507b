//! One run of an example, and what `gpumem/src/device/sweep.rs` says in it.

use std::io;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail};

pub const VARIABLE: &str = "GPUMEM_TEST_FAULT";
/// Well beyond the simulator's own wait before it reports a deadlock.
const HANG: Duration = Duration::from_secs(60);

pub struct Run {
    /// `None` if it crashed, or hung and was killed.
    pub code: Option<i32>,
    pub stderr: String,
}

/// An entry point with one call stack.
pub struct Site {
    pub id: u64,
    pub calls: u64,
    pub entry: String,
    /// Our functions on it, innermost first.
    pub stack: String,
}

impl Run {
    pub fn of(program: &Path, order: &str) -> Result<Self> {
        let mut command = Command::new(program);
        command.env("GPUMEM_DRIVER", "sim").env(VARIABLE, order);
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
        let (pipe, (sender, closed)) = (child.stderr.take().context("it has no pipe")?, mpsc::channel());
        thread::spawn(move || sender.send(io::read_to_string(pipe)));
        let stderr = match closed.recv_timeout(HANG) {
            Ok(stderr) => stderr?,
            Err(_) => child.kill().map(|()| closed.recv())???,
        };
        Ok(Self { code: child.wait()?.code(), stderr })
    }

    /// The rest of each line that has this tag.
    pub fn said<'a>(&'a self, tag: &'a str) -> impl Iterator<Item = &'a str> {
        // Another thread may have been half way through a line.
        self.stderr
            .lines()
            .filter_map(move |line| Some(line.split_once("sweep\t")?.1.strip_prefix(tag)?.trim_start()))
    }

    pub fn has(&self, tag: &str) -> bool {
        self.said(tag).next().is_some()
    }

    /// Whether the simulator caught anything but a leak.
    pub fn has_mistakes(&self) -> bool {
        self.said("").any(|line| !["site", "failed", "end", "Leak"].iter().any(|tag| line.starts_with(tag)))
    }

    pub fn is_clean(&self) -> bool {
        self.code == Some(0) && self.has("end") && !self.has_mistakes() && !self.has("Leak")
    }

    pub fn sites(&self) -> Result<Vec<Site>> {
        let read = |line: &str| {
            let [id, calls, entry, stack] = line.split('\t').collect::<Vec<_>>()[..] else {
                bail!("`{line}` is not a site");
            };
            Ok(Site { id: id.parse()?, calls: calls.parse()?, entry: entry.into(), stack: stack.into() })
        };
        self.said("site").map(read).collect()
    }
}
