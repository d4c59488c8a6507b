//! Filling an array with one value.

use std::sync::Arc;

use super::{Sink, Transfers, launch_on, widest_word};
use crate::code::Argument;
use crate::context::cuda;
use crate::error::{ErrorKind, Result};
use crate::memory::Region;
use crate::order::{Mode, Timeline, submit};

/// The size of `Pattern` in `builtin.cu`. A larger element is filled in columns of this width.
const PATTERN_BYTES: usize = 256;

impl Transfers {
    pub(crate) fn fill(&self, timeline: &Arc<Timeline>, to: Region, element: &[u8]) -> Result<()> {
        timeline.context.check_same(&to.tracker().context)?;
        if to.is_empty() {
            return self.context.check_usable();
        }
        check_whole_elements(to, element)?;
        let repeats_every = |period: usize| {
            to.address().is_multiple_of(period as u64)
                && element.chunks(period).all(|word| Some(word) == element.get(..period))
        };
        match [1, 2, 4].into_iter().find(|&period| repeats_every(period)) {
            Some(period) => memset(timeline, to, &element[..period]),
            None => self.fill_by_kernel(&mut launch_on(timeline), to, element),
        }
    }

    pub(crate) fn fill_by_kernel(&self, sink: Sink, to: Region, element: &[u8]) -> Result<()> {
        if to.is_empty() {
            return self.context.check_usable();
        }
        check_whole_elements(to, element)?;
        // Several small elements make one wide store.
        let wide =
            [16, 4].into_iter().find(|wide| wide % element.len() == 0 && to.len().is_multiple_of(*wide));
        let widened = wide.map(|wide| element.repeat(wide / element.len()));
        let element = widened.as_deref().unwrap_or(element);
        let (count, stride) = (to.len() / element.len(), element.len());
        for (index, column) in element.chunks(PATTERN_BYTES).enumerate() {
            let mut pattern = [0_u8; PATTERN_BYTES];
            pattern[..column.len()].copy_from_slice(column);
            let to = to.part(index * PATTERN_BYTES..to.len());
            let (width, word) =
                (column.len() as u32, widest_word([to.address(), stride as u64, column.len() as u64]));
            let arguments = [
                Argument::pointer(to, Mode::Write),
                Argument::value(&count),
                Argument::value(&stride),
                Argument::value(&width),
                Argument::value(&word),
                Argument::value(&pattern),
            ];
            // SAFETY: the column lies within each of the `count` elements, and `word` divides its
            // address, its width and the stride.
            unsafe { self.builtin(sink, "fill", count * (width / word) as usize, &arguments) }?;
        }
        Ok(())
    }
}

fn check_whole_elements(to: Region, element: &[u8]) -> Result<()> {
    if to.len().is_multiple_of(element.len()) {
        return Ok(());
    }
    Err(ErrorKind::invalid("the region is not a whole number of elements").into())
}

fn memset(timeline: &Arc<Timeline>, to: Region, word: &[u8]) -> Result<()> {
    let (address, count) = (to.address(), to.len() / word.len());
    // SAFETY: the region is `count` aligned words, which the door keeps alive for the operation.
    submit(timeline, &mut [to.access(Mode::Write)], |current, stream| unsafe {
        match word.len() {
            1 => cuda!(current, cuMemsetD8Async(address, word[0], count, stream)),
            2 => cuda!(current, cuMemsetD16Async(address, bytemuck::pod_read_unaligned(word), count, stream)),
            _ => cuda!(current, cuMemsetD32Async(address, bytemuck::pod_read_unaligned(word), count, stream)),
        }
    })
    .map(drop)
}
