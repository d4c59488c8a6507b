//! Attempts on memory safety that must not compile, each pinned to its error by the `.stderr` file beside it.
//! `tests/device/soundness` has the attempts that do compile.
//!
//! When a new compiler rewords an error, run this with `TRYBUILD=overwrite` and read the difference.

use std::path::Path;
use std::process::Command;

#[test]
fn unsound_programs_fail_with_their_own_errors() {
    let cases = trybuild::TestCases::new();
    cases.pass("pass/*.rs");
    cases.compile_fail("borrows/*.rs");
    cases.compile_fail("types/*.rs");
    if has_rust_src() {
        eprintln!(
            "Left out `assertions`: with the rust-src component, their errors quote the standard library."
        );
    } else {
        cases.compile_fail("assertions/*.rs");
    }
}

fn has_rust_src() -> bool {
    let sysroot = Command::new("rustc").args(["--print", "sysroot"]).output().unwrap().stdout;
    Path::new(String::from_utf8(sysroot).unwrap().trim()).join("lib/rustlib/src/rust/library").exists()
}
