//! References for the kernels whose threads work together, or wait.

use super::input::{BLOCK, Input, Thread};
use super::row::row;

pub fn matrix_product(thread: Thread) -> Vec<u32> {
    let (block, row, column) = (thread.block(), thread.index() / 8, thread.index() % 8);
    row![(0..8).fold(0.0, |sum, k| block[row * 8 + k].angle.mul_add(block[k * 8 + column].scale, sum))]
}

pub fn sort_and_scan(thread: Thread) -> Vec<u32> {
    let mut cells: Vec<u32> = thread.block().iter().map(|input| input.a).collect();
    cells.sort_unstable();
    row![cells[thread.index()], sum(&cells[..=thread.index()], |&cell| cell)]
}

pub fn votes_and_shuffles(thread: Thread) -> Vec<u32> {
    let (own, block, warp, lane) = (thread.own(), thread.block(), thread.warp(), thread.lane());
    let odd = |input: &Input| input.key & 1 == 1;
    let rare = |input: &Input| input.key.is_multiple_of(64);
    let (odd_lanes, rare_lanes) = (ballot(warp, odd), ballot(warp, rare));
    let among_odd = match warp.iter().find(|input| odd(input)) {
        Some(first) if odd(&own) => first.d ^ ballot(warp, |input| input.key & 3 == 3),
        _ => 0,
    };
    let same = matches!(rare_lanes, 0 | u32::MAX);
    let up = |gap, width| warp[if lane % width >= gap { lane - gap } else { lane }].d;
    let down = |gap, width| warp[if lane % width + gap < width { lane + gap } else { lane }].d;
    row![
        sum(block, |input| odd(input).into()),
        [!block.iter().any(rare), block.iter().any(rare)],
        [sum(warp, |input| input.d), odd_lanes, among_odd],
        [rare_lanes == 0, rare_lanes != 0],
        ballot(warp, |input| input.key & 7 == own.key & 7),
        if same { u32::MAX } else { 0 },
        same,
        warp[own.key as usize % 32].d,
        warp[lane / 8 * 8 + own.key as usize % 8].p,
        [up(3, 32), down(5, 32), up(2, 8), down(2, 16)],
    ]
}

pub fn integer_atomics(thread: Thread) -> Vec<u32> {
    if thread.index() > 1 {
        return row![[0; 16]];
    }
    let block = thread.block();
    let flags = block.iter().fold(0_u32, |flags, input| flags | 1 << (input.key % 32));
    let count = BLOCK as u32 % 10;
    row![
        block.iter().map(|input| input.p).fold(0, u64::wrapping_add),
        block.iter().map(|input| input.q >> (input.key % 64)).fold(0, u64::max),
        [sum(block, |input| input.a), sum(block, |input| input.b).wrapping_neg()],
        block.iter().map(|input| input.d as i32).fold(0, i32::min),
        block.iter().map(|input| input.d).fold(0, u32::max),
        flags,
        block.iter().fold(0, |bits, input| bits ^ input.c),
        [count, 10 - count],
        [sum(block, |input| input.d), 0],
        block.iter().map(|input| input.d | 1).fold(1, u32::wrapping_mul) - 1,
        flags & 0xffff,
    ]
}

pub fn float_atomics(thread: Thread) -> Vec<u32> {
    let total: f64 = thread.block().iter().map(|input| f64::from(input.scale)).sum();
    row![[if thread.index() == 0 { total as f32 } else { 0.0 }; 3]]
}

pub fn last_block_sums(thread: Thread) -> Vec<u32> {
    let total = |inputs| sum(inputs, |input: &Input| input.d);
    match (thread.rank, thread.index()) {
        (0, _) => row![total(thread.block()), (thread.grid.len() / BLOCK) as u32, total(thread.grid)],
        (_, 0) => row![total(thread.block()), 0, 0],
        _ => row![0, 0, 0],
    }
}

pub fn timers(_: Thread) -> Vec<u32> {
    row![true, true]
}

fn sum<T>(items: &[T], term: impl Fn(&T) -> u32) -> u32 {
    items.iter().map(term).fold(0, u32::wrapping_add)
}

fn ballot(warp: &[Input], vote: impl Fn(&Input) -> bool) -> u32 {
    warp.iter().rev().fold(0, |lanes, input| lanes << 1 | u32::from(vote(input)))
}
