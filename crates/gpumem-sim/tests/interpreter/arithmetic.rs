use super::*;

/// Each line is instructions that leave a result in `%r0` or `%d0`, then `=>` and its bits.
#[track_caller]
fn check(cases: &str) {
    for case in cases.trim().lines() {
        let (code, expected) = case.split_once(" => ").unwrap();
        let store = if code.contains("%d0") { "st.b64 [%out], %d0;" } else { "st.b32 [%out], %r0;" };
        let bus = run(1, "", &format!("{code}; {store}")).unwrap();
        assert_eq!(
            format!("{:x}", u64::from_le_bytes(*bus.memory.first_chunk().unwrap())),
            expected,
            "{code}"
        );
    }
}

#[test]
fn integers_wrap_widen_and_saturate() {
    check(
        "mul.hi.s32 %r0, -2, 3 => ffffffff
         mul.hi.u64 %d0, -1, -1 => fffffffffffffffe
         mad.wide.s32 %d0, -2, 3, 1 => fffffffffffffffb
         mul24.lo.s32 %r0, 0x1ffffff, 2 => fffffffe
         add.sat.s32 %r0, 0x7fffffff, 1 => 7fffffff
         div.s32 %r0, 0x80000000, -1 => 80000000
         div.u32 %r0, 1, 0 => ffffffff
         rem.s32 %r0, -7, 2 => ffffffff
         sad.s32 %r0, -1, 2, 10 => d
         dp4a.s32.u32 %r0, 0xff02, 0xff03, 0 => ffffff07
         add.s32 %r1, -1, 2; cvt.u64.u32 %d0, %r1 => 1",
    );
}

#[test]
fn carries_and_borrows_chain() {
    check(
        "add.cc.u32 %r1, -1, 1; addc.cc.u32 %r1, -1, 0; addc.u32 %r0, 1, 1 => 3
         sub.cc.u64 %d1, 0, 1; subc.u64 %d0, 5, 1 => 3
         mad.lo.cc.u32 %r1, -1, 1, 1; madc.hi.u32 %r0, -1, 2, 0 => 2",
    );
}

#[test]
fn shifts_and_fields_clamp() {
    check(
        "shl.b32 %r0, 1, 32 => 0
         shr.s32 %r0, -8, 99 => ffffffff
         shr.u32 %r0, -8, 1 => 7ffffffc
         shf.l.wrap.b32 %r0, 0x80000000, 1, 33 => 3
         shf.r.clamp.b32 %r0, 1, 2, 40 => 2
         bfe.s32 %r0, 0x80000000, 28, 8 => fffffff8
         bfe.u32 %r0, 0x80000000, 28, 8 => 8
         bfi.b32 %r0, 0xff, 0, 28, 8 => f0000000
         bfind.s32 %r0, -5 => 2
         clz.b32 %r0, 0 => 20
         brev.b32 %r0, 1 => 80000000
         prmt.b32 %r0, 0x80, 0x11, 0x1840 => ff1180
         lop3.b32 %r0, 0xf0, 0xcc, 0xaa, 0x96 => 96
         mov.b64 %d1, {1, 2}; mov.b64 {%r1, %r2}, %d1; mov.b64 %d0, {%r2, %r1} => 100000002",
    );
}

#[test]
fn floats_round_as_asked() {
    check(
        "add.rp.f32 %r0, 1.0, 1e-30 => 3f800001
         add.rz.f64 %d0, 1.0, -1e-300 => 3fefffffffffffff
         add.rm.f32 %r0, 1.0, -1.0 => 80000000
         mul.rz.f32 %r0, 1e30, 1e30 => 7f7fffff
         fma.rn.f32 %r0, 0f3F800001, 0f3F800001, 0fBF800002 => 28800000
         fma.rm.f64 %d0, 1e-200, -1e-200, 1.0 => 3fefffffffffffff
         rcp.rz.f32 %r0, 3.0 => 3eaaaaaa
         sqrt.rz.f64 %d0, 2.0 => 3ff6a09e667f3bcc
         sqrt.rp.f32 %r0, 2.0 => 3fb504f4
         fma.rn.f16x2 %r0, 0x40003c00, 0x40004000, 0x3c003c00 => 45004200",
    );
}

#[test]
fn floats_follow_the_rules_for_nan_zero_and_subnormals() {
    check(
        "add.f32 %r0, 0fFFC00001, 1.0 => 7fffffff
         div.rn.f64 %d0, 0.0, 0.0 => fff8000000000000
         add.sat.f32 %r0, 0f7FC00000, 1.0 => 0
         add.sat.f32 %r0, 1.0, 1.0 => 3f800000
         mul.ftz.f32 %r0, 0f80000001, 1e30 => 80000000
         min.f32 %r0, 0f7FC00000, 1.0 => 3f800000
         max.NaN.f32 %r0, 1.0, 0f7FC00000 => 7fffffff
         min.f32 %r0, 0.0, -0.0 => 80000000
         set.ne.u32.f32 %r0, 0f7FC00000, 1.0 => 0
         setp.ltu.f32 %p0|%p1, 0f7FC00000, 1.0; set.eq.and.f32.s32 %r0, 1, 1, !%p1 => 3f800000",
    );
}

