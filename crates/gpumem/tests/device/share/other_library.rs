//! Another user of the driver, with a stream and memory of its own.

use std::cell::RefCell;
use std::ffi::c_void;

use gpumem_sys::*;

use crate::support::*;

pub struct OtherLibrary {
    gpu: Device,
    pub context: CUcontext,
    pub stream: CUstream,
    memory: RefCell<Vec<(MemoryKind, u64)>>,
}

impl OtherLibrary {
    /// In the device's own context.
    pub fn beside(gpu: &Device) -> Self {
        Self::within(gpu, CUcontext(gpu.as_raw()))
    }

    /// In a new context on that card.
    pub fn apart_from(gpu: &Device) -> Self {
        let (driver, mut context) = (gpu.driver_api(), CUcontext::default());
        // SAFETY: the pointers are valid.
        let results =
            unsafe { [driver.cuCtxCreate_v2(&mut context, 0, 0), driver.cuCtxPopCurrent_v2(&mut context)] };
        assert_eq!(results, [CUDA_SUCCESS; 2]);
        Self::within(gpu, context)
    }

    fn within(gpu: &Device, context: CUcontext) -> Self {
        let (mut library, mut stream) = (
            Self { gpu: gpu.clone(), context, stream: CUstream::default(), memory: RefCell::default() },
            CUstream::default(),
        );
        // SAFETY: the pointer is valid.
        library.call(|driver| unsafe { driver.cuStreamCreate(&mut stream, CU_STREAM_NON_BLOCKING) });
        library.stream = stream;
        library
    }

    /// Makes a call that must succeed, with its context current.
    #[track_caller]
    pub fn call(&self, call: impl FnOnce(&dyn DriverApi) -> CUresult) {
        let driver = self.gpu.driver_api();
        // SAFETY: the context is alive, and the pointer is valid.
        let results = unsafe {
            [
                driver.cuCtxPushCurrent_v2(self.context),
                call(driver),
                driver.cuCtxPopCurrent_v2(&mut CUcontext::default()),
            ]
        };
        assert_eq!(results, [CUDA_SUCCESS; 3]);
    }

    /// Room for `len` words, until this is dropped.
    pub fn allocate(&self, kind: MemoryKind, len: usize) -> u64 {
        let mut address = 0;
        // SAFETY: the pointer is valid.
        self.call(|driver| unsafe {
            match kind {
                MemoryKind::Device => driver.cuMemAlloc_v2(&mut address, 4 * len),
                MemoryKind::Mapped => {
                    driver.cuMemHostAlloc((&raw mut address).cast(), 4 * len, CU_MEMHOSTALLOC_DEVICEMAP)
                }
                _ => driver.cuMemAllocManaged(&mut address, 4 * len, CU_MEM_ATTACH_GLOBAL),
            }
        });
        self.memory.borrow_mut().push((kind, address));
        address
    }

    /// # Safety
    /// The words are alive, and that stream may write them now.
    pub unsafe fn fill(&self, stream: *mut c_void, to: u64, len: usize, value: u32) {
        // SAFETY: the caller's promise.
        self.call(|driver| unsafe { driver.cuMemsetD32Async(to, value, len, CUstream(stream)) });
    }

    /// # Safety
    /// The words are alive, and that stream may use them now.
    pub unsafe fn copy(&self, stream: *mut c_void, to: *mut u32, from: *const u32, len: usize) {
        // SAFETY: the caller's promise.
        self.call(|driver| unsafe {
            driver.cuMemcpyAsync(to as u64, from as u64, 4 * len, CUstream(stream))
        });
    }

    /// Captures a stream in global mode, PyTorch's default, and asserts that `meanwhile` does not ruin that.
    #[track_caller]
    pub fn capture<T>(&self, stream: *mut c_void, meanwhile: impl FnOnce() -> T) -> T {
        let (stream, mut graph) = (CUstream(stream), CUgraph::default());
        // SAFETY: each test passes a live stream, the pointer is valid, and the graph is ours.
        unsafe {
            self.call(|driver| driver.cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
            let value = meanwhile();
            self.call(|driver| driver.cuStreamEndCapture(stream, &mut graph));
            self.call(|driver| driver.cuGraphDestroy(graph));
            value
        }
    }

    /// Its stream, which must be dropped before this is.
    pub fn adopted_stream(&self, gpu: &Device) -> Result<Stream> {
        // SAFETY: each test drops that first.
        unsafe { Stream::adopt(gpu, self.stream.0, ()) }
    }
}

impl Drop for OtherLibrary {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        // SAFETY: all are ours, and each test has finished with them.
        unsafe {
            self.call(|driver| driver.cuCtxSynchronize());
            for (kind, address) in self.memory.take() {
                self.call(|driver| {
                    if kind == MemoryKind::Mapped {
                        driver.cuMemFreeHost(address as *mut _)
                    } else {
                        driver.cuMemFree_v2(address)
                    }
                });
            }
            self.call(|driver| driver.cuStreamDestroy_v2(self.stream));
            if self.context.0 != self.gpu.as_raw() {
                assert_eq!(self.gpu.driver_api().cuCtxDestroy_v2(self.context), CUDA_SUCCESS);
            }
        }
    }
}
