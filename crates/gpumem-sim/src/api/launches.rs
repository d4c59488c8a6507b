//! Launching a module's kernels.

use std::ffi::c_void;

use gpumem_sys::*;

use super::call::{Call, Outcome};
use super::devices::{MAX_BLOCK, MAX_GRID, MULTIPROCESSORS, THREADS_PER_MULTIPROCESSOR};
use super::pointers::Pointer;
use crate::model::{Handle, Kernel, Work};
use crate::ptx::Launch;

impl Call<'_> {
    pub(super) fn cuOccupancyMaxActiveBlocksPerMultiprocessor(
        &mut self,
        blocks: Pointer<i32>,
        function: Handle,
        threads: i32,
        _shared_bytes: usize,
    ) -> Outcome {
        self.own_function(function)?;
        blocks.set((THREADS_PER_MULTIPROCESSOR as i32).checked_div(threads).ok_or(CUDA_ERROR_INVALID_VALUE)?)
    }

    #[allow(clippy::too_many_arguments)]
    #[rustfmt::skip]
    pub(super) fn cuLaunchKernel(
        &mut self, function: Handle, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32, block_z: u32,
        shared_bytes: u32, stream: Handle, values: Pointer<*mut c_void>, extra: Pointer<*mut c_void>,
    ) -> Outcome {
        if !extra.raw().is_null() {
            return Err(CUDA_ERROR_NOT_SUPPORTED);
        }
        self.own_stream(stream)?;
        let launch = self.prepare_launch(function, ([grid_x, grid_y, grid_z], [block_x, block_y, block_z], shared_bytes as usize), values)?;
        let name = format!("kernel `{}`", launch.program.kernels[launch.kernel].name);
        self.enqueue(stream, &name, Work::Kernel(Box::new(Kernel::new(launch)))).map(drop)
    }

    /// Checks a launch, copies its parameters, and makes room for its local memory.
    pub(super) fn prepare_launch(
        &mut self,
        function: Handle,
        shape: ([u32; 3], [u32; 3], usize),
        values: Pointer<*mut c_void>,
    ) -> Outcome<Launch> {
        let (device, seed, (grid, block, dynamic_shared_bytes)) =
            (self.current()?, self.machine.rng.u64(..), shape);
        let (function, module, info) = self.own_function(function)?;
        let fits = (0..3).all(|axis| {
            (1..=MAX_GRID[axis]).contains(&grid[axis]) && (1..=MAX_BLOCK[axis]).contains(&block[axis])
        });
        if !fits
            || block.iter().product::<u32>() > info.max_threads
            || dynamic_shared_bytes > function.most_dynamic_shared
        {
            return Err(CUDA_ERROR_INVALID_VALUE);
        }
        let mut parameters = vec![0; info.parameters.last().map_or(0, |last| last.end)];
        for (index, place) in info.parameters.iter().enumerate() {
            // SAFETY: the caller passes a pointer to each parameter's value.
            let value = unsafe {
                std::slice::from_raw_parts(values.raw().add(index).read().cast::<u8>(), place.len())
            };
            parameters[place.clone()].copy_from_slice(value);
        }
        let local_bytes = info.local_bytes;
        let (program, kernel, addresses) =
            (module.program.clone(), function.kernel, module.addresses.clone());
        let resident_threads = MULTIPROCESSORS * THREADS_PER_MULTIPROCESSOR;
        let launch = Launch {
            program,
            kernel,
            addresses,
            grid,
            block,
            dynamic_shared_bytes,
            parameters,
            resident_threads,
            seed,
        };

        if local_bytes > self.local_bytes(device) {
            self.resize_local_memory(device, local_bytes)?;
        }
        let state = &mut self.machine.devices[device];
        let starts_heap = launch.program.uses_heap() && state.heap.start();
        if launch.program.prints() && !std::mem::replace(&mut state.can_print, true) || starts_heap {
            self.stop_device(device)?;
        }
        Ok(launch)
    }
}
