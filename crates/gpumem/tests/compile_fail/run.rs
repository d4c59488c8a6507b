//! Attempts on memory safety that must not compile, each pinned to its error by the `.stderr` file beside it.
//! `tests/device/soundness` has the attempts that do compile.
//!
//! The files were recorded with Rust 1.95 and without the `rust-src` component, with which errors quote the
//! standard library. So `cargo xtask ci` runs this, and `cargo xtask test`, which must pass with any compiler, does
//! not. When a new compiler rewords an error, run this with `TRYBUILD=overwrite` and read the difference.

#[test]
fn unsound_programs_fail_with_their_own_errors() {
    let cases = trybuild::TestCases::new();
    cases.pass("pass/*.rs");
    cases.compile_fail("borrows/*.rs");
    cases.compile_fail("types/*.rs");
    cases.compile_fail("assertions/*.rs");
}
