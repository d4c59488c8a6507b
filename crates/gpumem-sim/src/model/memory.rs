//! The address space.
//!
//! Device memory has addresses that no CPU can dereference, with gaps between them, and they are never
//! reused. Memory that the host can see has its real address, and stays in quarantine once freed. Virtual memory has
//! real addresses too, since a range is reserved before anybody says what will be mapped there.

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::ptr::NonNull;

use rustc_hash::FxHashMap;
use slab::Slab;

use super::allocation::{Allocation, Kind};
use super::races::History;
use super::written::Written;
use crate::ptx::GARBAGE;

const DEVICE_ADDRESSES: u64 = 0x4000_0000_0000_0000;
const DEVICE_GAP: usize = 64 << 10;
/// Of every allocation.
pub(crate) const ALIGN: usize = 256;
const QUARANTINE_COUNT: usize = 4096;
const QUARANTINE_BYTES: usize = 64 << 20;

#[derive(Debug, Default)]
pub(crate) struct Memory {
    all: Slab<Allocation>,
    /// Their places in `all`.
    by_start: BTreeMap<u64, usize>,
    /// The places of the latest to be looked up. A kernel uses the same few for millions of accesses.
    recent: Cell<[usize; 4]>,
    /// The freed allocations that are still known, by start and number.
    quarantine: VecDeque<(u64, u64)>,
    quarantined_bytes: usize,
    /// Of the live pinned and managed allocations.
    pub(crate) host_bytes: usize,
    /// For each managed allocation that has been prefetched, by its start: its device, and its bytes that are there.
    paged_in: FxHashMap<u64, (usize, usize)>,
    count: u64,
    device_bytes_spanned: u64,
}

/// Fills new memory with contents that show who relies on them.
///
/// # Safety
/// The bytes are valid for writing, and nobody else is using them.
pub(super) unsafe fn spoil(bytes: NonNull<u8>, len: usize) {
    // Page faults would cost several times as much as the filling.
    #[cfg(target_os = "linux")]
    {
        const HUGE_PAGE: usize = 2 << 20;
        let skipped = bytes.align_offset(HUGE_PAGE);
        if let Some(rest @ HUGE_PAGE..) = len.checked_sub(skipped) {
            // SAFETY: the range is the caller's, and the advice is only a hint.
            unsafe {
                libc::madvise(
                    bytes.add(skipped).as_ptr().cast(),
                    rest - rest % HUGE_PAGE,
                    libc::MADV_HUGEPAGE,
                )
            };
        }
    }
    // SAFETY: the caller's promise.
    unsafe { bytes.write_bytes(GARBAGE, len) };
}

impl Memory {
    /// The new allocation's address, or `None` if the host has no room.
    pub(crate) fn allocate(&mut self, kind: Kind, device: usize, len: usize) -> Option<u64> {
        // The padding keeps a small overrun from landing in some `Vec`, where it would look legal.
        let layout = Layout::from_size_align(len.checked_add(ALIGN)?, ALIGN).ok()?;
        // SAFETY: the size is not zero, and we fill exactly what we got.
        let bytes =
            unsafe { NonNull::new(alloc::alloc(layout)).inspect(|&bytes| spoil(bytes, layout.size())) }?;
        Some(self.insert(kind, device, len, bytes, Some(layout)))
    }

    /// Gives the host's own memory a device address. It differs from the host's, as it may on a card.
    ///
    /// # Safety
    /// The bytes stay valid until that address is freed.
    pub(crate) unsafe fn register(&mut self, device: usize, bytes: NonNull<u8>, len: usize) -> u64 {
        self.insert(Kind::Registered, device, len, bytes, None)
    }

    /// Makes device memory of another API's bytes.
    ///
    /// # Safety
    /// The bytes stay valid until that address is freed.
    pub(crate) unsafe fn import(&mut self, device: usize, bytes: NonNull<u8>, len: usize) -> u64 {
        let start = self.insert(Kind::Device, device, len, bytes, None);
        self.at_mut(start).into_iter().for_each(|allocation| allocation.is_shared = true);
        start
    }

