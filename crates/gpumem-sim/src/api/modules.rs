//! Loading PTX, and questions about its kernels and variables.

use std::ffi::{CString, c_char, c_void};
use std::sync::Arc;

use gpumem_sys::*;

use super::call::{Call, Outcome, checked};
use super::links::{CUBIN_HEADER, ErrorLog};
use super::pointers::{Pointer, Received, opaque};
use crate::model::{ALIGN, Function, Handle, Kind, MAX_SHARED_BYTES, Module};
use crate::ptx::{KernelInfo, Program};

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
        let log = unsafe { ErrorLog::among(count, options, values) };
        // SAFETY: PTX and our own cubins are terminated, and NVIDIA's binaries have a zero byte in their headers.
        let text = unsafe { image.raw().cast::<c_char>().receive() };
        let text = text.text().ok().filter(|text| !text.starts_with("\x7fELF"));
        let text =
            text.ok_or_else(|| log.reject(CUDA_ERROR_NO_BINARY_FOR_GPU, "the simulator runs only PTX"))?;
        let linked = text.strip_prefix(CUBIN_HEADER);
        self.machine.ptx_loads += u64::from(linked.is_none());
        let program = self.compile(linked.unwrap_or(text), log)?;
        self.stop_device(device)?;

        let (handle, addresses) = (self.machine.new_handle(), self.place_variables(device, &program)?);
        let functions = program.kernels.iter().enumerate().map(|(kernel, info)| {
            let (function, name) = (self.machine.new_handle(), CString::new(&*info.name).unwrap_or_default());
            let most_dynamic_shared = DEFAULT_SHARED_BYTES.saturating_sub(info.static_shared_bytes);
            self.machine.functions.insert(
                function,
                Function { module: handle, kernel, name, most_dynamic_shared, prefers_shared: false },
            );
            function
        });
        let functions = functions.collect();
        self.machine.modules.insert(handle, Module { device, program, addresses, functions });
        module.set(CUmodule(opaque(handle)))
    }

    fn place_variables(&mut self, device: usize, program: &Program) -> Outcome<Arc<[u64]>> {
        let (machine, total) = (&mut *self.machine, bytes_of_variables(program));
        if total > machine.profile.memory - machine.devices[device].memory_in_use {
            return Err(CUDA_ERROR_OUT_OF_MEMORY);
        }
        if program.variables.iter().any(|variable| variable.align > ALIGN) {
            return Err(CUDA_ERROR_NOT_SUPPORTED);
        }
        let addresses = program.variables.iter().map_while(|variable| {
            let kind = Kind::Variable { name: variable.name.clone(), is_constant: variable.is_constant };
            machine.memory.allocate(kind, device, variable.size)
        });
        let addresses: Arc<[u64]> = addresses.collect();
        if addresses.len() < program.variables.len() {
            addresses.iter().for_each(|&address| machine.memory.free(address));
            return Err(CUDA_ERROR_OUT_OF_MEMORY);
        }
        machine.devices[device].memory_in_use += total;
        for (index, allocation) in
            addresses.iter().filter_map(|&address| machine.memory.at(address)).enumerate()
        {
            // SAFETY: the allocation is new, so nobody else is using it.
            let bytes = unsafe { std::slice::from_raw_parts_mut(allocation.bytes.as_ptr(), allocation.len) };
            program.initialise(index, &addresses, bytes);
        }
        Ok(addresses)
    }

    fn own_module(&mut self, module: Handle) -> Outcome<&mut Module> {
        self.own("a module", self.machine.modules.get(&module).map(|module| module.device))?;
        Ok(checked(self.machine.modules.get_mut(&module)))
    }

    pub(super) fn cuModuleUnload(&mut self, module: Handle) -> Outcome {
        let device = self.own_module(module)?.device;
        self.stop_device(device)?;
        let module = self.machine.modules.remove(&module).ok_or(CUDA_ERROR_INVALID_HANDLE)?;
        module.addresses.iter().for_each(|&address| self.machine.memory.free(address));
        self.machine.devices[device].memory_in_use -= bytes_of_variables(&module.program);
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

    pub(super) fn own_function(
        &mut self,
        function: Handle,
    ) -> Outcome<(&mut Function, &Module, &KernelInfo)> {
        let module = self
            .machine
            .functions
            .get(&function)
            .and_then(|function| self.machine.modules.get(&function.module));
        self.own("a function", module.map(|module| module.device))?;
        let machine = &mut *self.machine;
        let function = checked(machine.functions.get_mut(&function));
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
            // Registers limit nothing here, and a card holds a whole block of these.
            CU_FUNC_ATTRIBUTE_NUM_REGS => 32,
            CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH..=CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH => {
                let axis = (attribute - CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH) as usize;
                info.clusters.size.map_or(0, |size| size[axis] as i32)
            }
            CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES => info.local_bytes as i32,
            CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES => info.static_shared_bytes as i32,
            CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES => function.most_dynamic_shared as i32,
            _ => return Err(CUDA_ERROR_INVALID_VALUE),
        })
    }

    pub(super) fn cuFuncSetAttribute(&mut self, function: Handle, attribute: u32, value: i32) -> Outcome {
        let (function, _, info) = self.own_function(function)?;
        if attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT && (-1..=100).contains(&value) {
            function.prefers_shared = value == CU_SHAREDMEM_CARVEOUT_MAX_SHARED;
            return Ok(());
        }
        let bytes =
            usize::try_from(value).ok().filter(|bytes| bytes + info.static_shared_bytes <= MAX_SHARED_BYTES);
        let bytes = bytes.filter(|_| attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
        function.most_dynamic_shared = bytes.ok_or(CUDA_ERROR_INVALID_VALUE)?;
        Ok(())
    }
}

fn bytes_of_variables(program: &Program) -> usize {
    program.variables.iter().fold(0, |sum, variable| variable.size.saturating_add(sum))
}
