//! The host's half of the one message protocol. `gpumem/ring.cuh` states its layout and invariant.

use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use gpumem_core::{ErrorKind, Result};

use crate::array::Element;
use crate::device::Stream;
use crate::kernel::{ControlBlock, KernelEnd};

/// A tag has 32 bits of the position, above those of the slot.
const MOST_RECORDS: usize = 1 << 30;

/// The words of a ring, as its reader sees them.
#[derive(Clone, Copy)]
pub(super) struct Slots<'a> {
    pub(super) words: &'a [AtomicU64],
    pub(super) log_capacity: u32,
}

#[derive(Debug, Clone)]
pub(super) struct Ring<T> {
    pub(super) control: Arc<ControlBlock>,
    log_capacity: u32,
    record: PhantomData<T>,
}

impl<T: Element> Ring<T> {
    const WORDS: usize = size_of::<T>().div_ceil(4);

    /// A ring of at least `capacity` records, and the kernel's end of it.
    pub(super) fn new(stream: &Stream, capacity: usize, with_receipts: bool) -> Result<(Self, KernelEnd)> {
        if !(1..=MOST_RECORDS).contains(&capacity) || Self::WORDS == 0 {
            return Err(ErrorKind::invalid("a channel holds 1 to 2^30 records, each of some size").into());
        }
        let log_capacity = capacity.next_power_of_two().ilog2();
        let (len, first) = (
            (Self::WORDS + usize::from(with_receipts)).saturating_mul(1 << log_capacity),
            first(log_capacity),
        );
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

    /// Writes a record into a slot whose last one has a receipt.
    #[inline]
    pub(super) fn put(&self, position: u64, record: &T) {
        for (row, bytes) in bytemuck::bytes_of(record).chunks(4).enumerate() {
            let mut half = [0; 4];
            half[..bytes.len()].copy_from_slice(bytes);
            let word = tag(position, self.log_capacity) | u64::from(u32::from_le_bytes(half));
            self.word(position, row).store(word, Ordering::Release);
        }
    }

    /// Whether the kernel has taken the record at this position, which is in the last lap.
    #[inline]
    pub(super) fn has_receipt(&self, position: u64) -> bool {
        self.word(position, Self::WORDS).load(Ordering::Acquire) == tag(position, self.log_capacity)
    }
}

impl Slots<'_> {
    /// Takes the records from this position on that have wholly arrived, up to the end of the lap, and
    /// says how many.
    #[inline]
    pub(super) fn take<T: Element>(self, position: u64, to: &mut [T]) -> usize {
        let (capacity, tag) = (1_usize << self.log_capacity, tag(position, self.log_capacity));
        let first = position as usize & (capacity - 1);
        let (words, mut whole) = (self.words, to.len().min(capacity - first));
        // Row by row, so that the processor sees one stream of loads at a time.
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
        std::sync::atomic::fence(Ordering::Acquire);
        whole
    }

    /// The record at this position, once all of it has arrived.
    #[inline]
    pub(super) fn take_one<T: Element>(self, position: u64) -> Option<T> {
        let mut record = [T::zeroed()];
        (self.take(position, &mut record) == 1).then_some(record[0])
    }
}

/// Positions, counts and tags all wrap after the first lap, so that wrapping is never a rare case.
fn first(log_capacity: u32) -> u64 {
    u64::MAX << log_capacity
}

#[inline]
fn tag(position: u64, log_capacity: u32) -> u64 {
    position >> log_capacity << 32
}