    fn insert(
        &mut self,
        kind: Kind,
        device: usize,
        len: usize,
        bytes: NonNull<u8>,
        layout: Option<Layout>,
    ) -> u64 {
        let mut start = bytes.as_ptr() as u64;
        if !matches!(kind, Kind::Pinned | Kind::Managed) {
            start = self.device_addresses(len) + start % ALIGN as u64;
        } else {
            self.host_bytes += len;
        }
        self.insert_at(start, kind, device, len, bytes).layout = layout;
        start
    }

    /// Addresses that no CPU can dereference, with a gap after them.
    fn device_addresses(&mut self, len: usize) -> u64 {
        let offset = self.device_bytes_spanned;
        self.device_bytes_spanned = offset + (len.next_multiple_of(ALIGN) + 2 * DEVICE_GAP) as u64;
        DEVICE_ADDRESSES + offset
    }

    /// Forgets the freed allocations in a range whose addresses are about to be used again.
    pub(super) fn forget_freed(&mut self, range: Range<u64>) {
        let freed: Vec<u64> = self.overlapping(range).filter(|it| it.is_freed).map(|it| it.start).collect();
        freed
            .iter()
            .filter_map(|start| self.by_start.remove(start))
            .for_each(|place| _ = self.all.remove(place));
    }

    /// Whether any live allocation has bytes in the range.
    pub(crate) fn is_in_use(&self, range: Range<u64>) -> bool {
        self.overlapping(range).any(|allocation| !allocation.is_freed)
    }

    fn overlapping(&self, range: Range<u64>) -> impl Iterator<Item = &Allocation> {
        let before_end = self.by_start.range(..range.end).rev().map(|(_, &place)| &self.all[place]);
        before_end.take_while(move |allocation| allocation.end() > range.start)
    }

    pub(super) fn insert_at(
        &mut self,
        start: u64,
        kind: Kind,
        device: usize,
        len: usize,
        bytes: NonNull<u8>,
    ) -> &mut Allocation {
        self.count += 1;
        let (number, history) = (self.count, History::default());
        let (capacity, is_virtual, layout, is_freed) = (len, false, None, false);
        let allocation = Allocation {
            number,
            kind,
            device,
            start,
            len,
            capacity,
            is_virtual,
            is_shared: false,
            bytes,
            layout,
            is_freed,
            history,
            written: Written::default(),
            label: None,
        };
        let place = self.all.insert(allocation);
        if let Some(replaced) = self.by_start.insert(start, place) {
            self.all.remove(replaced);
        }
        &mut self.all[place]
    }

    /// Counts a prefetch. It does not know which pages move, only how many.
    pub(crate) fn migrate(&mut self, address: u64, bytes: usize, is_to_device: bool) {
        let Some(&mut Allocation { start, len, device, .. }) = self.containing(address) else { return };
        let (_, there) = self.paged_in.entry(start).or_insert((device, 0));
        *there = if is_to_device { len.min(*there + bytes) } else { there.saturating_sub(bytes) };
    }

    /// The managed bytes that are on a device.
    pub(crate) fn paged_in(&self, device: usize) -> usize {
        self.paged_in.values().filter(|(on, _)| *on == device).map(|(_, bytes)| bytes).sum()
    }

