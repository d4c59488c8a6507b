//! References for the kernels about access widths, state spaces and the heap.

use super::input::{BLOCK, Input, Thread};
use super::row::row;

pub fn narrow_and_vector_accesses(thread: Thread) -> Vec<u32> {
    let Input { a, b, c, d, p, q, key, .. } = thread.own();
    let (words, key) = ([a, b, c, d], key as usize);
    let (bytes, halves): ([u8; 16], [u16; 8]) = (bytemuck::cast(words), bytemuck::cast(words));
    let (byte, signed_byte) = (bytes[key & 15], bytes[key >> 4 & 15] as i8);
    let (half, signed_half) = (halves[key >> 8 & 7], halves[key >> 12 & 7] as i16);
    let [x, y, z, w] = words[key & 3].to_le_bytes().map(|byte| i32::from(byte as i8));
    row![
        byte,
        signed_byte,
        half,
        signed_half,
        i64::from(signed_byte),
        u64::from(half),
        byte.wrapping_mul(3).wrapping_add(200),
        signed_half.wrapping_mul(signed_byte.into()),
        half / u16::from(byte | 1),
        x + y * z - w,
        [d, c, b, a],
        [q, p],
        u32::from(byte) << (key % 4 * 8),
        u32::from(half) << (key % 2 * 16),
    ]
}

pub fn tables_and_generic_pointers(thread: Thread) -> Vec<u32> {
    let Input { a, b, d, key, .. } = thread.own();
    let digits = (0..32).step_by(3).map(|shift| d >> shift).take_while(|&rest| rest != 0);
    let mut places = [digits.filter(|rest| rest & 7 == key >> 8 & 7).count() as u32, a, b];
    let old = std::mem::replace(&mut places[key as usize % 3], key);
    row![
        [2, -3, 5, -7, 11, -13, 17, -19][key as usize % 8],
        [0.5_f64, -0.25, 1.5, 0.0][key as usize % 4],
        [(d % 4).pow(2); 2],
        old,
        places,
    ]
}

pub fn linked_lists(thread: Thread) -> Vec<u32> {
    let value = thread.block()[(thread.index() + BLOCK - 1) % BLOCK].a;
    row![value, 4 - value.leading_zeros() / 8]
}
