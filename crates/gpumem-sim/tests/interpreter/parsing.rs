use super::*;

#[track_caller]
fn assert_refused(declarations: &str, body: &str, line: usize, part: &str) {
    let error = Program::parse(&module(declarations, body)).unwrap_err();
    assert!(error.line == line && error.message.contains(part), "{error}");
}

#[test]
fn what_the_simulator_lacks_limits_only_the_kernels_that_reach_it() {
    let declarations = ".func sample() { .reg .b32 r; .reg .b64 d; tex.1d.v4.s32.s32 {r}, [d]; } \
        .entry other() { ret; }";
    for (body, part) in
        [("call sample;", "`tex.1d.v4.s32.s32` at PTX line 1"), ("\nmov.u32 %r0, %envreg3;", "`%envreg3`")]
    {
        let program = Program::parse(&module(declarations, body)).unwrap();
        let [other, test] = [0, 1].map(|kernel| program.kernels[kernel].limit.as_deref());
        assert!(other.is_none() && test.is_some_and(|limit| limit.contains(part)), "{other:?} {test:?}");
    }
}

#[test]
fn a_mistake_is_named_with_its_line() {
    assert_refused("", "mov.u32 %r8, 0;", 2, "`%r8`");
    assert_refused("", "bra nowhere;\nret;", 2, "`nowhere`");
    assert_refused(".extern .func cudaLaunchDevice();", "", 1, "`cudaLaunchDevice`");
    assert_refused(".func missing();", "", 1, "`missing`");
    assert_refused(".alias a, b;", "", 1, "`.alias`");
}

#[test]
fn a_target_is_an_architecture_with_options() {
    let parses = |target| Program::parse(&HEADER.replace("sm_70", target)).is_ok();
    let targets = ["compute_70", "sm_90a, texmode_independent, debug", "gfx900", "sm_70, fast"];
    assert_eq!(targets.map(parses), [true, true, false, false]);
}

#[test]
fn oversized_and_deeply_nested_input_is_refused() {
    assert_refused("", &"{".repeat(100_000), 2, "nest too deeply");
    assert_refused("", ".local .b8 x[1000000];", 2, "frame");
    assert_refused(".global .u64 x[4294967295][4294967295];", "", 1, "a number up to");
}

#[test]
fn damaged_text_never_panics() {
    let text = module(
        ".file 1 \"é\"\n.global .u8 x[2] = {0xff(generic(x)+1), 2}; /* é */",
        "{ .reg.b16 h; l: @!%p0 bra l; mov.b32 {h, _}, %r0; } ld.v2.f32 {%r0, %r1}, [x+-4]; add.f32 %r0, 0f3F800000, 1e-3;",
    );
    assert!(Program::parse(&text).is_ok());
    for (at, character) in text.char_indices() {
        let (before, after) = (&text[..at], &text[at + character.len_utf8()..]);
        assert!(Program::parse(before).is_err() || !before.contains(".entry"));
        for damage in ["", "é", "\"", "0", ".", "{", "}", ",", "-"] {
            let _ = Program::parse(&[before, damage, after].concat());
        }
    }
}

#[test]
fn parameters_are_aligned_and_bounds_are_read() {
    let kernel = ".entry k(.param .u8 a, .param .align 16 .b8 b[20], .param .u64 .ptr .align 1 c)
                  .maxntid 16, 4, 1 { .local .b8 x[12]; }";
    let program = Program::parse(&format!("{HEADER} {kernel}")).unwrap();
    let kernel = &program.kernels[0];
    assert_eq!(kernel.parameters, [0..1, 16..36, 40..48]);
    assert_eq!((program.version, kernel.max_threads, kernel.local_bytes), ((8, 0), 64, 12));
}

#[test]
fn initialisers_hold_addresses_and_end_in_zeros() {
    let text = module(".const .u32 a; .global .u16 b[3] = {generic(a)+4, 0xff00(a)};", "");
    let mut bytes = [9; 6];
    Program::parse(&text).unwrap().initialise(1, &[0x1200, 0], &mut bytes);
    assert_eq!(bytes, [4, 0x12, 0x12, 0, 0, 0]);
}

#[test]
fn inner_scopes_shadow_registers_and_labels() {
    let body = "mov.u32 %r0, 1; { .reg .b32 %r0; bra end; trap; end: mov.u32 %r0, 2; }
                list: .branchtargets wrong, end; brx.idx %r0, list; wrong: trap; end: st.u32 [%out], %r0;";
    assert_eq!(run(1, "", body).unwrap().words(1), [1]);
}
