//! A kernel that waits for the host, so that the work behind it is certainly in flight.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use gpumem::*;

#[must_use]
pub struct Gate {
    flags: MappedArray<u32>,
    open: *mut u32,
}

impl Gate {
    pub(super) fn new(module: &Module, stream: &Stream, deadline: Duration) -> Result<Self> {
        let mut flags = MappedArray::from_slice(stream, &[0, 0])?;
        let open = flags.host_mut()?.as_mut_ptr();
        // SAFETY: it has this signature, and we give it two flags.
        let gate = unsafe { module.kernel::<(InOut<u32>, u64)>("gate") }?;
        gate.launch(stream, Shape::grid(1).block(1), (&mut flags, deadline.as_nanos() as u64))?;
        Ok(Self { flags, open })
    }

    /// Opens it, and asserts that it has held until now: so nothing since has waited for it.
    pub fn open(self) -> Result<()> {
        // SAFETY: the array is alive, and the kernel only loads this word.
        unsafe { AtomicU32::from_ptr(self.open) }.store(1, Ordering::Release);
        assert_eq!(self.flags.host()?[1], 0, "a call waited until the gate's deadline");
        Ok(())
    }

    pub(super) fn leave_shut(self) {}
}
