//! Version numbers, as errors and `DeviceInfo` show them.

use std::fmt;

/// The version of a driver, a card's architecture or the PTX instruction set.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    /// Before the dot.
    pub major: u32,
    /// After the dot.
    pub minor: u32,
}

impl Version {
    pub(crate) fn of_driver(number: i32) -> Self {
        Self { major: number as u32 / 1000, minor: number as u32 % 1000 / 10 }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}
