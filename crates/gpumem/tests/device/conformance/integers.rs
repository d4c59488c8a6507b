//! References for integer arithmetic and control flow.

use super::input::{Input, Thread};
use super::row::row;

pub fn integers_32(thread: Thread) -> Vec<u32> {
    let Input { a, b, c, .. } = thread.own();
    let (s, t) = (a as i32, b as i32);
    let (divisor, signed_divisor) = (b.max(1), if matches!(t, 0 | -1) { 3 } else { t });
    let (product, signed_product) = (u64::from(a) * u64::from(b), i64::from(s) * i64::from(t));
    row![
        [a.wrapping_add(b), a.wrapping_sub(b), a.wrapping_mul(b).wrapping_add(c)],
        [(product >> 32) as u32, (signed_product >> 32) as u32],
        [product, signed_product as u64],
        [a / divisor, c % divisor],
        [s / signed_divisor, c as i32 % signed_divisor],
        [a / 7, (s / 10) as u32],
        [a << (b & 31), a >> (b & 31), (s >> (b & 31)) as u32],
        a.min(b),
        s.max(t),
        (s | 1).abs(),
        (a & b) ^ (!a | c),
        [a < b, s < t],
        a.abs_diff(b).wrapping_add(c),
        (a & 0xff_ffff).wrapping_mul(b & 0xff_ffff),
        (s << 8 >> 8).wrapping_mul(t << 8 >> 8),
    ]
}

pub fn integers_64(thread: Thread) -> Vec<u32> {
    let Input { a, p, q, .. } = thread.own();
    let (s, t, n) = (p as i64, q as i64, a & 63);
    let (divisor, signed_divisor) = (q.max(1), if matches!(t, 0 | -1) { 3 } else { t });
    let join = |high: u64, low: u64| u128::from(high) << 64 | u128::from(low);
    let split = |wide: u128| [wide as u64, (wide >> 64) as u64];
    row![
        [p.wrapping_add(q), p.wrapping_sub(q)],
        split(u128::from(p) * u128::from(q)),
        ((i128::from(s) * i128::from(t)) >> 64) as i64,
        [p / divisor, !p % divisor],
        [s / signed_divisor, !s % signed_divisor],
        [p << n, p >> n, (s >> n) as u64, p.rotate_left(13), p.rotate_left(n)],
        s.min(t),
        p.max(q),
        [p < q, s < t],
        split(join(q, p).wrapping_add(join(p, q))),
        split(join(q, p).wrapping_sub(join(p, q))),
    ]
}

pub fn bits(thread: Thread) -> Vec<u32> {
    let Input { a, b, c, d, p, .. } = thread.own();
    let first_set = |value: u64| if value == 0 { 0 } else { value.trailing_zeros() + 1 };
    let both = u64::from(b) << 32 | u64::from(a);
    let funnel = |n: u32| [(both << n >> 32) as u32, (both >> n) as u32];
    row![
        [a.leading_zeros(), p.leading_zeros(), a.count_ones(), p.count_ones()],
        a.reverse_bits(),
        p.reverse_bits(),
        [first_set(a.into()), first_set(p)],
        u32::from_le_bytes([0, 4, 8, 12].map(|shift| both.to_le_bytes()[(d >> shift) as usize & 7])),
        funnel(c & 31),
        funnel((d & 63).min(32)),
        a.rotate_left(5),
        d >> 7 & 0x1ff,
        (d << 9) as i32 >> 20,
    ]
}

pub fn calls_and_branches(thread: Thread) -> Vec<u32> {
    let Input { a, b, d, p, key, .. } = thread.own();
    let program = (0..32).step_by(3).map(|shift| d >> shift).take_while(|&rest| rest != 0);
    let state = program.fold(a, |state, rest| {
        let next = match rest & 7 {
            0 => state.wrapping_add(b),
            1 => state ^ state >> 7,
            2 => state.wrapping_mul(31),
            3 => (!state).wrapping_sub(5),
            4 => state.wrapping_sub(5),
            5 => return state,
            _ => state.reverse_bits(),
        };
        next.wrapping_add(1)
    });
    row![
        state,
        [0, 1, 1, 2, 3, 5, 8, 13][key as usize % 8],
        [a.wrapping_add(b), a.wrapping_mul(b), a.max(b)][key as usize % 3],
        p.wrapping_add_signed((key as i16).into()),
        !(key as i16),
    ]
}
