//! Loading PTX, and launching its kernels.

use std::ffi::{CString, c_char, c_void};
use std::sync::Arc;

use gpumem_sys::*;

use super::call::{Call, Outcome, checked};
use super::devices::{MAX_BLOCK, MAX_GRID, MAX_SHARED_BYTES, MULTIPROCESSORS, THREADS_PER_MULTIPROCESSOR};
use super::pointers::{Pointer, Received, opaque};
use crate::model::{ALIGN, Function, Handle, Kernel, Kind, Module, Work};
use crate::ptx::{KernelInfo, Launch, Program};

const DEFAULT_SHARED_BYTES: usize = 48 << 10;

impl Call<'_> {
    pub(super) fn cuModuleLoadDataEx(
        &mut self,
        module: Pointer<CUmodule>,
        image: Pointer<c_void>,
        count: u32,
        options: Pointer<u32>,
        values: Pointer<*mut c_void>,
    ) -> Outcome {
        let device = self.current()?;
        // SAFETY: the caller passes `count` options and values, among them a log and its size together.
        let reject = |result, why: &str| unsafe {
            let value_of = |wanted| {
                (0..count as usize)
                    .find(|&at| *options.raw().add(at) == wanted)
                    .map(|at| *values.raw().add(at))
            };
            if let Some((log, size)) =
                value_of(CU_JIT_ERROR_LOG_BUFFER).zip(value_of(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES))
            {
                log.cast::<c_char>().receive().set_text(why, size as usize);
            }
            result
        };
        // SAFETY: PTX is terminated, and both kinds of binary have a zero byte in their headers.
        let text = unsafe { image.raw().cast::<c_char>().receive() };
        let text = text.text().ok().filter(|text| !text.starts_with("\x7fELF"));
        let text = text.ok_or_else(|| reject(CUDA_ERROR_NO_BINARY_FOR_GPU, "the simulator runs only PTX"))?;
        let program =
            Program::parse(text).map_err(|error| reject(CUDA_ERROR_INVALID_PTX, &error.to_string()))?;
        if program.version > self.machine.profile.newest_ptx() {
            return Err(CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
        }
        if program.sets_conditions()
            && !self.machine.profile.provides(EntryPoint::cuGraphConditionalHandleCreate)
        {
            return Err(reject(
                CUDA_ERROR_INVALID_PTX,
                "unresolved extern function `cudaGraphSetConditional`",
            ));
        }
        self.stop_device(device)?;

        let (handle, addresses) = (self.machine.new_handle(), self.place_variables(device, &program)?);
        let functions = program.kernels.iter().enumerate().map(|(kernel, info)| {
            let (function, name) = (self.machine.new_handle(), CString::new(&*info.name).unwrap_or_default());
            let most_dynamic_shared = DEFAULT_SHARED_BYTES.saturating_sub(info.static_shared_bytes);
            self.machine
                .functions
                .insert(function, Function { module: handle, kernel, name, most_dynamic_shared });
            function
        });
        let functions = functions.collect();
        self.machine
            .modules
            .insert(handle, Module { device, program: Arc::new(program), addresses, functions });
        module.set(CUmodule(opaque(handle)))
    }

    fn place_variables(&mut self, device: usize, program: &Program) -> Outcome<Arc<[u64]>> {
        let machine = &mut *self.machine;
        if program.variables.iter().fold(0, |sum, variable| variable.size.saturating_add(sum))
            > machine.profile.memory
        {
            return Err(CUDA_ERROR_OUT_OF_MEMORY);
        }
        if program.variables.iter().any(|variable| variable.align > ALIGN) {
            return Err(CUDA_ERROR_NOT_SUPPORTED);
        }
        let addresses = program.variables.iter().map(|variable| {
            let kind = Kind::Variable { name: variable.name.clone(), is_constant: variable.is_constant };
            machine.memory.allocate(kind, device, variable.size).ok_or(CUDA_ERROR_OUT_OF_MEMORY)
        });
        let addresses = addresses.collect::<Outcome<Arc<[u64]>>>()?;
        for (index, allocation) in
            addresses.iter().filter_map(|&address| machine.memory.at(address)).enumerate()
        {
            // SAFETY: the allocation is new, so nobody else is using it.
            let bytes = unsafe { std::slice::from_raw_parts_mut(allocation.bytes.as_ptr(), allocation.len) };
            bytes.copy_from_slice(&program.initial_bytes(index, &addresses));
        }
        Ok(addresses)
    }

    fn own_module(&mut self, module: Handle) -> Outcome<&mut Module> {
        self.own("a module", self.machine.modules.get(&module).map(|module| module.device))?;
        Ok(checked(&mut self.machine.modules, module))
    }

    pub(super) fn cuModuleUnload(&mut self, module: Handle) -> Outcome {
        let device = self.own_module(module)?.device;
        self.stop_device(device)?;
        let module = self.machine.modules.remove(&module).ok_or(CUDA_ERROR_INVALID_HANDLE)?;
        module.addresses.iter().for_each(|&address| self.machine.memory.free(address));
        self.machine.functions.retain(|function, _| !module.functions.contains(function));
        Ok(())
    }

    pub(super) fn cuModuleGetFunction(
        &mut self,
        function: Pointer<CUfunction>,
        module: Handle,
        name: Pointer<c_char>,
    ) -> Outcome {
        let (module, name) = (self.own_module(module)?, name.text()?);
        let kernel = module
            .program
            .kernels
            .iter()
            .position(|kernel| kernel.name == name)
            .ok_or(CUDA_ERROR_NOT_FOUND)?;
        function.set(CUfunction(opaque(module.functions[kernel])))
    }

    pub(super) fn cuModuleGetGlobal_v2(
        &mut self,
        address: Pointer<u64>,
        bytes: Pointer<usize>,
        module: Handle,
        name: Pointer<c_char>,
    ) -> Outcome {
        let (module, name) = (self.own_module(module)?, name.text()?);
        let variables = &module.program.variables;
        let index =
            variables.iter().position(|variable| variable.name == name).ok_or(CUDA_ERROR_NOT_FOUND)?;
        // Either may be null.
        let set = [address.set(module.addresses[index]), bytes.set(variables[index].size)];
        set[0].or(set[1])
    }

    pub(super) fn cuModuleGetFunctionCount(&mut self, count: Pointer<u32>, module: Handle) -> Outcome {
        count.set(self.own_module(module)?.functions.len() as u32)
    }

    pub(super) fn cuModuleEnumerateFunctions(
        &mut self,
        functions: Pointer<CUfunction>,
        count: u32,
        module: Handle,
    ) -> Outcome {
        for (at, &function) in self.own_module(module)?.functions.iter().take(count as usize).enumerate() {
            // SAFETY: the caller has room for `count`.
            unsafe { functions.raw().add(at).write(CUfunction(opaque(function))) };
        }
        Ok(())
    }

    fn own_function(&mut self, function: Handle) -> Outcome<(&mut Function, &Module, &KernelInfo)> {
        let module = self
            .machine
            .functions
            .get(&function)
            .and_then(|function| self.machine.modules.get(&function.module));
        self.own("a function", module.map(|module| module.device))?;
        let machine = &mut *self.machine;
        let function = checked(&mut machine.functions, function);
        let module = &machine.modules[&function.module];
        let info = &module.program.kernels[function.kernel];
        Ok((function, module, info))
    }

    pub(super) fn cuFuncGetName(&mut self, name: Pointer<*const c_char>, function: Handle) -> Outcome {
        name.set(self.own_function(function)?.0.name.as_ptr())
    }

    pub(super) fn cuFuncGetParamInfo(
        &mut self,
        function: Handle,
        index: usize,
        offset: Pointer<usize>,
        bytes: Pointer<usize>,
    ) -> Outcome {
        let place = self.own_function(function)?.2.parameters.get(index).ok_or(CUDA_ERROR_INVALID_VALUE)?;
        offset.set(place.start).and(bytes.set(place.len()))
    }

    pub(super) fn cuFuncGetAttribute(
        &mut self,
        value: Pointer<i32>,
        attribute: u32,
        function: Handle,
    ) -> Outcome {
        let (function, _, info) = self.own_function(function)?;
        value.set(match attribute {
            CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK => info.max_threads as i32,
            CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES => info.local_bytes as i32,
            CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES => info.static_shared_bytes as i32,
            CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES => function.most_dynamic_shared as i32,
            _ => return Err(CUDA_ERROR_INVALID_VALUE),
        })
    }

    pub(super) fn cuFuncSetAttribute(&mut self, function: Handle, attribute: u32, value: i32) -> Outcome {
        let (function, _, info) = self.own_function(function)?;
        let bytes =
            usize::try_from(value).ok().filter(|bytes| bytes + info.static_shared_bytes <= MAX_SHARED_BYTES);
        let bytes = bytes.filter(|_| attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
        function.most_dynamic_shared = bytes.ok_or(CUDA_ERROR_INVALID_VALUE)?;
        Ok(())
    }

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
