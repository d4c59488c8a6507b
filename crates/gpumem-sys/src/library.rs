//! Opening a shared library and looking up its symbols.

use std::error::Error;
use std::ffi::{OsStr, c_void};
use std::path::PathBuf;

/// Why a function table could not be filled.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    /// No candidate could be opened.
    #[error("no library could be opened; tried {}", list(tried))]
    NotFound {
        /// Each name, with the system's reason.
        tried: Vec<(PathBuf, String)>,
    },
    /// The library lacks an entry point that CUDA 12.0 has.
    #[error("{} has no `{symbol}`, so it is not from CUDA 12.0 or later", file.display())]
    MissingSymbol {
        /// The library.
        file: PathBuf,
        /// The first entry point that it lacks.
        symbol: &'static str,
    },
}

fn list(tried: &[(PathBuf, String)]) -> String {
    let each = tried.iter().map(|(name, why)| format!("{} ({why})", name.display()));
    each.collect::<Vec<_>>().join(", ")
}

/// A library that stays loaded until the process ends: NVIDIA's libraries start threads and
/// register exit handlers, so unloading them is not safe.
#[derive(Debug)]
pub(crate) struct Library {
    handle: &'static libloading::Library,
    pub(crate) file: PathBuf,
}

impl Library {
    /// Opens the first of `names` that can be opened. `landmark` is a symbol by which to find the
    /// file that the system chose.
    ///
    /// # Safety
    /// The library's initialisers must be sound to run.
    pub(crate) unsafe fn open(names: &[impl AsRef<OsStr>], landmark: &str) -> Result<Self, LoadError> {
        let mut tried = Vec::new();
        for name in names.iter().map(AsRef::as_ref) {
            // SAFETY: the caller vouches for the initialisers.
            match unsafe { libloading::Library::new(name) } {
                Ok(handle) => {
                    let mut library = Self { handle: Box::leak(Box::new(handle)), file: name.into() };
                    // SAFETY: any symbol's address is a valid raw pointer.
                    let address = unsafe { library.optional::<*const c_void>(landmark) };
                    if let Some(file) = address.and_then(file_containing) {
                        library.file = file;
                    }
                    return Ok(library);
                }
                Err(error) => tried.push((name.into(), error.source().unwrap_or(&error).to_string())),
            }
        }
        Err(LoadError::NotFound { tried })
    }

    /// # Safety
    /// `F` must be the type of the symbol's address.
    pub(crate) unsafe fn optional<F: Copy>(&self, symbol: &str) -> Option<F> {
        // SAFETY: the caller vouches for the type, and the library is never unloaded.
        unsafe { self.handle.get::<F>(symbol) }.ok().map(|found| *found)
    }

    /// # Safety
    /// As for [`Self::optional`].
    pub(crate) unsafe fn required<F: Copy>(&self, symbol: &'static str) -> Result<F, LoadError> {
        // SAFETY: the caller's promise is the same.
        unsafe { self.optional(symbol) }
            .ok_or_else(|| LoadError::MissingSymbol { file: self.file.clone(), symbol })
    }
}

#[cfg(unix)]
fn file_containing(address: *const c_void) -> Option<PathBuf> {
    use std::os::unix::ffi::OsStrExt;

    // SAFETY: `Dl_info` is plain pointers, for which zero is valid. `dladdr` only compares the
    // address, and the name that it gives lives as long as the library.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address, &mut info) != 0 && !info.dli_fname.is_null())
            .then(|| OsStr::from_bytes(std::ffi::CStr::from_ptr(info.dli_fname).to_bytes()).into())
    }
}

#[cfg(not(unix))]
fn file_containing(_address: *const c_void) -> Option<PathBuf> {
    None
}