    pub(crate) fn free(&mut self, start: u64) {
        self.paged_in.remove(&start);
        let Some(allocation) = self.live_at(start).map(|place| &mut self.all[place]) else { return };
        (allocation.is_freed, allocation.history, allocation.written) =
            (true, History::default(), Written::default());
        if allocation.has_host_address() {
            // SAFETY: the bytes are still ours, or their reservation's.
            unsafe { allocation.bytes.write_bytes(GARBAGE, allocation.capacity) };
        } else {
            allocation.deallocate();
        }
        self.quarantined_bytes += allocation.own_host_bytes();
        self.host_bytes -= allocation.own_host_bytes();
        self.quarantine.push_back((start, allocation.number));
        while (self.quarantine.len() > QUARANTINE_COUNT || self.quarantined_bytes > QUARANTINE_BYTES)
            && let Some((start, number)) = self.quarantine.pop_front()
        {
            // In virtual memory another array may have its address by now.
            if let Entry::Occupied(oldest) = self.by_start.entry(start)
                && self.all[*oldest.get()].number == number
            {
                self.quarantined_bytes -= self.all.remove(oldest.remove()).own_host_bytes();
            }
        }
    }

    pub(crate) fn live(&self) -> impl Iterator<Item = &Allocation> {
        self.by_start.values().map(|&place| &self.all[place]).filter(|allocation| !allocation.is_freed)
    }

    /// The live allocation that begins exactly here.
    pub(crate) fn at(&self, start: u64) -> Option<&Allocation> {
        self.live_at(start).map(|place| &self.all[place])
    }

    pub(super) fn at_mut(&mut self, start: u64) -> Option<&mut Allocation> {
        self.live_at(start).map(|place| &mut self.all[place])
    }

    fn live_at(&self, start: u64) -> Option<usize> {
        self.by_start.get(&start).copied().filter(|&place| !self.all[place].is_freed)
    }

    /// Whether the address is ordinary host memory, of which the driver knows nothing.
    pub(crate) fn is_pageable(&self, address: u64) -> bool {
        address != 0 && address < DEVICE_ADDRESSES && self.near(address).is_none()
    }

    /// The allocation that holds these bytes, or the end of a sentence that says why none does.
    /// With no device it may be on any, as it may for a copy. A kernel is kept even from another device's mapped
    /// memory, since freeing that does not wait for the kernel's late stores.
    pub(crate) fn find(
        &self,
        device: Option<usize>,
        address: u64,
        len: usize,
    ) -> Result<&Allocation, String> {
        let Some(allocation) = self.near(address) else {
            return Err(format!("{len} bytes at {address:#x}, which is in no allocation"));
        };
        let offset = address.wrapping_sub(allocation.start) as i64;
        let problem = if allocation.is_freed {
            "after it was freed"
        } else if offset < 0 || (offset as usize).saturating_add(len) > allocation.len {
            "out of its bounds"
        } else if device.is_some_and(|device| device != allocation.device) {
            "from another device"
        } else {
            return Ok(allocation);
        };
        Err(format!("{len} bytes at offset {offset} of {allocation}, {problem}"))
    }

    pub(crate) fn containing(&mut self, address: u64) -> Option<&mut Allocation> {
        self.live_around(address).map(|place| &mut self.all[place])
    }

    fn live_around(&self, address: u64) -> Option<usize> {
        let holds = |&place: &usize| {
            self.all.get(place).is_some_and(|it| !it.is_freed && (it.start..it.end()).contains(&address))
        };
        let recent = self.recent.get();
        recent.into_iter().find(holds).or_else(|| {
            let place = self.by_start.range(..=address).next_back().map(|(_, &place)| place).filter(holds)?;
            self.recent.set([place, recent[0], recent[1], recent[2]]);
            Some(place)
        })
    }

    /// The allocation that the address is in, or has just missed.
    fn near(&self, address: u64) -> Option<&Allocation> {
        if let Some(place) = self.live_around(address) {
            return Some(&self.all[place]);
        }
        let (before, after) =
            if address < DEVICE_ADDRESSES { (0, ALIGN) } else { (DEVICE_GAP / 2, DEVICE_GAP) };
        let allocation =
            &self.all[*self.by_start.range(..=address.saturating_add(before as u64)).next_back()?.1];
        (address < allocation.start + (allocation.capacity + after) as u64).then_some(allocation)
    }
}