#[test]
fn conversions_round_and_saturate() {
    check(
        "cvt.rni.s32.f32 %r0, 2.5 => 2
         cvt.rzi.s32.f32 %r0, 1e20 => 7fffffff
         cvt.rzi.u32.f64 %r0, -1.0 => 0
         cvt.rzi.s32.f32 %r0, 0f7FC00000 => 0
         cvt.rzi.s64.f32 %d0, 0f7FC00000 => 8000000000000000
         cvt.rz.f32.u64 %r0, -1 => 5f7fffff
         cvt.rmi.f32.f32 %r0, -0.5 => bf800000
         cvt.s32.s8 %r0, 0x80 => ffffff80
         cvt.sat.u8.s32 %r0, 300 => ff
         cvt.rn.f16.f32 %r0, 65520.0 => 7c00
         cvt.f32.f16 %r0, 0x0001 => 33800000
         cvt.rn.bf16x2.f32 %r0, 1.0, 2.0 => 3f804000",
    );
}

/// A whole warp takes an instruction's quick form, and a single thread its general formula.
#[test]
fn the_quick_forms_agree_with_the_general_ones() {
    let comparisons = ["eq", "ne", "lt", "le", "gt", "ge"].into_iter().flat_map(|comparison| {
        [("s32", 'r'), ("u32", 'r'), ("s64", 'd'), ("u64", 'd')].map(|(ty, register)| {
            format!("setp.{comparison}.{ty} %p0, %{register}1, %{register}2; selp.b32 %r0, 7, 9, %p0")
        })
    });
    let others = "add.s32 %r0, %r1, %r2 | sub.u64 %d0, %d1, %d2 | mul.lo.s32 %r0, %r1, %r2 | mad.lo.s64 %d0, %d1, %d2, %d2 \
        | mul.wide.u32 %d0, %r1, %r2 | mul.wide.s32 %d0, %r1, %r2 | cvt.u64.u32 %d0, %r1 | cvt.s64.s32 %d0, %r1 \
        | cvt.u32.u64 %r0, %d1 | and.b32 %r0, %r1, %r2 | or.b64 %d0, %d1, %d2 | xor.b32 %r0, %r1, %r2 \
        | shl.b32 %r0, %r1, %r2 | shl.b64 %d0, %d1, %r2 | shr.u32 %r0, %r1, %r2 | add.f32 %r0, %r1, %r2 \
        | sub.f32 %r0, %r1, %r2 | mul.f32 %r0, %r1, %r2 | fma.rn.f32 %r0, %r1, %r2, %r1 \
        | sub.s32 %r3, %r1, %r2; shr.u32 %r4, %r3, 1; mul.wide.u32 %d0, %r3, %r4";
    let edges = [
        0,
        1,
        31,
        32,
        64,
        0x3f80_0001,
        0x7f80_0000,
        0x7fc0_0001,
        0x8000_0000,
        0xffff_ffff,
        1 << 63,
        u64::MAX,
    ];
    for code in comparisons.chain(others.split('|').map(String::from)) {
        for (a, b) in edges.iter().flat_map(|a| edges.map(|b| (a, b))) {
            let body = format!(
                "mov.b64 %d0, 0; mov.b32 %r0, 0; mov.b64 %d1, {a}; mov.b64 %d2, {b}; mov.b64 {{%r1, _}}, %d1; \
                 mov.b64 {{%r2, _}}, %d2; {code}; st.b64 [%out], %d0; st.b32 [%out+8], %r0;"
            );
            let [general, quick] = [1, 32].map(|threads| run(threads, "", &body).unwrap().words(3));
            assert_eq!(quick, general, "{code} on {a:x} and {b:x}");
        }
    }
}

#[test]
fn masks_permutations_and_video_instructions_follow_the_isa() {
    check(
        "bmsk.clamp.b32 %r0, 4, 8 => ff0
         szext.wrap.s32 %r0, 0x180, 8 => ffffff80
         szext.wrap.u32 %r0, 0x180, 8 => 80
         prmt.b32.f4e %r0, 0x33221100, 0x77665544, 1 => 44332211
         prmt.b32.b4e %r0, 0x33221100, 0x77665544, 0 => 55667700
         prmt.b32.rc8 %r0, 0x33221100, 0x77665544, 2 => 22222222
         prmt.b32.rc16 %r0, 0x33221100, 0x77665544, 1 => 33223322
         vabsdiff4.u32.u32.u32.add %r0, 0x01ff0005, 0x03000002, 10 => 10e
         vadd4.u32.u32.u32.sat %r0, 0x01ff0005, 0x03020002, 0 => 4ff0007
         vmin2.s32.s32.s32 %r0, 0xffff0005, 0x00010002, 0 => ffff0002
         cvt.rna.tf32.f32 %r0, 0f3F801000 => 3f802000",
    );
}
