//! The function table: counts, logs and fails calls as a test asks, and dispatches the rest.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_uint, c_void};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use gpumem_sys::*;
use parking_lot::Mutex;

use super::call::{Call, Outcome, Polling};
use super::pointers::Received;
use crate::model::Shared;
use crate::profile::Profile;

thread_local! {
    /// Whether this thread's last `cuStreamSynchronize` was made to fail.
    static HAS_FAILED_TO_WAIT: Cell<bool> = const { Cell::new(false) };
}

pub(crate) struct Table {
    pub(crate) shared: Arc<Shared>,
    profile: Profile,
    pub(crate) calls: AtomicU64,
    /// The numbers, as `calls` counts, of those that must fail, each with its result.
    pub(crate) doomed: Mutex<Vec<(u64, CUresult)>>,
    /// Where to note the calls' names.
    pub(crate) logs: Mutex<Vec<Weak<Mutex<Vec<&'static str>>>>>,
    polling: Mutex<Polling>,
}

impl Table {
    pub(crate) fn new(profile: Profile) -> Self {
        let (calls, doomed, logs, polling) = Default::default();
        Self { shared: Shared::switch_on(profile.clone()), profile, calls, doomed, logs, polling }
    }

    /// It is not generic, because a copy for each entry point would take seconds to optimise.
    #[inline(never)]
    fn dispatch(&self, entry: EntryPoint, body: &mut dyn FnMut(&mut Call) -> Outcome) -> CUresult {
        let number = self.calls.fetch_add(1, Ordering::Relaxed);
        self.logs.lock().retain(|log| log.upgrade().map(|log| log.lock().push(entry.name())).is_some());
        if !self.provides(entry) {
            return CUDA_ERROR_NOT_SUPPORTED;
        }
        let doom = self.doomed.lock().iter().find(|doomed| doomed.0 == number).map(|doomed| doomed.1);
        // A caller whose wait fails twice takes the stream for dead, and frees what a copy is reading.
        let must_wait =
            matches!(entry, EntryPoint::cuStreamSynchronize) && HAS_FAILED_TO_WAIT.replace(doom.is_some());
        if let Some(result) = doom.filter(|_| !must_wait) {
            return result;
        }
        let mut call = Call {
            shared: &self.shared,
            polling: &self.polling,
            machine: self.shared.machine.lock(),
            name: entry.name(),
        };
        if !call.machine.is_initialised
            && !matches!(entry, EntryPoint::cuInit | EntryPoint::cuDriverGetVersion)
        {
            return CUDA_ERROR_NOT_INITIALIZED;
        }
        let outcome = call.check_capture_modes(entry).and_then(|()| body(&mut call));
        call.forget_idle_thread();
        Shared::flush(call.machine);
        outcome.err().or(doom).unwrap_or(CUDA_SUCCESS)
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        self.shared.switch_off();
    }
}

macro_rules! implement {
    ($($group:ident { $($version:literal $name:ident($($arg:ident: $type:ty),*);)* })*) => {
        // SAFETY: each method follows NVIDIA's reference, and is strict where that leaves room.
        unsafe impl DriverApi for Table {
            fn origin(&self) -> String {
                "the simulator".into()
            }

            fn provides(&self, entry: EntryPoint) -> bool {
                self.profile.provides(entry)
            }

            fn checks_bounds(&self) -> bool {
                true
            }

            fn note_array(&self, address: CUdeviceptr, bytes: usize) {
                self.shared.machine.lock().note_array(address, bytes);
            }

            fn note_new_array(&self, address: CUdeviceptr) {
                self.shared.machine.lock().note_new_array(address);
            }

            fn note_label(&self, address: CUdeviceptr, label: &str) {
                if let Some(allocation) = self.shared.machine.lock().memory.containing(address) {
                    allocation.label = Some(label.into());
                }
            }

            fn cannot_run(&self, function: CUfunction) -> Option<String> {
                let machine = self.shared.machine.lock();
                let function = machine.functions.get(&(function.0 as u64))?;
                machine.modules.get(&function.module)?.program.kernels[function.kernel].limit.clone()
            }

            fn expect_races_on(&self, stream: CUstream) {
                if let Some(stream) = self.shared.machine.lock().streams.get_mut(&(stream.0 as u64)) {
                    stream.may_race = true;
                }
            }

            fn explain_fault(&self, device: CUdevice) -> Option<String> {
                let machine = self.shared.machine.lock();
                let mut contexts = machine.devices.iter().filter(|context| context.card == device as usize);
                contexts.find_map(|context| Some(context.fault.as_ref()?.1.clone()))
            }

            $($(
                unsafe fn $name(&self, $($arg: $type),*) -> CUresult {
                    $(
                        // SAFETY: the caller meets the entry point's requirements.
                        let $arg = unsafe { $arg.receive() };
                    )*
                    let mut body = Some(|call: &mut Call| call.$name($($arg),*));
                    self.dispatch(EntryPoint::$name, &mut |call| body.take().expect("it is called once")(call))
                }
            )*)*
        }
    };
}
with_entry_points!(implement);
