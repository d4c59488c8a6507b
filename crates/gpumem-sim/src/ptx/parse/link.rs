//! The last step: checks that every function exists, and lays out each kernel's shared memory.

use std::collections::BTreeSet;

use super::{ParseError, Result};
use crate::ptx::program::{Body, Program};

/// Far above any card's, which the driver enforces. This only keeps offsets small.
const MAX_SHARED_BYTES: usize = 1 << 24;
/// Each kernel follows all the calls in its reach, which is quadratic in the text's length.
const MAX_STEPS: usize = 1 << 24;

pub struct SharedVariable {
    pub align: usize,
    /// `None` if the launch gives it.
    pub size: Option<usize>,
}

/// What a function refers to.
#[derive(Default)]
pub struct Outline<'a> {
    pub name: &'a str,
    pub line: usize,
    pub shared: BTreeSet<usize>,
    pub callees: BTreeSet<usize>,
    pub calls_indirectly: bool,
    pub is_address_taken: bool,
}

pub fn link(program: &mut Program, outlines: &[Outline], shared: &[SharedVariable]) -> Result<()> {
    if let Some(index) = program.functions.iter().position(|function| function.body == Body::Undefined) {
        let Outline { name, line, .. } = outlines[index];
        return Err(ParseError::new(line, format!("function `{name}` is never defined")));
    }
    let mut steps = 0;
    for kernel in &mut program.kernels {
        let used = shared_in_reach(kernel.function, outlines, &mut steps);
        if steps > MAX_STEPS {
            let message =
                format!("the kernels reach too many calls and shared variables: over {MAX_STEPS} in all");
            return Err(ParseError::new(outlines[kernel.function].line, message));
        }
        kernel.shared_offsets = vec![0; used.last().map_or(0, |last| last + 1)];
        let (mut end, mut dynamic_align) = (0usize, 1);
        for &index in &used {
            let SharedVariable { align, size } = shared[index];
            let Some(size) = size else {
                dynamic_align = dynamic_align.max(align);
                continue;
            };
            let start = end.next_multiple_of(align);
            kernel.shared_offsets[index] = start as u32;
            end = start + size;
            if end > MAX_SHARED_BYTES {
                let message =
                    format!("`{}` uses over {MAX_SHARED_BYTES} bytes of shared memory", kernel.name);
                return Err(ParseError::new(outlines[kernel.function].line, message));
            }
        }
        kernel.static_shared_bytes = end;
        kernel.dynamic_shared_offset = end.next_multiple_of(dynamic_align);
        for &index in used.iter().filter(|&&index| shared[index].size.is_none()) {
            kernel.shared_offsets[index] = kernel.dynamic_shared_offset as u32;
        }
    }
    Ok(())
}

/// The shared variables of a kernel and of all that it may call.
fn shared_in_reach(kernel: usize, outlines: &[Outline], steps: &mut usize) -> BTreeSet<usize> {
    let (mut used, mut seen) = (BTreeSet::new(), vec![false; outlines.len()]);
    let (mut pending, mut any_indirect) = (vec![kernel], false);
    while let Some(index) = pending.pop() {
        if std::mem::replace(&mut seen[index], true) {
            continue;
        }
        *steps += outlines[index].shared.len() + outlines[index].callees.len();
        used.extend(&outlines[index].shared);
        pending.extend(&outlines[index].callees);
        if outlines[index].calls_indirectly && !std::mem::replace(&mut any_indirect, true) {
            pending.extend((0..outlines.len()).filter(|&other| outlines[other].is_address_taken));
        }
    }
    used
}
