//! Filling an array with one value.

use std::sync::Arc;

use crate::context::cuda;
use crate::error::Result;
use crate::handle::{Stream, check_whole_elements, launch_on};
use crate::memory::Region;
use crate::order::{Mode, Timeline, submit};

impl Stream {
    /// Repeats `element` over the region.
    pub fn fill(&self, to: Region, element: &[u8]) -> Result<()> {
        // A wide element takes a kernel, and those cannot write a constant. There are at most 64 KiB of them.
        if to.is_constant() && element.len() > 1 {
            return self.upload(&element.repeat(to.len() / element.len()), to);
        }
        let timeline = &self.open.timeline;
        timeline.context.check_same(&to.tracker().context)?;
        if to.is_empty() {
            return timeline.context.check_usable();
        }
        check_whole_elements(to, element)?;
        let repeats_every = |period: usize| {
            to.address().is_multiple_of(period as u64)
                && element.chunks(period).all(|word| Some(word) == element.get(..period))
        };
        match [1, 2, 4].into_iter().find(|&period| repeats_every(period)) {
            Some(period) => memset(timeline, to, &element[..period]),
            None => self.device().0.fill_by_kernel(&mut launch_on(timeline), to, element),
        }
    }
}

fn memset(timeline: &Arc<Timeline>, to: Region, word: &[u8]) -> Result<()> {
    let (address, count) = (to.address(), to.len() / word.len());
    // SAFETY: the region is `count` aligned words, whose tracker keeps them alive for the operation.
    submit(timeline, &mut [to.access(Mode::Write)], |current, stream| unsafe {
        match word.len() {
            1 => cuda!(current, cuMemsetD8Async(address, word[0], count, stream)),
            2 => cuda!(current, cuMemsetD16Async(address, bytemuck::pod_read_unaligned(word), count, stream)),
            _ => cuda!(current, cuMemsetD32Async(address, bytemuck::pod_read_unaligned(word), count, stream)),
        }
    })
    .map(drop)
}
