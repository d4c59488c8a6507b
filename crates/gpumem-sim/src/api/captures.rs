//! The rules of stream capture: which calls are forbidden during one, and ruin it.
//!
//! They are those of an H100 on driver 580. The work itself is not captured: a launch, a copy or a
//! memset on a stream that is being captured is refused, so every capture ends in an empty graph.

use std::thread;

use gpumem_sys::*;

use super::call::{Call, Outcome, checked};
use super::pointers::Pointer;
use crate::model::{Capture, Handle};

/// Whether NVIDIA calls the entry point "potentially unsafe", so that the capture modes govern it.
fn is_potentially_unsafe(entry: EntryPoint) -> bool {
    use EntryPoint::*;
    matches!(
        entry,
        cuEventQuery
            | cuEventSynchronize
            | cuStreamQuery
            | cuStreamSynchronize
            | cuCtxSetLimit
            | cuMemAlloc_v2
            | cuMemAllocManaged
            | cuMemFree_v2
            | cuMemHostAlloc
            | cuMemFreeHost
            | cuMemHostRegister_v2
            | cuMemHostUnregister
            | cuMemPoolCreate
            | cuMemPoolDestroy
            | cuMemPoolTrimTo
            | cuMemAllocFromPoolAsync
            | cuMemFreeAsync
            | cuModuleUnload
            | cuGraphInstantiateWithFlags
            | cuGraphUpload
            | cuGraphExecDestroy
            | cuGraphDestroy
    )
}

impl Call<'_> {
    /// Fails, and ruins the captures in question, if this thread's mode forbids the call during them.
    pub(super) fn check_capture_modes(&mut self, entry: EntryPoint) -> Outcome {
        if !is_potentially_unsafe(entry) || self.machine.captures.is_empty() {
            return Ok(());
        }
        let (thread, mode) = (thread::current().id(), *self.capture_mode());
        self.ruin_captures(|_, capture| match mode {
            CU_STREAM_CAPTURE_MODE_RELAXED => false,
            _ if capture.thread == thread => capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED,
            _ => [mode, capture.mode] == [CU_STREAM_CAPTURE_MODE_GLOBAL; 2],
        })
    }

    /// Fails if `is_affected` holds for any captured stream, and ruins those captures.
    pub(super) fn ruin_captures(&mut self, is_affected: impl Fn(Handle, &Capture) -> bool) -> Outcome {
        let mut outcome = Ok(());
        for (&stream, capture) in &mut self.machine.captures {
            if is_affected(stream, capture) {
                capture.is_ruined = true;
                outcome = Err(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
            }
        }
        outcome
    }

    fn capture_mode(&mut self) -> &mut u32 {
        self.machine.capture_modes.entry(thread::current().id()).or_insert(CU_STREAM_CAPTURE_MODE_GLOBAL)
    }

    pub(super) fn cuThreadExchangeStreamCaptureMode(&mut self, mode: Pointer<u32>) -> Outcome {
        // SAFETY: the caller passes its new mode there.
        let new =
            unsafe { mode.raw().as_ref() }.copied().filter(|&new| new <= CU_STREAM_CAPTURE_MODE_RELAXED);
        mode.set(std::mem::replace(self.capture_mode(), new.ok_or(CUDA_ERROR_INVALID_VALUE)?))
    }

    pub(super) fn cuStreamBeginCapture_v2(&mut self, stream: Handle, mode: u32) -> Outcome {
        let device = self.own_stream(stream)?;
        if self.machine.captures.contains_key(&stream) {
            return Err(CUDA_ERROR_ILLEGAL_STATE);
        }
        let capture = Capture { device, mode, thread: thread::current().id(), is_ruined: false };
        self.machine.captures.insert(stream, capture);
        Ok(())
    }

    pub(super) fn cuStreamEndCapture(&mut self, stream: Handle, graph: Pointer<CUgraph>) -> Outcome {
        self.own_stream(stream)?;
        if self.machine.captures.remove(&stream).ok_or(CUDA_ERROR_ILLEGAL_STATE)?.is_ruined {
            return graph.set(CUgraph::default()).and(Err(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED));
        }
        self.cuGraphCreate(graph, 0)
    }

    pub(super) fn cuStreamIsCapturing(&mut self, stream: Handle, status: Pointer<u32>) -> Outcome {
        self.own_stream(stream)?;
        status.set(match self.machine.captures.get(&stream) {
            None => CU_STREAM_CAPTURE_STATUS_NONE,
            Some(capture) if capture.is_ruined => CU_STREAM_CAPTURE_STATUS_INVALIDATED,
            Some(_) => CU_STREAM_CAPTURE_STATUS_ACTIVE,
        })
    }

    /// Notes whether the event is being recorded in a capture, after which nobody may ask about it.
    pub(super) fn is_recorded_in_capture(&mut self, event: Handle, stream: Handle) -> bool {
        let is_captured = self.machine.captures.contains_key(&stream);
        checked(self.machine.events.get_mut(&event)).is_captured = is_captured;
        is_captured
    }
}
