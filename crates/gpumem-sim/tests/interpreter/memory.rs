use super::*;

/// A global variable that holds a C string.
fn string(name: &str, text: &str) -> String {
    let bytes: String = text.bytes().map(|byte| format!("{byte}, ")).collect();
    format!(".global .b8 {name}[] = {{{bytes}0}};")
}

#[test]
fn accesses_outside_a_space_name_it_and_the_thread() {
    let shared = ".shared .align 4 .b8 tile[8];";
    let past_end = "mov.u32 %r0, tile; mad.lo.s32 %r0, %t, 4, %r0;\nst.shared.u32 [%r0], 1;";
    let message = "offset 8 in 8 bytes of shared memory (PTX line 3, block [0, 0, 0], thread [2, 0, 0])";
    assert_faults(run(3, shared, past_end), FaultKind::IllegalAddress, message);
    assert_faults(run(1, shared, "ld.shared.u32 %r0, [tile+2];"), FaultKind::Misaligned, "shared");
    let local = ".local .u32 x; cvta.local.u64 %d0, x; ld.u32 %r0, [%d0+-4];";
    assert_faults(run(1, "", local), FaultKind::IllegalAddress, "local");
    assert_faults(run(1, "", "ld.param.u32 %r0, [out+8];"), FaultKind::IllegalAddress, "param");
    assert_faults(
        run(1, "", "cvta.param.u64 %d0, out; st.u32 [%d0], 0;"),
        FaultKind::IllegalAddress,
        "param",
    );
}

#[test]
fn fresh_shared_and_local_memory_is_not_zero() {
    let body = ".shared .u32 s; .local .u32 l; ld.shared.u32 %r0, [s]; ld.local.u32 %r1, [l];
                st.v2.u32 [%out], {%r0, %r1};";
    assert!(!run(1, "", body).unwrap().words(2).contains(&0));
}

#[test]
fn dynamic_shared_memory_follows_the_static_memory_that_a_kernel_uses() {
    let declarations = ".shared .u64 unused; .shared .u32 used; .extern .shared .align 16 .b8 rest[];";
    let body =
        "st.shared.u32 [used], 1; st.shared.u32 [rest], 2; ld.shared.u32 %r0, [used]; st.u32 [%out], %r0;";
    let (mut launch, bus) = prepare(&module(declarations, body), 1, 1);
    assert_eq!(launch.program.kernels[0].static_shared_bytes, 4);
    launch.dynamic_shared_bytes = 4;
    assert_eq!(finish((launch, bus)).unwrap().words(1), [1]);
}

#[test]
fn a_release_fences_first_and_a_failed_swap_stores_nothing() {
    let body = "st.release.sys.u32 [%out], 1; atom.cas.b32 %r0, [%out], 0, 2; membar.cta;
                atom.acq_rel.gpu.inc.u32 %r0, [%out], 1;";
    let bus = run(1, "", body).unwrap();
    assert_eq!(bus.log, ["fence System", "strong store", "fence Block", "fence Gpu", "strong store"]);
    assert_eq!(bus.words(1), [0]);
}

const FACTORIAL: &str = "
    .func (.param .b32 result) factorial(.param .b32 n) {
        .reg .b32 %r<2>; .reg .pred %p;
        ld.param.b32 %r0, [n]; setp.eq.u32 %p, %r0, 1; @%p bra done;
        { .param .b32 a; .param .b32 b; sub.s32 %r1, %r0, 1; st.param.b32 [a], %r1;
          call.uni (b), factorial, (a); ld.param.b32 %r1, [b]; }
        mul.lo.s32 %r0, %r0, %r1;
        done: st.param.b32 [result], %r0; ret;
    }
    .global .u64 table[1] = {factorial};";

fn factorial(n: u32) -> Result<TestBus, Fault> {
    let body = format!(
        ".param .b32 a; .param .b32 b; st.param.b32 [a], {n}; ld.global.u64 %d0, [table];
         shape: .callprototype (.param .b32 _) _ (.param .b32 _);
         call (b), %d0, (a), shape; ld.param.b32 %r0, [b]; st.u32 [%out], %r0;"
    );
    run(1, FACTORIAL, &body)
}

#[test]
fn calls_recurse_until_the_stack_overflows() {
    assert_eq!(factorial(5).unwrap().words(1), [120]);
    assert_faults(factorial(0), FaultKind::StackOverflow, "stack overflow");
}

#[test]
fn malloc_and_free_reach_the_bus() {
    let externs = ".extern .func (.param .b64 r) malloc(.param .b64 n); .extern .func free(.param .b64 p);";
    let body = ".param .b64 a; st.param.b64 [a], 24; call (a), malloc, (a); call free, (a);";
    assert_eq!(run(1, externs, body).unwrap().log, ["malloc 24", "free 0x18000"]);
}

#[test]
fn printf_formats_as_c_does() {
    let declarations = string("format", "%04d|%#llx|%-4s|%+.2f|%e|%g|%g|%a|%c%%")
        + &string("word", "hi")
        + ".global .u64 values[] = {-7, 255, generic(word), 0d3FF8000000000000, 0d4059000000000000,
               0d4059000000000000, 0d3EB0C6F7A0B5ED8D, 0d3FF8000000000000, 65};
           .extern .func (.param .b32 r) vprintf(.param .b64 f, .param .b64 v);";
    let body = ".param .b64 f; .param .b64 v; .param .b32 r; mov.u64 %d0, format; mov.u64 %d1, values;
                st.param.b64 [f], %d0; st.param.b64 [v], %d1; call (r), vprintf, (f, v);";
    assert_eq!(
        run(1, &declarations, body).unwrap().log,
        ["-007|0xff|hi  |+1.50|1.000000e+02|100|1e-06|0x1.8p+0|A%"]
    );
}

#[test]
fn a_failed_assertion_quotes_its_condition() {
    let declarations = string("text", "x < 1")
        + ".extern .func __assertfail(.param .b64 a, .param .b64 b, .param .b32 c, .param .b64 d, .param .b64 e);";
    let body = ".param .b64 a; .param .b32 n; mov.u64 %d0, text; st.param.b64 [a], %d0; st.param.b32 [n], 7;
                call __assertfail, (a, a, n, a, a);";
    assert_faults(run(1, &declarations, body), FaultKind::Assert, "assertion `x < 1` failed");
}
