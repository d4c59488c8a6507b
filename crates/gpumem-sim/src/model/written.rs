//! Which bytes of an allocation anything has written. It is kept only while kernels are checked, and only for memory
//! that the host cannot write behind the simulator's back.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::masks::{append_runs, words_of};

const PAGE: usize = 4096;
const WORDS: usize = PAGE / 64;
const UNWRITTEN: [u64; WORDS] = [0; WORDS];

#[derive(Debug, Default)]
pub(crate) struct Written {
    /// A bit for each byte, by the page's number. A page with nothing written is left out.
    pages: FxHashMap<usize, Box<[u64; WORDS]>>,
    /// The serial number of the first operation for which a new array has the memory. Earlier ones may still be queued.
    forget_at: Option<u64>,
}

impl Written {
    /// Counts all as unwritten, from the operation with this serial number on.
    pub(super) fn forget_from(&mut self, serial: u64) {
        self.forget_at = Some(serial);
    }

    /// As the operation with this serial number sees it.
    pub(super) fn at(&mut self, serial: u64) -> &mut Self {
        if self.forget_at.take_if(|first| *first <= serial).is_some() {
            self.pages.clear();
        }
        self
    }

    pub(super) fn set(&mut self, bytes: Range<usize>, is_written: bool) {
        for (page, part) in pages_of(bytes) {
            let bits = self.pages.entry(page).or_insert_with(|| Box::new(UNWRITTEN));
            for (word, mask) in words_of(part) {
                bits[word] = if is_written { bits[word] | mask } else { bits[word] & !mask };
            }
        }
    }

    pub(super) fn has_any(&self, bytes: Range<usize>) -> bool {
        pages_of(bytes).any(|(page, part)| {
            let bits = self.page(page);
            words_of(part).any(|(word, mask)| bits[word] & mask != 0)
        })
    }

    /// Those of these bytes that are unwritten, as offsets from the first.
    pub(super) fn gaps(&self, bytes: Range<usize>) -> Vec<Range<usize>> {
        let mut gaps = Vec::new();
        for (page, part) in pages_of(bytes.clone()) {
            let bits = self.page(page);
            for (word, mask) in words_of(part) {
                append_runs(&mut gaps, (page * WORDS + word) as u64, mask & !bits[word]);
            }
        }
        let offset = |byte: u64| byte as usize - bytes.start;
        gaps.into_iter().map(|gap| offset(gap.start)..offset(gap.end)).collect()
    }

    fn page(&self, page: usize) -> &[u64; WORDS] {
        self.pages.get(&page).map_or(&UNWRITTEN, |bits| bits)
    }
}

/// The pages that some bytes lie in, each with those bytes as offsets in it.
fn pages_of(Range { start, end }: Range<usize>) -> impl Iterator<Item = (usize, Range<usize>)> {
    (start / PAGE..end.div_ceil(PAGE)).map(move |page| {
        let offset = |byte: usize| byte.saturating_sub(page * PAGE).min(PAGE);
        (page, offset(start)..offset(end))
    })
}
