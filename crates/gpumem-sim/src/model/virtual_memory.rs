//! The arrays in reserved address ranges.
//!
//! The driver knows nothing of the arrays in such a range, so gpumem describes each through `note_array`. That makes
//! it an allocation like any other, with bounds and a history. Bytes outside every array cannot be used.

use super::allocation::Kind;
use super::machine::Machine;
use super::reservation::Reservation;
use crate::finding::FindingKind;

impl Machine {
    /// The reservation that holds these bytes.
    pub(crate) fn reservation(&mut self, address: u64, len: usize) -> Option<&mut Reservation> {
        let (&start, reservation) = self.reservations.range_mut(..=address).next_back()?;
        ((address - start).saturating_add(len as u64) <= reservation.len as u64).then_some(reservation)
    }

    /// Its addresses go back to the host, which may put a `Vec` there. So its freed arrays are forgotten.
    pub(crate) fn free_reservation(&mut self, start: u64) {
        if let Some(reservation) = self.reservations.remove(&start) {
            self.memory.forget_freed(start..start + reservation.len as u64);
        }
    }

    /// See `DriverApi::note_new_array`.
    pub(crate) fn note_new_array(&mut self, start: u64) {
        let serial = self.new_handle();
        self.memory.at_mut(start).into_iter().for_each(|allocation| allocation.change_hands(serial));
    }

    /// See `DriverApi::note_array`.
    pub(crate) fn note_array(&mut self, start: u64, len: usize) {
        let Some(reservation) = self.reservation(start, 1) else {
            if let Some(allocation) = self.memory.at_mut(start) {
                allocation.len = len.min(allocation.capacity);
            }
            return;
        };
        let (device, bytes, is_on_host) =
            (reservation.device, reservation.pointer(start), reservation.is_on_host(start, len));
        let is_shared = reservation.mappings.get(&start).is_some_and(|mapping| mapping.is_shared);
        if len == 0 {
            return self.memory.free(start);
        }
        let old_len = self.memory.at(start).map_or(0, |allocation| allocation.len);
        let added = start + old_len as u64..start + len as u64;
        let Some(is_on_host) = is_on_host.filter(|_| added.is_empty() || !self.memory.is_in_use(added))
        else {
            let message = format!("an array of {len} bytes at {start:#x} is not mapped, or overlaps another");
            return self.report(FindingKind::Misuse, message);
        };
        self.memory.forget_freed(start..start + len as u64);
        if self.memory.at(start).is_none() {
            let kind = if is_on_host { Kind::Pinned } else { Kind::Device };
            self.memory.insert_at(start, kind, device, len, bytes).is_virtual = true;
        }
        if let Some(allocation) = self.memory.at_mut(start) {
            (allocation.len, allocation.capacity, allocation.is_shared) = (len, len, is_shared);
        }
    }
}
