//! The forms of `cvt`, from `mode.ty` to `mode.other`.

use super::{Mode, Round, Type, float};

/// Of the types in a conversion, `.ftz` concerns only `f32`.
fn side(mode: &Mode, ty: Type) -> Mode {
    Mode { ty, flush: mode.flush && ty == Type::F32, ..*mode }
}

fn whole(mode: &Mode, a: u64) -> f64 {
    let value = float::read(&side(mode, mode.ty), a);
    match mode.round {
        Round::TowardZero => value.trunc(),
        Round::TowardNegative => value.floor(),
        Round::TowardPositive => value.ceil(),
        _ => value.round_ties_even(),
    }
}

pub fn integer_to_integer(mode: &Mode, [a, ..]: [u64; 4]) -> u64 {
    let value = mode.integer(a);
    if mode.saturate { mode.other.saturate(value) } else { mode.other.integer(value as u64) as u64 }
}

pub fn integer_to_float(mode: &Mode, [a, ..]: [u64; 4]) -> u64 {
    float::write_integer(&side(mode, mode.other), mode.integer(a))
}

pub fn float_to_integer(mode: &Mode, [a, ..]: [u64; 4]) -> u64 {
    let value = whole(mode, a);
    // The ISA makes NaN zero only if neither type has 64 bits.
    if value.is_nan() && (mode.ty.bits == 64 || mode.other.bits == 64) {
        return mode.other.integer(mode.other.sign_bit()) as u64;
    }
    mode.other.saturate(value as i128)
}

pub fn float_to_whole(mode: &Mode, [a, ..]: [u64; 4]) -> u64 {
    float::write(&side(mode, mode.other), whole(mode, a))
}

pub fn float_to_float(mode: &Mode, [a, ..]: [u64; 4]) -> u64 {
    let value = float::read(&side(mode, mode.ty), a);
    // Unlike arithmetic, narrowing an `f64` keeps a NaN's sign and payload.
    if value.is_nan() && (mode.ty, mode.other) == (Type::F64, Type::F32) && !mode.saturate {
        return a >> 63 << 31 | 0x7fc0_0000 | a >> 29 & 0x3f_ffff;
    }
    float::write(&side(mode, mode.other), value)
}

pub fn floats_to_pair(mode: &Mode, [high, low, ..]: [u64; 4]) -> u64 {
    float_to_float(mode, [high; 4]) << 16 | float_to_float(mode, [low; 4])
}
