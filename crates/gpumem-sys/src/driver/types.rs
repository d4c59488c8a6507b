//! Handles and structures. C enums are plain integers, so that an unknown value is harmless.

use std::ffi::{c_int, c_uint, c_void};

/// A device's handle.
pub type CUdevice = c_int;
/// An address in the unified address space.
pub type CUdeviceptr = u64;

macro_rules! handles {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[repr(transparent)]
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
        pub struct $name(pub *mut c_void);

        // SAFETY: the handle is only a name, never dereferenced here, and the driver is thread-safe.
        unsafe impl Send for $name {}
        // SAFETY: as for `Send`.
        unsafe impl Sync for $name {}
    )*};
}

handles! {
    /// A context.
    CUcontext;
    /// A stream.
    CUstream;
    /// An event.
    CUevent;
    /// A loaded module.
    CUmodule;
    /// A kernel in a loaded module.
    CUfunction;
    /// A stream-ordered memory pool.
    CUmemoryPool;
}

/// Where memory resides.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
pub struct CUmemLocation {
    /// A `CU_MEM_LOCATION_TYPE_*`.
    pub type_: c_uint,
    /// The device's ordinal.
    pub id: c_int,
}

/// The properties of a new memory pool.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
pub struct CUmemPoolProps {
    /// A `CU_MEM_ALLOCATION_TYPE_*`.
    pub allocType: c_uint,
    /// The kinds of handle that the pool can be exported as.
    pub handleTypes: c_uint,
    /// Where its memory resides.
    pub location: CUmemLocation,
    /// Null unless the pool is exported on Windows.
    pub win32SecurityAttributes: *mut c_void,
    /// Zero. Later releases put optional fields here.
    pub reserved: [u64; 8],
}
