//! A driver, and the devices that have been opened through it.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use gpumem_sys::{DriverApi, Libcuda};
use parking_lot::Mutex;

use crate::context::Api;
use crate::device::Device;
use crate::error::{ErrorKind, Result};

/// An initialised function table. It keeps its devices open, because closing one waits for the GPU.
#[derive(Debug)]
pub struct Driver {
    api: Api,
    devices: Mutex<HashMap<usize, Device>>,
}

impl Driver {
    /// NVIDIA's driver, which stays until the process ends.
    pub fn system() -> Result<&'static Self> {
        static SYSTEM: OnceLock<Driver> = OnceLock::new();
        if let Some(driver) = SYSTEM.get() {
            return Ok(driver);
        }
        let table = Libcuda::load().map_err(|error| ErrorKind::NoDriver { reason: error.to_string() })?;
        let driver = Self::new(Arc::new(table))?;
        Ok(SYSTEM.get_or_init(|| driver))
    }

    /// Initialises any table.
    pub fn new(table: Arc<dyn DriverApi>) -> Result<Self> {
        Ok(Self { api: Api::init(table)?, devices: Mutex::default() })
    }

    /// Whether the device was opened through this driver.
    pub fn has(&self, device: &Device) -> bool {
        self.devices.lock().values().any(|own| own == device)
    }

    /// Opens a device, or returns the handle that it already has.
    pub fn open(&self, ordinal: usize) -> Result<Device> {
        self.api.process.check()?;
        let mut devices = self.devices.lock();
        if let Some(device) = devices.get(&ordinal) {
            return device.0.context.check_usable().map(|()| device.clone());
        }
        let device = Device::open(&self.api, ordinal)?;
        devices.insert(ordinal, device.clone());
        Ok(device)
    }
}

impl Drop for Driver {
    /// So that the devices close now, and not a moment later on a watcher's thread.
    fn drop(&mut self) {
        if self.api.process.is_current() {
            self.devices.get_mut().values().for_each(|device| device.0.context.watcher.finish_round());
        }
    }
}
