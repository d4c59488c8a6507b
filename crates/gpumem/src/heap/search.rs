//! Finding every node that some roots lead to, once each. `export.cu` has the kernel.

use gpumem_core::{ErrorKind, Result};

use super::kernels::launch;
use crate::array::{DeviceArray, Element, Slice, View};
use crate::collect::Link;
use crate::device::Stream;
use crate::kernel::{In, InOut};

/// An address and its node's number.
pub(super) type Entry = [u64; 2];
type FindNodes = (In<u64>, u32, In<u64>, InOut<Entry>, InOut<u64>, InOut<u64>, InOut<u64>);

/// Nobody knows how many nodes there are, so the search starts again with this much more room.
const GROWTH: usize = 4;
const LEAST_ROOM: usize = 1 << 12;

pub(super) struct Found {
    pub(super) fields: DeviceArray<u64>,
    pub(super) table: DeviceArray<Entry>,
    addresses: DeviceArray<u64>,
    count: usize,
}

impl Found {
    /// `fields` are the places of a node's pointers, in words.
    ///
    /// # Safety
    /// Every root, and every such field of a node, is null or leads to a node.
    pub(super) unsafe fn search(stream: &Stream, roots: &Slice<u64>, fields: &[u64]) -> Result<Self> {
        let mut room =
            (roots.len() * if fields.is_empty() { 1 } else { GROWTH }).max(LEAST_ROOM).next_power_of_two();
        loop {
            let mut found = Self {
                fields: DeviceArray::from_slice(stream, fields)?,
                table: DeviceArray::zeros(stream, 2 * room)?,
                addresses: DeviceArray::unfilled(stream, room)?,
                count: 0,
            };
            // SAFETY: the caller's promise.
            if unsafe { found.has_room_for(stream, roots) }? {
                return Ok(found);
            }
            room *= GROWTH;
        }
    }

    /// The nodes' addresses, by number.
    pub(super) fn nodes(&self) -> View<'_, u64> {
        self.addresses.slice(..self.count)
    }

    /// # Safety
    /// Every root, and every pointer field of a node, is null or leads to a node.
    unsafe fn has_room_for(&mut self, stream: &Stream, roots: &Slice<u64>) -> Result<bool> {
        let Self { fields, table, addresses, count } = self;
        let (mut counts, room) = (DeviceArray::zeros(stream, 2)?, addresses.len());
        let (mut waiting, mut later) =
            (DeviceArray::unfilled(stream, room)?, DeviceArray::unfilled(stream, room)?);
        let mut left = None;
        loop {
            let (starts, are_claimed) = left.map_or((roots.slice(..), 0), |left| (waiting.slice(..left), 1));
            let arguments =
                (&starts, are_claimed, &*fields, &mut *table, &mut *addresses, &mut later, &mut counts);
            // SAFETY: it has this signature, and the caller vouches for what it follows.
            unsafe { launch::<FindNodes>(stream, "find_nodes", starts.len(), arguments) }?;
            let [found, branches] = counts.fetch(stream, 0)?.wait()?.map(|count| count as usize);
            if found > room || branches == 0 {
                *count = found.min(room);
                return Ok(found <= room);
            }
            counts.slice_mut(1..).fill(stream, 0)?;
            (waiting, later, left) = (later, waiting, Some(branches));
        }
    }
}

/// The places in a node, in words, of the fields that `select` picks.
pub(super) fn places_of<T: Element, const N: usize>(
    select: impl FnOnce(&T) -> [&Link<T>; N],
) -> Result<[u64; N]> {
    const { assert!(N > 0, "a node has at least one pointer") };
    let node = T::zeroed();
    let offsets =
        select(&node).map(|field| std::ptr::from_ref(field).addr().wrapping_sub((&raw const node).addr()));
    if align_of::<T>() < 8 || offsets.iter().any(|&offset| offset >= size_of::<T>()) {
        let problem = "the pointers must be aligned fields of the node that the closure is given";
        return Err(ErrorKind::invalid(problem).into());
    }
    Ok(offsets.map(|offset| offset as u64 / 8))
}
