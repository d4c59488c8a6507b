//! Notices a fork. The child inherits our handles but not the driver's threads or mappings, and it
//! may inherit a lock that is held, so it must stop before it touches either.

use std::sync::atomic::{AtomicU32, Ordering};

use crate::error::{ErrorKind, Result};

static FORKS: AtomicU32 = AtomicU32::new(0);

/// The process in which something was made.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Process(u32);

impl Process {
    pub(crate) fn current() -> Self {
        #[cfg(unix)]
        {
            extern "C" fn in_child() {
                FORKS.fetch_add(1, Ordering::Relaxed);
            }
            static REGISTER: std::sync::Once = std::sync::Once::new();
            // SAFETY: the handler only touches an atomic, which a forked child may do.
            REGISTER.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
        }
        Self(FORKS.load(Ordering::Relaxed))
    }

    #[inline]
    pub(crate) fn is_current(self) -> bool {
        self.0 == FORKS.load(Ordering::Relaxed)
    }

    #[inline]
    pub(crate) fn check(self) -> Result<()> {
        if self.is_current() { Ok(()) } else { Err(ErrorKind::Forked.into()) }
    }
}
