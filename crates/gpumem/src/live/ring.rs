//! The host's half of the ring that carries every message between a kernel and the host. `gpumem/ring.cuh`
//! states the layout, the invariant and the steps.
//!
//! A record's *position* is its number in the ring's sequence. Its *tag* is the low 32 bits of its lap,
//! `position / capacity`, and travels in the high half of each of its words. A *row* is the `capacity`
//! adjacent words that hold one 4-byte part of every slot's record.

use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use gpumem_core::{ErrorKind, Result};

use crate::array::Element;
use crate::device::Stream;
use crate::kernel::{ControlBlock, KernelEnd};

/// The status counts positions in 62 bits, of which a tag takes 32. That leaves 30 for the slot.
const MOST_RECORDS: usize = 1 << 30;

/// The words of a ring, as its reader sees them.
#[derive(Clone, Copy)]
pub(super) struct Slots<'a> {
    pub(super) words: &'a [AtomicU64],
    pub(super) log_capacity: u32,
}

/// A ring of `T`s in the own words of a control block.
#[derive(Debug, Clone)]
pub(super) struct Ring<T> {
    pub(super) control: Arc<ControlBlock>,
    log_capacity: u32,
    record: PhantomData<T>,
}

impl<T: Element> Ring<T> {
    const WORDS: usize = size_of::<T>().div_ceil(4);

    /// Makes a ring of at least `capacity` records, and the kernel's end of that ring. A ring towards the
    /// kernel needs `with_receipts`, which adds a row.
    pub(super) fn new(stream: &Stream, capacity: usize, with_receipts: bool) -> Result<(Self, KernelEnd)> {
        if !(1..=MOST_RECORDS).contains(&capacity) || Self::WORDS == 0 {
            return Err(ErrorKind::invalid("a channel holds 1 to 2^30 records, each of some size").into());
        }
        let log_capacity = capacity.next_power_of_two().ilog2();
        let (len, first) = (
            (Self::WORDS + usize::from(with_receipts)).saturating_mul(1 << log_capacity),
            first(log_capacity),
        );
        // Every word starts with the tag of the lap before the first: no record has arrived, and every slot
        // has its receipt.
        let before = tag(first.wrapping_sub(1), log_capacity);
        let control = ControlBlock::new(stream, len, first, |words| words.fill(before))?;
        let end = KernelEnd::new(&control);
        Ok((Self { control, log_capacity, record: PhantomData }, end.with_number(log_capacity as usize)))
    }

    #[inline]
    pub(super) fn capacity(&self) -> u64 {
        1 << self.log_capacity
    }

    pub(super) fn first_position(&self) -> u64 {
        first(self.log_capacity)
    }

    #[inline]
    fn word(&self, position: u64, row: usize) -> &AtomicU64 {
        &self.control.own_words()[(row << self.log_capacity) + (position & (self.capacity() - 1)) as usize]
    }

    #[inline]
    pub(super) fn slots(&self) -> Slots<'_> {
        Slots { words: self.control.own_words(), log_capacity: self.log_capacity }
    }

    /// Writes the record at `position`. The kernel must have finished with the slot's previous record.
    #[inline]
    pub(super) fn put(&self, position: u64, record: &T) {
        for (row, bytes) in bytemuck::bytes_of(record).chunks(4).enumerate() {
            let mut half = [0; 4];
            half[..bytes.len()].copy_from_slice(bytes);
            let word = tag(position, self.log_capacity) | u64::from(u32::from_le_bytes(half));
            self.word(position, row).store(word, Ordering::Release);
        }
    }

    /// Whether the kernel has taken the record at `position`, which must be the latest record of its slot.
    #[inline]
    pub(super) fn has_receipt(&self, position: u64) -> bool {
        self.word(position, Self::WORDS).load(Ordering::Acquire) == tag(position, self.log_capacity)
    }
}

impl Slots<'_> {
    /// Copies consecutive records to `to`, from `position` on, and gives their number. It stops at the first
    /// record that has not wholly arrived, or at the end of the lap. The rest of `to` is left arbitrary.
    #[inline]
    pub(super) fn take<T: Element>(self, position: u64, to: &mut [T]) -> usize {
        let (capacity, tag) = (1_usize << self.log_capacity, tag(position, self.log_capacity));
        let first = position as usize & (capacity - 1);
        let (words, mut whole) = (self.words, to.len().min(capacity - first));
        // We read row by row, so that the processor sees one stream of loads at a time. `whole` is the number
        // of records whose words have had the right tag in every row so far.
        for row in 0..Ring::<T>::WORDS {
            let pairs = words[row * capacity + first..][..whole].iter().zip(&mut *to);
            let arrived = pairs.map_while(|(word, record)| {
                let half = u32::try_from(word.load(Ordering::Relaxed) ^ tag).ok()?;
                let bytes = bytemuck::bytes_of_mut(record).chunks_mut(4).nth(row)?;
                bytes.copy_from_slice(&half.to_le_bytes()[..bytes.len()]);
                Some(())
            });
            whole = arrived.count();
        }
        // A frame or a chunk is announced by a record, and must not be read before that record.
        std::sync::atomic::fence(Ordering::Acquire);
        whole
    }

    /// The record at `position`, once all its words have arrived.
    #[inline]
    pub(super) fn take_one<T: Element>(self, position: u64) -> Option<T> {
        let mut record = [T::zeroed()];
        (self.take(position, &mut record) == 1).then_some(record[0])
    }
}

/// The position of a ring's first record. It is one lap before zero, so positions, counts and tags all wrap
/// after the first lap, and wrapping is never a rare case.
fn first(log_capacity: u32) -> u64 {
    u64::MAX << log_capacity
}

#[inline]
fn tag(position: u64, log_capacity: u32) -> u64 {
    position >> log_capacity << 32
}
