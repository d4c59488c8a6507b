//! References for floating-point arithmetic and conversions.

use std::cmp::Ordering::{Equal, Greater, Less};

use super::input::{Input, Thread};
use super::row::row;

pub fn floats_32(thread: Thread) -> Vec<u32> {
    let Input { x, y, z, .. } = thread.own();
    row![
        [x + y, x - y, x * y, x * y + z, x.mul_add(y, z), x / y, 1.0 / x, x.sqrt()],
        min_and_max(x.into(), y.into()).map(|value| value as f32),
        [x.abs(), -x, x.copysign(y)],
        comparisons(x.into(), y.into()),
        down_up_and_to_zero(f64::from(x) * f64::from(y)),
    ]
}

pub fn floats_64(thread: Thread) -> Vec<u32> {
    let Input { u, v, w, .. } = thread.own();
    row![
        [u + v, u - v, u * v, u * v + w, u.mul_add(v, w), u / v, 1.0 / u, u.sqrt()],
        min_and_max(u, v),
        [u.abs(), -u, u.copysign(v)],
        comparisons(u, v),
    ]
}

pub fn floats_to_integers(thread: Thread) -> Vec<u32> {
    let Input { x, u, .. } = thread.own();
    // Both Rust and PTX saturate. But where either type has 64 bits, PTX turns a NaN into the top bit.
    let to_32 = |value: u32| if u.is_nan() { 1 << 31 } else { value };
    let to_64 = |nan: bool, value: u64| if nan { 1 << 63 } else { value };
    row![
        [x.round_ties_even() as i32, x as i32, x.floor() as i32, x.ceil() as i32],
        [x.round_ties_even() as u32, x as u32],
        [x.floor() as i64 as u64, x.ceil() as u64].map(|value| to_64(x.is_nan(), value)),
        [u.round_ties_even() as i32 as u32, u as i32 as u32, u.floor() as u32, u.ceil() as u32].map(to_32),
        [u.round_ties_even() as i64 as u64, u as u64].map(|value| to_64(u.is_nan(), value)),
        [x.round_ties_even(), x.trunc(), x.floor(), x.ceil()],
        [u.round_ties_even(), u.trunc(), u.floor(), u.ceil()],
    ]
}

pub fn other_conversions(thread: Thread) -> Vec<u32> {
    let Input { a, d, p, x, u, .. } = thread.own();
    let (s, t) = (a as i32, p as i64);
    let [down, up, _] = down_up_and_to_zero(s.into());
    let [_, _, to_zero] = down_up_and_to_zero(a.into());
    row![
        [a as f32, s as f32, p as f32, t as f32],
        [s.into(), p as f64, t as f64, x.into()],
        u as f32,
        down_up_and_to_zero(u),
        [down, up, to_zero],
        [s.clamp(i16::MIN.into(), i16::MAX.into()), s.clamp(0, u8::MAX.into())],
        t.clamp(0, u32::MAX.into()) as u32,
        half_from_bits(d as u16),
        [f64::round_ties_even, f64::trunc, f64::floor, f64::ceil].map(|mode| round_to_half(x.into(), mode)),
        round_to_half(u, f64::round_ties_even),
    ]
}

pub fn approximate_instructions(thread: Thread) -> Vec<u32> {
    let Input { angle, scale, .. } = thread.own();
    row![
        [angle.sin(), angle.cos(), angle.exp(), scale.ln(), scale.log2()],
        [scale.sqrt().recip(), angle / scale, scale.powf(angle)],
    ]
}

pub fn math_library(thread: Thread) -> Vec<u32> {
    let Input { angle, scale, .. } = thread.own();
    row![
        [(angle * 16.0).sin(), angle.exp(), scale.ln(), angle.tanh(), angle.atan2(scale)],
        [scale.powf(angle), scale.sqrt().recip()],
    ]
}

/// As PTX has them: a NaN of either kind loses to a number, and -0 is below +0.
fn min_and_max(x: f64, y: f64) -> [f64; 2] {
    match (x.is_nan(), y.is_nan()) {
        (true, _) => [y, y],
        (_, true) => [x, x],
        _ if x.total_cmp(&y) == Less => [x, y],
        _ => [y, x],
    }
}

/// From the low bit up: `<`, `<=`, `==`, `!=`, not `<`, and `>`.
fn comparisons(x: f64, y: f64) -> u32 {
    match x.partial_cmp(&y) {
        Some(Less) => 0b001011,
        Some(Equal) => 0b010110,
        Some(Greater) => 0b111000,
        None => 0b011000,
    }
}

fn down_up_and_to_zero(exact: f64) -> [f32; 3] {
    let nearest = exact as f32;
    let down = if f64::from(nearest) > exact { nearest.next_down() } else { nearest };
    let up = if f64::from(nearest) < exact { nearest.next_up() } else { nearest };
    [down, up, if exact < 0.0 { up } else { down }]
}

fn half_from_bits(bits: u16) -> f32 {
    let fraction = f32::from(bits & 0x3ff);
    let magnitude = match bits >> 10 & 31 {
        0 => fraction * power_of_two(-24) as f32,
        31 if fraction == 0.0 => f32::INFINITY,
        31 => f32::NAN,
        exponent => (1024.0 + fraction) * power_of_two(i32::from(exponent) - 25) as f32,
    };
    if bits >> 15 == 0 { magnitude } else { -magnitude }
}

/// Rounds to half precision in the direction in which `mode` rounds to an integer.
fn round_to_half(value: f64, mode: fn(f64) -> f64) -> f32 {
    const MAX: f64 = 65504.0;
    if !value.is_finite() {
        return value as f32;
    }
    let exponent = (value.abs().to_bits() >> 52) as i32 - 1023;
    let spacing = power_of_two(exponent.max(-14) - 10);
    let rounded = mode(value / spacing) * spacing;
    let overflows_to_infinity = mode(0.75_f64.copysign(value)) != 0.0;
    if rounded.abs() > MAX && overflows_to_infinity {
        return f64::INFINITY.copysign(value) as f32;
    }
    rounded.clamp(-MAX, MAX) as f32
}

/// Unlike `powi`, it is certain to be exact.
fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}
