//! Input that would take a careless parser's stack, memory or time.

use std::time::{Duration, Instant};

use gpumem::sim::Profile;

use crate::support::*;

const HEADER: &str = ".version 8.0\n.target sm_70\n.address_size 64\n";
/// Far more than any needs, even on a busy machine.
const QUICK: Duration = Duration::from_secs(10);

fn load(items: &str) -> Result<Vec<String>> {
    let (rig, start) = (Rig::simulated(Profile::default())?, Instant::now());
    let names =
        rig.gpu.load(&[HEADER, items].concat()).map(|module| module.kernel_names().map(Into::into).collect());
    assert!(start.elapsed() < QUICK, "it took {:?}", start.elapsed());
    names
}

#[track_caller]
fn assert_refused(items: &str, part: &str) {
    let message = fails!(load(items), ErrorKind::InvalidCode { .. });
    assert!(message.contains(part) && message.len() < 1000, "{message}");
}

fn kernel(body: &str) -> String {
    format!(".entry k() {{ .reg .b32 %r<2>; {body} }}")
}

fn numbered(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect()
}

#[test]
fn deep_nesting_is_refused() {
    let deep = |open: &str| open.repeat(200_000);
    assert_refused(&kernel(&deep("{")), "nest too deeply");
    assert_refused(&kernel(&format!("mov.b32 %r0, {};", deep("{"))), "expected");
    assert_refused(&kernel(&format!("ld.u32 %r0, {};", deep("["))), "expected");
    assert_refused(&format!(".global .u32 x[1] = {};", deep("{")), "expected");
    assert_refused(&format!(".global .u64 x = {};", deep("generic(")), "expected");
    assert_refused(&format!(".entry k{}", deep("(")), "expected");
}

#[test]
fn huge_arrays_are_refused() {
    assert_refused(".global .b8 x[18446744073709551615];", "a number up to");
    assert_refused(".global .u64 x[65536][65536][65536][65536];", "a number up to");
    assert_refused(".entry k(.param .b8 x[4294967295]) {}", "frame");
    assert_refused(&kernel(".local .b8 x[4294967295];"), "frame");
    assert_refused(&kernel(".shared .b8 x[4294967295]; mov.u32 %r0, x;"), "shared memory");
    let together = numbered(1000, |n| format!(".global .b8 x{n}[4294967295];"));
    assert!(fails!(load(&together), ErrorKind::Driver { .. }).contains("OUT_OF_MEMORY"));
}

#[test]
fn registers_cost_nothing_until_they_are_used() -> Result<()> {
    assert_eq!(load(&kernel(".reg .b32 %x<4294967295>; mov.u32 %x4294967294, 1;"))?, ["k"]);
    assert_refused(&kernel(".reg .b32 %x<4294967296>;"), "a number up to");
    Ok(())
}

#[test]
fn a_huge_initialiser_must_fit_its_variable() {
    assert_refused(&format!(".global .u64 x[2] = {{{}1}};", "1,".repeat(500_000)), "too long");
}

#[test]
fn huge_text_is_refused_and_not_quoted() {
    assert_refused(&" ".repeat(64 * MIB), "bytes long");
    assert_refused(&"x".repeat(4 * MIB), "unsupported directive");
    assert_refused(&kernel(&format!("mov.u32 %r0, {};", "9".repeat(4 * MIB))), "expected a number");
    assert_refused(&numbered(10_000, |n| format!(".entry k{n}() {{}}")), "functions");
}

#[test]
fn a_list_of_branch_targets_cannot_be_multiplied_without_end() {
    let list = format!("l: list: .branchtargets {}l;", "l,".repeat(4095));
    assert_refused(&kernel(&(list + &"brx.idx %r0, list;".repeat(100_000))), "branch targets in all");
    let label = "l".repeat(MIB);
    let list = format!("{label}: list: .branchtargets {label};");
    assert_refused(&kernel(&(list + &"brx.idx %r0, list;".repeat(100_000))), "over 256 bytes");
}

#[test]
fn a_dense_call_graph_under_many_kernels_is_refused() {
    let functions =
        numbered(400, |n| format!(".func f{n}() {{ {} }}", numbered(n, |m| format!("call f{m};"))));
    let kernels = numbered(7000, |n| format!(".entry k{n}() {{ call f399; }}"));
    assert_refused(&(functions + &kernels), "too many calls");
}

#[test]
fn parameters_in_rare_notations_have_the_drivers_sizes() -> Result<()> {
    let rig = Rig::simulated(Profile::default())?;
    for parameter in [".b8 x[010]", ".b8 x[0x8]", ".v2 .b32 x", ".b16 x[2][2]"] {
        let module = rig.gpu.load(&format!("{HEADER} .entry k(.param {parameter}) {{}}"))?;
        // SAFETY: it takes eight bytes, and does nothing.
        unsafe { module.kernel::<(u64,)>("k") }?;
    }
    Ok(())
}
