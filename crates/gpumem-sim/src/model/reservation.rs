//! Reserved address ranges, and the physical memory that is mapped into them.

use std::collections::BTreeMap;
use std::fs::File;
use std::ptr::NonNull;

use memmap2::MmapMut;

use super::descriptor;
use super::memory::spoil;

/// Of addresses and sizes, as on current cards.
pub(crate) const GRANULARITY: usize = 2 << 20;

/// What `cuMemAddressReserve` gave. Its addresses are real ones of the host's, which it may touch only where host
/// memory is mapped. It costs nothing until then.
pub(crate) struct Reservation {
    pub(crate) device: usize,
    pub(crate) len: usize,
    /// Larger by [`GRANULARITY`], so that an aligned range fits.
    backing: MmapMut,
    /// By address.
    pub(crate) mappings: BTreeMap<u64, Mapping>,
}

pub(crate) struct Mapping {
    pub(crate) physical: Physical,
    /// Whether `cuMemSetAccess` has been called for it.
    pub(crate) is_accessible: bool,
    /// Whether its bytes are a file's.
    pub(super) is_shared: bool,
}

/// What `cuMemCreate` gave. It can be mapped only once, and lives on in that mapping.
#[derive(Clone, Copy)]
pub(crate) struct Physical {
    pub(crate) device: usize,
    pub(crate) len: usize,
    pub(crate) is_on_host: bool,
}

impl Reservation {
    /// With its first address. `None` if the host has no room.
    pub(crate) fn new(device: usize, len: usize) -> Option<(u64, Self)> {
        let backing = memmap2::MmapOptions::new()
            .len(len.checked_add(GRANULARITY)?)
            .no_reserve_swap()
            .map_anon()
            .ok()?;
        let start = (backing.as_ptr() as u64).next_multiple_of(GRANULARITY as u64);
        Some((start, Self { device, len, backing, mappings: BTreeMap::new() }))
    }

    /// Maps a file's bytes, or else new memory. `None` if the host refuses.
    pub(crate) fn map(&mut self, address: u64, physical: Physical, file: Option<&File>) -> Option<()> {
        // SAFETY: the caller has checked that the range is inside the reservation, and nothing uses it yet.
        unsafe {
            match file {
                Some(_) => {
                    descriptor::replace_pages(self.pointer(address), physical.len, file).then_some(())?
                }
                None => spoil(self.pointer(address), physical.len),
            }
        }
        self.mappings.insert(address, Mapping { physical, is_accessible: false, is_shared: file.is_some() });
        Some(())
    }

    /// Removes the mapping that starts here, in which no array is left.
    pub(crate) fn unmap(&mut self, address: u64) -> Option<Physical> {
        let Mapping { physical, is_shared, .. } = self.mappings.remove(&address)?;
        if is_shared {
            // SAFETY: it was a mapping inside the reservation, and nothing uses it any more.
            unsafe { descriptor::replace_pages(self.pointer(address), physical.len, None) };
        }
        Some(physical)
    }

    pub(super) fn pointer(&self, address: u64) -> NonNull<u8> {
        NonNull::new(self.backing.as_ptr().cast_mut().with_addr(address as usize))
            .expect("a mapping is never at zero")
    }

    /// Whether these bytes are host memory, if all are mapped and accessible.
    pub(super) fn is_on_host(&self, start: u64, len: usize) -> Option<bool> {
        let (&first, Mapping { physical, .. }) = self.mappings.range(..=start).next_back()?;
        let mut end = first;
        for (&address, mapping) in self.mappings.range(first..start + len as u64) {
            end = (address == end && mapping.is_accessible).then(|| address + mapping.physical.len as u64)?;
        }
        (start + len as u64 <= end).then_some(physical.is_on_host)
    }
}
