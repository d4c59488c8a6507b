//! The table filled from NVIDIA's driver library.

use std::ffi::{OsStr, c_char, c_int, c_uint, c_void};

use super::result::{CUDA_ERROR_NOT_SUPPORTED, CUresult};
use super::table::{DriverApi, EntryPoint};
use super::types::*;
use crate::library::{Library, LoadError};

#[cfg(windows)]
const NAMES: &[&str] = &["nvcuda.dll"];
// The versioned name goes first, because the toolkit's stub is called `libcuda.so`.
#[cfg(not(windows))]
const NAMES: &[&str] = &["libcuda.so.1", "/usr/lib/wsl/lib/libcuda.so.1", "libcuda.so"];

impl Libcuda {
    /// Loads the file that `GPUMEM_LIBCUDA` names, or else the system's driver.
    ///
    /// # Errors
    /// If there is none, or it is older than CUDA 12.0.
    pub fn load() -> Result<Self, LoadError> {
        // SAFETY: like any program that links libcuda, we trust the system and the environment
        // to supply the real thing.
        unsafe {
            match std::env::var_os("GPUMEM_LIBCUDA") {
                Some(path) => Self::load_from(&[path]),
                None => Self::load_from(NAMES),
            }
        }
    }
}

macro_rules! define {
    (
        required { $($_since:literal $name:ident($($arg:ident: $type:ty),*);)* }
        optional { $($_version:literal $optional:ident($($optional_arg:ident: $optional_type:ty),*);)* }
    ) => {
        /// NVIDIA's driver library. It stays loaded until the process ends.
        #[derive(Debug)]
        pub struct Libcuda {
            library: Library,
            $($name: unsafe extern "system" fn($($type),*) -> CUresult,)*
            $($optional: Option<unsafe extern "system" fn($($optional_type),*) -> CUresult>,)*
        }

        impl Libcuda {
            /// Loads the first of `names` that can be opened.
            ///
            /// # Errors
            /// If none can, or it is older than CUDA 12.0.
            ///
            /// # Safety
            /// That file must be a CUDA driver library.
            pub unsafe fn load_from(names: &[impl AsRef<OsStr>]) -> Result<Self, LoadError> {
                // SAFETY: it is a driver library, whose symbols have these signatures.
                unsafe {
                    let library = Library::open(names, "cuInit")?;
                    Ok(Self {
                        $($name: library.required(stringify!($name))?,)*
                        $($optional: library.optional(stringify!($optional)),)*
                        library,
                    })
                }
            }
        }

        // SAFETY: every call goes to the driver unchanged.
        unsafe impl DriverApi for Libcuda {
            fn origin(&self) -> String {
                self.library.file.display().to_string()
            }

            fn provides(&self, entry: EntryPoint) -> bool {
                match entry {
                    $(EntryPoint::$optional => self.$optional.is_some(),)*
                    _ => true,
                }
            }

            $(
                #[inline]
                unsafe fn $name(&self, $($arg: $type),*) -> CUresult {
                    // SAFETY: the caller meets the call's requirements.
                    unsafe { (self.$name)($($arg),*) }
                }
            )*
            $(
                unsafe fn $optional(&self, $($optional_arg: $optional_type),*) -> CUresult {
                    // SAFETY: the caller meets the call's requirements.
                    self.$optional.map_or(CUDA_ERROR_NOT_SUPPORTED, |call| unsafe { call($($optional_arg),*) })
                }
            )*
        }
    };
}
crate::with_entry_points!(define);
