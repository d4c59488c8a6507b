//! Streams and events. Only non-blocking streams exist: there is no default stream.

use std::sync::Arc;

use gpumem_sys::*;

use super::call::{Call, Outcome, checked};
use super::pointers::{Pointer, opaque};
use crate::model::{Event, Handle, Recorded, Stream, Work};

/// An H200's driver has room for this many streams, and waits for all work each time that it makes more.
const FIRST_ROOM: usize = 34;
const FURTHER_ROOM: usize = 43;

impl Call<'_> {
    pub(super) fn cuStreamCreate(&mut self, stream: Pointer<CUstream>, flags: u32) -> Outcome {
        let device = self.current()?;
        if flags != CU_STREAM_NON_BLOCKING {
            return Err(CUDA_ERROR_NOT_SUPPORTED);
        }
        let streams = self.machine.streams.values().filter(|stream| stream.device == device).count();
        if streams >= FIRST_ROOM + self.machine.devices[device].more_stream_room {
            self.stop_device(device)?;
            self.machine.devices[device].more_stream_room += FURTHER_ROOM;
        }
        let (handle, number) = (self.machine.new_handle(), self.machine.streams_made);
        self.machine.streams_made += 1;
        self.machine.streams.insert(handle, Stream::new(device, number));
        stream.set(CUstream(opaque(handle)))
    }

    pub(super) fn cuStreamDestroy_v2(&mut self, stream: Handle) -> Outcome {
        // The engine removes it after this last operation.
        self.enqueue(stream, "its destruction", Work::Nothing)?;
        checked(self.machine.streams.get_mut(&stream)).is_destroyed = true;
        Ok(())
    }

    pub(super) fn cuStreamGetCtx(&mut self, stream: Handle, context: Pointer<CUcontext>) -> Outcome {
        match self.machine.streams.get(&stream).filter(|stream| !stream.is_destroyed) {
            Some(stream) => context.set(CUcontext(opaque(stream.device as u64 + 1))),
            None => self.own_stream(stream).map(drop),
        }
    }

    pub(super) fn cuStreamQuery(&mut self, stream: Handle) -> Outcome {
        self.learn_of_stream(stream, false)
    }

    pub(super) fn cuStreamSynchronize(&mut self, stream: Handle) -> Outcome {
        self.learn_of_stream(stream, true)
    }

    fn learn_of_stream(&mut self, stream: Handle, block: bool) -> Outcome {
        let device = self.own_stream(stream)?;
        self.ruin_captures(|captured, _| captured == stream)?;
        let stream = checked(self.machine.streams.get_mut(&stream));
        let tail = Recorded { tick: stream.tail(), clock: stream.clock.clone(), time: Arc::default() };
        self.learn_of(device, &tail, block)
    }

    /// Once the host has seen a moment pass, whatever it enqueues follows that moment.
    fn learn_of(&mut self, device: usize, moment: &Recorded, block: bool) -> Outcome {
        if block {
            self.wait_until(device, |machine| machine.executed.includes(moment.tick))?;
        } else {
            self.poll(device, moment.tick)?;
        }
        self.machine.known_to_host.join(&moment.clock);
        Ok(())
    }

    pub(super) fn cuStreamWaitEvent(&mut self, stream: Handle, event: Handle, _flags: u32) -> Outcome {
        self.own_stream(stream)?;
        self.ruin_captures(|captured, _| captured == stream).or(Err(CUDA_ERROR_STREAM_CAPTURE_ISOLATION))?;
        // This alone may name another context's event.
        let Some(event) = self.machine.events.get(&event) else {
            return self.own("an event", None).map(drop);
        };
        if event.is_captured {
            return Err(CUDA_ERROR_CAPTURED_EVENT);
        }
        let Some(Recorded { tick, clock, .. }) = event.recorded.clone() else { return Ok(()) };
        checked(self.machine.streams.get_mut(&stream)).clock.join(&clock);
        self.enqueue(stream, "a wait for an event", Work::Wait(tick)).map(drop)
    }

    fn own_event(&mut self, event: Handle) -> Outcome<&mut Event> {
        self.own("an event", self.machine.events.get(&event).map(|event| event.device))?;
        Ok(checked(self.machine.events.get_mut(&event)))
    }

    pub(super) fn cuEventCreate(&mut self, event: Pointer<CUevent>, flags: u32) -> Outcome {
        let (device, handle) = (self.current()?, self.machine.new_handle());
        self.wait_for_blocked_launches(device)?;
        self.machine.events.insert(
            handle,
            Event {
                device,
                has_timing: flags & CU_EVENT_DISABLE_TIMING == 0,
                recorded: None,
                is_captured: false,
            },
        );
        event.set(CUevent(opaque(handle)))
    }

    pub(super) fn cuEventDestroy_v2(&mut self, event: Handle) -> Outcome {
        self.own_event(event)?;
        self.machine
            .events
            .remove(&event)
            .map_or(Ok(()), |event| self.wait_for_blocked_launches(event.device))
    }

    pub(super) fn cuEventRecord(&mut self, event: Handle, stream: Handle) -> Outcome {
        self.own_event(event)?;
        if self.is_recorded_in_capture(event, stream) {
            return Ok(());
        }
        let time = Arc::default();
        let tick = self.enqueue(stream, "an event", Work::Record(Arc::clone(&time)))?;
        let clock = checked(self.machine.streams.get_mut(&stream)).clock.clone();
        checked(self.machine.events.get_mut(&event)).recorded = Some(Recorded { tick, clock, time });
        Ok(())
    }

    pub(super) fn cuEventQuery(&mut self, event: Handle) -> Outcome {
        self.learn_of_event(event, false)
    }

    pub(super) fn cuEventSynchronize(&mut self, event: Handle) -> Outcome {
        self.learn_of_event(event, true)
    }

    fn learn_of_event(&mut self, event: Handle, block: bool) -> Outcome {
        let event = self.own_event(event)?;
        if event.is_captured {
            return Err(CUDA_ERROR_CAPTURED_EVENT);
        }
        let (device, recorded) = (event.device, event.recorded.clone());
        recorded.map_or(Ok(()), |recorded| self.learn_of(device, &recorded, block))
    }

    pub(super) fn cuEventElapsedTime(
        &mut self,
        milliseconds: Pointer<f32>,
        start: Handle,
        end: Handle,
    ) -> Outcome {
        let mut time_of = |event| {
            let event = self.own_event(event)?;
            let recorded =
                event.recorded.as_ref().filter(|_| event.has_timing).ok_or(CUDA_ERROR_INVALID_HANDLE)?;
            recorded.time.get().copied().ok_or(CUDA_ERROR_NOT_READY)
        };
        let (start, end) = (time_of(start)?, time_of(end)?);
        // One of the two differences saturates at zero.
        milliseconds.set(((end - start).as_secs_f32() - (start - end).as_secs_f32()) * 1000.0)
    }
}
