//! What a thread remembers of its calls, and of the meeting that it has reached.

use std::ops::Range;

use crate::ptx::instruction::{Meeting, Register, SINK};

/// Where a function's registers and local memory start.
#[derive(Debug, Default, Clone, Copy)]
pub struct Frame {
    pub registers: usize,
    pub local: usize,
}

impl Frame {
    pub fn locate(self, bytes: &Range<usize>) -> Range<usize> {
        self.local + bytes.start..self.local + bytes.end
    }
}

/// What a return restores.
#[derive(Debug)]
pub struct Caller {
    pub next: usize,
    pub frame: Frame,
    pub local_bytes: usize,
    /// The callee's result, and where the caller wants it.
    pub result: Range<usize>,
    pub result_to: usize,
}

/// A warp instruction or barrier that a thread has reached.
#[derive(Debug, Clone, Copy)]
pub struct Wait {
    pub meeting: Meeting,
    pub mask: u32,
    pub to: [Register; 2],
    pub operands: [u64; 3],
}

impl Default for Wait {
    fn default() -> Self {
        Self { meeting: Meeting::Sync, mask: 0, to: [SINK; 2], operands: [0; 3] }
    }
}

impl Wait {
    /// Lanes may meet at different instructions, if those are of one kind and have one mask.
    pub fn matches(&self, other: &Self) -> bool {
        let is_barrier = matches!(self.meeting, Meeting::Barrier(_));
        (self.meeting, self.mask) == (other.meeting, other.mask)
            && (!is_barrier || self.operands[0] as u32 == other.operands[0] as u32)
    }
}
