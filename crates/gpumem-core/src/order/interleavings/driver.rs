//! Enough of a driver for streams and events, which it reports to the referee.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::ptr::without_provenance_mut;

use gpumem_sys::*;
use parking_lot::{Mutex, MutexGuard};
use shuttle::rand::{Rng, thread_rng};

use super::referee::Referee;
use crate::sync::switch;

#[derive(Default)]
pub(super) struct FakeDriver(Mutex<Referee>);

impl FakeDriver {
    /// Other threads may run first. They must not while the guard lives: its lock is a real one.
    pub(super) fn referee(&self) -> MutexGuard<'_, Referee> {
        switch();
        self.0.lock()
    }
}

/// Implements the table by `Calls`, in which each call succeeds and does nothing unless overridden.
macro_rules! forward {
    ($($_group:ident { $($_since:literal $name:ident($($arg:ident: $type:ty),*);)* })*) => {
        #[allow(non_snake_case, unused_variables, clippy::too_many_arguments)]
        trait Calls {
            $($(unsafe fn $name(&self, $($arg: $type),*) -> CUresult {
                CUDA_SUCCESS
            })*)*
        }

        // SAFETY: it is given only to a context and the ordering code, and does what those rely on.
        unsafe impl DriverApi for FakeDriver {
            fn origin(&self) -> String {
                "a fake driver".into()
            }

            fn provides(&self, _: EntryPoint) -> bool {
                true
            }

            $($(unsafe fn $name(&self, $($arg: $type),*) -> CUresult {
                // SAFETY: the caller's promise.
                unsafe { Calls::$name(self, $($arg),*) }
            })*)*
        }
    };
}
with_entry_points!(forward);

/// # Safety
/// `to` is valid for a write.
unsafe fn answer<T>(to: *mut T, value: T) -> CUresult {
    // SAFETY: the caller's promise.
    unsafe { to.write(value) };
    CUDA_SUCCESS
}

impl Calls for FakeDriver {
    unsafe fn cuDriverGetVersion(&self, version: *mut c_int) -> CUresult {
        // SAFETY: the caller gives a valid pointer.
        unsafe { answer(version, 12000) }
    }

    unsafe fn cuDeviceGetCount(&self, count: *mut c_int) -> CUresult {
        // SAFETY: the caller gives a valid pointer.
        unsafe { answer(count, 1) }
    }

    /// Nine will do for the architecture, and for every flag and limit.
    unsafe fn cuDeviceGetAttribute(&self, value: *mut c_int, _: c_uint, _: CUdevice) -> CUresult {
        // SAFETY: the caller gives a valid pointer.
        unsafe { answer(value, 9) }
    }

    unsafe fn cuMemHostAlloc(&self, pointer: *mut *mut c_void, bytes: usize, _: c_uint) -> CUresult {
        assert!(bytes <= size_of::<Page>());
        // SAFETY: the caller gives a valid pointer.
        unsafe { answer(pointer, Box::into_raw(Box::<Page>::new([0; 512])).cast()) }
    }

    unsafe fn cuMemFreeHost(&self, pointer: *mut c_void) -> CUresult {
        // SAFETY: the caller had it from `cuMemHostAlloc`, and frees it once.
        drop(unsafe { Box::from_raw(pointer.cast::<Page>()) });
        CUDA_SUCCESS
    }

    unsafe fn cuStreamCreate(&self, stream: *mut CUstream, _: c_uint) -> CUresult {
        // SAFETY: the caller gives a valid pointer.
        unsafe { answer(stream, CUstream(without_provenance_mut(self.referee().new_handle()))) }
    }

    unsafe fn cuStreamWaitEvent(&self, stream: CUstream, event: CUevent, _: c_uint) -> CUresult {
        self.referee().follow(stream.0.addr(), event.0.addr());
        CUDA_SUCCESS
    }

    unsafe fn cuEventCreate(&self, event: *mut CUevent, _: c_uint) -> CUresult {
        // SAFETY: the caller gives a valid pointer.
        unsafe { answer(event, CUevent(without_provenance_mut(self.referee().new_handle()))) }
    }

    unsafe fn cuEventDestroy_v2(&self, event: CUevent) -> CUresult {
        self.referee().destroy(event.0.addr());
        CUDA_SUCCESS
    }

    unsafe fn cuEventRecord(&self, event: CUevent, stream: CUstream) -> CUresult {
        self.referee().record(event.0.addr(), stream.0.addr());
        CUDA_SUCCESS
    }

    unsafe fn cuEventQuery(&self, event: CUevent) -> CUresult {
        let finish = thread_rng().gen_bool(0.7);
        if self.referee().query(event.0.addr(), finish) {
            return CUDA_SUCCESS;
        }
        // The caller is about to spin, and the checker only knows its own way to yield.
        shuttle::thread::yield_now();
        CUDA_ERROR_NOT_READY
    }

    unsafe fn cuStreamQuery(&self, stream: CUstream) -> CUresult {
        let finish = thread_rng().gen_bool(0.3);
        let mut referee = self.referee();
        let tail = referee.new_handle();
        referee.record(tail, stream.0.addr());
        if referee.query(tail, finish) { CUDA_SUCCESS } else { CUDA_ERROR_NOT_READY }
    }

    unsafe fn cuEventSynchronize(&self, event: CUevent) -> CUresult {
        self.referee().query(event.0.addr(), true);
        CUDA_SUCCESS
    }
}

/// Every pinned allocation, so that a free needs no size.
type Page = [u64; 512];
