//! One block of the address space, and what is known of its bytes.

use std::alloc::{self, Layout};
use std::fmt;
use std::ptr::NonNull;

use super::races::History;
use super::written::Written;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Kind {
    Device,
    Pooled {
        pool: u64,
    },
    Pinned,
    Managed,
    Registered,
    Variable {
        name: String,
        is_constant: bool,
    },
    /// From a kernel's `malloc`.
    Heap,
}

#[derive(Debug)]
pub(crate) struct Allocation {
    pub(super) number: u64,
    pub(crate) kind: Kind,
    pub(crate) device: usize,
    pub(crate) start: u64,
    /// How much of it may be used: all that was allocated, unless gpumem has said that its array is shorter.
    pub(crate) len: usize,
    pub(crate) capacity: usize,
    /// Whether it is an array in virtual memory, whose bytes belong to its reservation.
    pub(crate) is_virtual: bool,
    /// Whether another process or API can write it.
    pub(crate) is_shared: bool,
    /// Where its bytes really are. Valid until it is freed.
    pub(crate) bytes: NonNull<u8>,
    /// How to deallocate them, while they are ours.
    pub(super) layout: Option<Layout>,
    pub(super) is_freed: bool,
    pub(super) history: History,
    pub(super) written: Written,
    /// That of the array which has it.
    pub(crate) label: Option<String>,
}

// SAFETY: the bytes are plain memory, which we touch only under the machine's lock.
unsafe impl Send for Allocation {}

impl Allocation {
    pub(super) fn end(&self) -> u64 {
        self.start + self.len as u64
    }

    /// Where the byte at this address of it really is.
    pub(crate) fn pointer(&self, address: u64) -> *mut u8 {
        self.bytes.as_ptr().wrapping_add((address - self.start) as usize)
    }

    pub(crate) fn is_host_visible(&self) -> bool {
        self.has_host_address() || self.kind == Kind::Registered
    }

    /// What has been written of it, as the operation with that serial number sees it. `None` if that cannot be known.
    pub(super) fn written(&mut self, serial: u64) -> Option<&mut Written> {
        (matches!(self.kind, Kind::Device | Kind::Pooled { .. } | Kind::Heap) && !self.is_shared)
            .then(|| self.written.at(serial))
    }

    /// Prepares for a new array, whose operations have serial numbers from this one on.
    pub(super) fn change_hands(&mut self, serial: u64) {
        self.written.forget_from(serial);
        self.label = None;
    }

    pub(super) fn has_host_address(&self) -> bool {
        matches!(self.kind, Kind::Pinned | Kind::Managed)
    }

    pub(super) fn own_host_bytes(&self) -> usize {
        if self.has_host_address() && !self.is_virtual { self.capacity } else { 0 }
    }

    pub(super) fn deallocate(&mut self) {
        if let Some(layout) = self.layout.take() {
            // SAFETY: we allocated the bytes with this layout, which we have only once.
            unsafe { alloc::dealloc(self.bytes.as_ptr(), layout) };
        }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        self.deallocate();
    }
}

impl fmt::Display for Allocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let number = self.number;
        match &self.kind {
            Kind::Device | Kind::Pooled { .. } => write!(f, "device allocation #{number}"),
            Kind::Pinned | Kind::Registered => write!(f, "mapped allocation #{number}"),
            Kind::Managed => write!(f, "managed allocation #{number}"),
            Kind::Variable { name, .. } => write!(f, "variable `{name}`"),
            Kind::Heap => write!(f, "malloc block #{number}"),
        }?;
        self.label.iter().try_for_each(|label| write!(f, " `{label}`"))?;
        write!(f, " ({} bytes at {:#x})", self.len, self.start)
    }
}
