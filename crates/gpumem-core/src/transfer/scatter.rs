//! The host's copy between two layouts. It uses only pointers, because a reference would cover the gaps too.

use std::ops::Range;
use std::ptr::NonNull;

use super::job;
use super::plan::Plan;
use crate::error::Result;
use crate::memory::{Layout, Steps, Walk};

struct Scatter {
    walk: Walk,
    /// The starts of the destination's span and of the source's.
    spans: [NonNull<u8>; 2],
}

// SAFETY: threads are given different pieces of the walk, which write different bytes.
unsafe impl Sync for Scatter {}

/// Copies each element to its place, with as many threads as pay. Each side is the start of a span and its layout.
///
/// # Safety
/// The layouts have one shape and some elements. The caller may read the source's and write the destination's, and no
/// two of the destination's overlap each other or the source's.
pub(super) unsafe fn scatter(to: (NonNull<u8>, &Layout), from: (NonNull<u8>, &Layout)) -> Result<()> {
    let all = &Scatter { walk: Walk::new([to.1, from.1], 0), spans: [to.0, from.0] };
    let work = |piece| {
        // SAFETY: the caller's promise, and each piece is done once.
        unsafe { all.copy(piece) };
        Ok(())
    };
    job::run(Plan::for_upload(all.walk.len()), &work)
}

impl Scatter {
    /// # Safety
    /// That of [`scatter`], for these bytes of the walk.
    unsafe fn copy(&self, mut piece: Range<usize>) {
        let (run, inner) = (self.walk.run, self.walk.axes.first().copied().unwrap_or(Steps::ONE));
        while !piece.is_empty() {
            let (number, done) = (piece.start / run, piece.start % run);
            let len = (run - done).min(piece.len());
            let count =
                if len < run { 1 } else { (piece.len() / run).min(inner.count - number % inner.count) };
            let (offsets, steps) = (self.walk.offsets_of(number), Steps { count, ..inner });
            // SAFETY: those are `count` runs along the innermost axis, or a part of one.
            unsafe {
                let firsts = [0, 1].map(|side| self.spans[side].add(offsets[side] + done));
                // A length that the compiler knows takes a load and a store, and no call of `memcpy`.
                match len {
                    1 => copy_runs(firsts, steps, 1),
                    2 => copy_runs(firsts, steps, 2),
                    4 => copy_runs(firsts, steps, 4),
                    8 => copy_runs(firsts, steps, 8),
                    _ => copy_runs(firsts, steps, len),
                }
            }
            piece.start += count * len;
        }
    }
}

/// # Safety
/// At each step there are `len` bytes to write on the first side, and others to read on the second.
#[inline(always)]
unsafe fn copy_runs([to, from]: [NonNull<u8>; 2], Steps { count, strides }: Steps, len: usize) {
    for index in 0..count as isize {
        // SAFETY: the caller's promise.
        unsafe {
            to.offset(index * strides[0]).copy_from_nonoverlapping(from.offset(index * strides[1]), len)
        };
    }
}
