//! A device with three streams and the common kernels.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use gpumem::*;

use super::gate::Gate;

pub const PTX: &str = include_str!("../cuda/tests.ptx");

pub struct Rig {
    pub gpu: Device,
    pub a: Stream,
    pub b: Stream,
    pub c: Stream,
    pub module: Module,
    /// `y[i] = x[i] + k`
    pub add: Kernel<(In<u32>, InOut<u32>, u32)>,
    _card: MutexGuard<'static, ()>,
}

impl Rig {
    /// Has the device to itself, with empty caches.
    pub fn new() -> Result<Self> {
        static CARD: Mutex<()> = Mutex::new(());
        let _card = CARD.lock().unwrap_or_else(PoisonError::into_inner);
        let gpu = Device::open(0)?;
        gpu.trim()?;
        let module = gpu.load(PTX)?;
        // SAFETY: it has this signature, and checks every index.
        let add = unsafe { module.kernel("add") }?;
        Ok(Self { a: gpu.stream()?, b: gpu.stream()?, c: gpu.stream()?, gpu, module, add, _card })
    }

    /// Stops a stream until the gate is opened.
    pub fn hold(&self, stream: &Stream) -> Result<Gate> {
        Gate::new(&self.module, stream, Duration::from_secs(5))
    }

    /// Delays a stream for long enough that whatever fails to wait for it overtakes it.
    pub fn stall(&self, stream: &Stream) -> Result<()> {
        Gate::new(&self.module, stream, Duration::from_millis(30)).map(Gate::leave_shut)
    }
}
