//! The driver's result codes.

use std::ffi::c_uint;
use std::fmt;

/// A driver call's result. An integer, because newer drivers return codes that we do not know.
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[must_use]
pub struct CUresult(pub c_uint);

macro_rules! results {
    ($($name:ident = $code:literal, $meaning:literal;)*) => {
        $(#[doc = concat!("The driver says: ", $meaning, ".")] pub const $name: CUresult = CUresult($code);)*

        impl CUresult {
            /// The name and the meaning of a known code.
            pub fn describe(self) -> Option<(&'static str, &'static str)> {
                match self {
                    $($name => Some((stringify!($name), $meaning)),)*
                    _ => None,
                }
            }
        }
    };
}

results! {
    CUDA_SUCCESS = 0, "success";
    CUDA_ERROR_INVALID_VALUE = 1, "an argument is out of range";
    CUDA_ERROR_OUT_OF_MEMORY = 2, "there is not enough memory";
    CUDA_ERROR_NOT_INITIALIZED = 3, "the driver is not initialised";
    CUDA_ERROR_DEINITIALIZED = 4, "the driver is shutting down";
    CUDA_ERROR_STUB_LIBRARY = 34, "this is the toolkit's stub for linking, not a driver";
    CUDA_ERROR_DEVICE_UNAVAILABLE = 46, "the card is taken or its use is prohibited";
    CUDA_ERROR_NO_DEVICE = 100, "no card is visible";
    CUDA_ERROR_INVALID_DEVICE = 101, "there is no such device";
    CUDA_ERROR_INVALID_IMAGE = 200, "the module image is malformed";
    CUDA_ERROR_INVALID_CONTEXT = 201, "no context, or the wrong one, is current";
    CUDA_ERROR_NO_BINARY_FOR_GPU = 209, "the module has no code for this card";
    CUDA_ERROR_ECC_UNCORRECTABLE = 214, "the card's memory has an uncorrectable error";
    CUDA_ERROR_INVALID_PTX = 218, "the PTX does not compile";
    CUDA_ERROR_NVLINK_UNCORRECTABLE = 220, "an NVLink has an uncorrectable error";
    CUDA_ERROR_JIT_COMPILER_NOT_FOUND = 221, "the driver's PTX compiler library is missing";
    CUDA_ERROR_UNSUPPORTED_PTX_VERSION = 222, "the PTX is newer than the driver";
    CUDA_ERROR_JIT_COMPILATION_DISABLED = 223, "compiling PTX is turned off";
    CUDA_ERROR_UNSUPPORTED_DEVSIDE_SYNC = 225, "the code synchronises the device from a kernel";
    CUDA_ERROR_INVALID_SOURCE = 300, "the code does not compile or link";
    CUDA_ERROR_SHARED_OBJECT_SYMBOL_NOT_FOUND = 302, "a symbol in the code is undefined";
    CUDA_ERROR_SHARED_OBJECT_INIT_FAILED = 303, "the code could not be initialised";
    CUDA_ERROR_INVALID_HANDLE = 400, "a handle is not valid";
    CUDA_ERROR_ILLEGAL_STATE = 401, "an object is in the wrong state for the call";
    CUDA_ERROR_NOT_FOUND = 500, "there is no such symbol";
    CUDA_ERROR_NOT_READY = 600, "the work has not finished";
    CUDA_ERROR_ILLEGAL_ADDRESS = 700, "a kernel used an invalid address";
    CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES = 701, "the launch needs more registers or memory than a block has";
    CUDA_ERROR_LAUNCH_TIMEOUT = 702, "a kernel ran longer than the display watchdog allows";
    CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED = 704, "peer access is on already";
    CUDA_ERROR_CONTEXT_IS_DESTROYED = 709, "the context was destroyed";
    CUDA_ERROR_ASSERT = 710, "an assertion in a kernel failed";
    CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED = 712, "the memory is pinned already";
    CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED = 713, "the memory is not pinned";
    CUDA_ERROR_HARDWARE_STACK_ERROR = 714, "a kernel overflowed or corrupted its stack";
    CUDA_ERROR_ILLEGAL_INSTRUCTION = 715, "a kernel ran an illegal instruction";
    CUDA_ERROR_MISALIGNED_ADDRESS = 716, "a kernel used a misaligned address";
    CUDA_ERROR_INVALID_ADDRESS_SPACE = 717, "a kernel used an address in the wrong state space";
    CUDA_ERROR_INVALID_PC = 718, "a kernel jumped to an invalid address";
    CUDA_ERROR_LAUNCH_FAILED = 719, "a kernel trapped or faulted";
    CUDA_ERROR_NOT_PERMITTED = 800, "the operation is not permitted";
    CUDA_ERROR_NOT_SUPPORTED = 801, "the system does not support the operation";
    CUDA_ERROR_SYSTEM_NOT_READY = 802, "the driver's daemons are not ready";
    CUDA_ERROR_SYSTEM_DRIVER_MISMATCH = 803, "the driver library and the kernel module differ in version";
    CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE = 804, "the card does not support forward compatibility";
    CUDA_ERROR_MPS_CLIENT_TERMINATED = 810, "the MPS server has ended this client";
    CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED = 900, "the call is not permitted while a stream is being captured";
    CUDA_ERROR_STREAM_CAPTURE_INVALIDATED = 901, "a forbidden call has ruined the stream's capture";
    CUDA_ERROR_STREAM_CAPTURE_ISOLATION = 905, "a stream that is being captured cannot wait for work outside its capture";
    CUDA_ERROR_STREAM_CAPTURE_IMPLICIT = 906, "the legacy default stream cannot be used while a blocking stream is being captured";
    CUDA_ERROR_CAPTURED_EVENT = 907, "the event was recorded in a capture";
    CUDA_ERROR_EXTERNAL_DEVICE = 911, "a device outside CUDA has failed";
    CUDA_ERROR_UNKNOWN = 999, "an unknown error occurred";
}

impl fmt::Display for CUresult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.describe() {
            Some((name, meaning)) => write!(f, "{meaning} ({name})"),
            None => write!(f, "CUDA error {}", self.0),
        }
    }
}

impl fmt::Debug for CUresult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.describe() {
            Some((name, _)) => f.write_str(name),
            None => write!(f, "CUresult({})", self.0),
        }
    }
}
