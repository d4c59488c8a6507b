//! The releases that have users, and their files.

use std::path::PathBuf;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

pub const RELEASES: &[Release] = &[Release {
    commit: "cf855d1",
    left_out: &[
        (
            "device::overlap::a_full_stream_holds_up_no_poll_and_no_drop",
            "it waits for `try_host` to refuse an array that a blocked launch only reads, which now succeeds",
        ),
        (
            "device::live::overlap::arrays_come_and_go_and_frees_are_put_off",
            "it asserts that mapped arrays cannot be freed beside a resident kernel, and now they are",
        ),
        (
            "simulated::catches::a_deadlock_in_a_blocking_call_or_in_polling",
            "it expects a load to wait inside `cuModuleLoadDataEx`, where it held up other threads; it now polls first",
        ),
        (
            "simulated::catches::an_unsupported_instruction",
            "it expects the simulator to refuse a whole module for one instruction; it now refuses only that kernel",
        ),
        (
            "simulated::devices::peer_access_is_turned_on_once_where_it_exists",
            "it counts one `cuMemPoolSetAccess` for each card, and a card now has two pools",
        ),
    ],
}];

pub struct Release {
    pub commit: &'static str,
    /// Its tests that pin a refusal which now succeeds, or that pin internals. Each has its name, such
    /// as `device::kernels::some_test`, and then the reason.
    pub left_out: &'static [(&'static str, &'static str)],
}

impl Release {
    /// Writes a fresh copy of the release's files for one part of the check, and returns its folder.
    ///
    /// The files have the commit's date, so cargo does not rebuild what it built from an earlier copy.
    pub fn extract(&self, shell: &Shell, part: &str) -> Result<PathBuf> {
        let commit = self.commit;
        let folder = shell.current_dir().join("target/compat").join(commit).join(part);
        shell.remove_path(&folder)?;
        shell.create_dir(&folder)?;
        let archive = folder.with_extension("tar");
        cmd!(shell, "git archive --output {archive} {commit}").quiet().run().with_context(|| {
            format!(
                "git cannot read {commit}; use a full clone, or run `git fetch --unshallow` in a shallow one"
            )
        })?;
        cmd!(shell, "tar -xf {archive} -C {folder}").quiet().run()?;
        Ok(folder)
    }
}
