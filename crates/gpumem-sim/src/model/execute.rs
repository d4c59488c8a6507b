//! Carrying out the operation at the front of a stream.

use std::ops::Range;
use std::time::Instant;

use gpumem_sys::*;

use super::descriptor;
use super::graph::Failure;
use super::kernel::{Conditions, Step, Surroundings};
use super::machine::{Handle, Machine};
use super::races::{Manner, Usage};
use super::stream::{End, Operation, Rows, Stream, Work};
use super::written::Written;
use crate::finding::FindingKind;
use crate::ptx::{Fault, FaultKind};

/// The result that the device dies with, what sort of finding that is, and why.
type Death = (CUresult, Option<FindingKind>, String);

impl Machine {
    /// The streams whose front operation can run.
    pub(super) fn runnable(&self) -> Vec<Handle> {
        let can_run = |stream: &Stream| match stream.queue.front() {
            None => false,
            Some(Operation { work: Work::Wait(tick), .. }) => self.executed.includes(*tick),
            Some(Operation { work: Work::Hold(hold), .. }) => !self.holds.contains(hold),
            Some(Operation { work: Work::Copy { .. }, serial, .. }) => {
                !self.is_behind_a_copy(stream, *serial)
            }
            Some(_) => true,
        };
        self.streams.iter().filter(|(_, stream)| can_run(stream)).map(|(&handle, _)| handle).collect()
    }

    fn is_behind_a_copy(&self, stream: &Stream, serial: u64) -> bool {
        let Some(queues) = self.profile.copy_queues else { return false };
        let sharers = self
            .streams
            .values()
            .filter(|other| other.device == stream.device && other.number % queues == stream.number % queues);
        sharers
            .flat_map(|other| &other.queue)
            .any(|other| other.serial < serial && matches!(other.work, Work::Copy { .. }))
    }

    /// Runs a runnable stream's front operation: all of it, or one step of a kernel.
    pub(super) fn step(&mut self, handle: Handle) -> Step {
        let stream = self.streams.get_mut(&handle).expect("it is runnable");
        let (device, mut operation) = (stream.device, stream.queue.pop_front().expect("it is runnable"));
        let step = match self.execute(device, &mut operation) {
            Ok(step) => step,
            Err((result, kind, message)) => {
                self.kill(device, result, kind, message);
                return Step::Ended;
            }
        };
        let stream = self.streams.get_mut(&handle).expect("only its own step removes it");
        if step == Step::Ended {
            self.executed.advance(stream.number);
            stream.launches -= usize::from(operation.work.is_launch());
            if stream.is_destroyed && stream.queue.is_empty() {
                self.devices[device].retired_streams.join(&stream.clock);
                self.streams.remove(&handle);
            }
        } else {
            stream.queue.push_front(operation);
        }
        step
    }

    fn execute(&mut self, device: usize, operation: &mut Operation) -> Result<Step, Death> {
        if !self.find_room(device, &mut operation.work) {
            return Ok(Step::Waited);
        }
        match &mut operation.work {
            Work::Kernel(kernel) => {
                let step =
                    kernel.step(self.surroundings(device, operation.serial, &mut Conditions::default()));
                let step = step.map_err(|fault| death_by(fault, &operation.name))?;
                if step != Step::Ended {
                    return Ok(step);
                }
                for (manner, ranges) in std::mem::take(&mut kernel.touched).into_ranges() {
                    self.note(operation, manner, &ranges)?;
                }
            }
            Work::Graph(replay) => {
                let step = replay.pass.step(&mut self.surroundings(
                    device,
                    operation.serial,
                    &mut replay.conditions,
                ));
                let step = step.map_err(|failure| self.death_in_graph(failure, &operation.name))?;
                if step != Step::Ended {
                    return Ok(step);
                }
                for (manner, ranges) in replay.pass.all_touched().into_ranges() {
                    self.note(operation, manner, &ranges)?;
                }
            }
            &mut Work::Copy { from, to, rows } => {
                self.note_written(operation.serial, Some(from), to, rows);
                let from = self.reach(device, operation, from, rows, Manner::READ)?;
                let to = self.reach(device, operation, to, rows, Manner::WRITE)?;
                for row in 0..rows.count {
                    // SAFETY: each side is in a live allocation, or is pageable memory that the caller of
                    // the copy must keep valid until now.
                    unsafe {
                        from.add(row * rows.pitches[0]).copy_to(to.add(row * rows.pitches[1]), rows.bytes)
                    };
                }
            }
            Work::Set { to, word, count } => {
                let (to, word, bytes) = (*to, word.clone(), word.len() * *count);
                self.note_written(operation.serial, None, End::Allocated(to), Rows::one(bytes));
                let to =
                    self.reach(device, operation, End::Allocated(to), Rows::one(bytes), Manner::WRITE)?;
                // SAFETY: the bytes are in a live allocation, and the host may not use them now.
                let to = unsafe { std::slice::from_raw_parts_mut(to, bytes) };
                let many = word.repeat(bytes.min(4096) / word.len());
                to.chunks_mut(many.len().max(1)).for_each(|run| run.copy_from_slice(&many[..run.len()]));
            }
            // Both count as writing all of it, so that every use must lie between them.
            &mut (Work::Allocate(start) | Work::Free(start)) => {
                let bytes = self.memory.at(start).map_or(1, |allocation| allocation.len);
                self.reach(device, operation, End::Allocated(start), Rows::one(bytes), Manner::WRITE)?;
                if matches!(operation.work, Work::Free(_)) {
                    self.memory.free(start);
                }
            }
            Work::Record(time) => _ = time.set(Instant::now()),
            Work::Signal(semaphore, value) => {
                if descriptor::value(semaphore) >= Some(*value) || !descriptor::signal(semaphore, *value) {
                    let message = format!("{} does not raise its semaphore's value", operation.name);
                    return Err((CUDA_ERROR_LAUNCH_FAILED, Some(FindingKind::Misuse), message));
                }
            }
            Work::Await(semaphore, value) if descriptor::value(semaphore) < Some(*value) => {
                return Ok(Step::Waited);
            }
            Work::Wait(_) | Work::Await(..) | Work::Hold(_) | Work::Nothing => {}
        }
        Ok(Step::Ended)
    }

    /// Counts the destination of a copy or a memset as written, except where its source is not.
    fn note_written(&mut self, serial: u64, from: Option<End>, to: End, rows: Rows) {
        for row in (0..rows.count).take_while(|_| self.profile.check_kernels) {
            let mut with_row = |end, side: usize, action: &mut dyn FnMut(&mut Written, usize)| {
                let Some(End::Allocated(first)) = end else { return };
                let Some(allocation) = self.memory.containing(first) else { return };
                let start = (first - allocation.start) as usize + row * rows.pitches[side];
                allocation.written(serial).into_iter().for_each(|written| action(written, start));
            };
            let mut gaps = Vec::new();
            with_row(from, 0, &mut |written, start| gaps = written.gaps(start..start + rows.bytes));
            with_row(Some(to), 1, &mut |written, start| {
                written.set(start..start + rows.bytes, true);
                gaps.iter().for_each(|gap| written.set(start + gap.start..start + gap.end, false));
            });
        }
    }

    fn surroundings<'a>(
        &'a mut self,
        device: usize,
        serial: u64,
        conditions: &'a mut Conditions,
    ) -> Surroundings<'a> {
        let heap = &mut self.devices[device].heap;
        Surroundings {
            memory: &mut self.memory,
            rng: &mut self.rng,
            device,
            serial,
            heap,
            printed: &mut self.printed,
            conditions,
        }
    }

    fn death_in_graph(&mut self, failure: Failure, graph: &str) -> Death {
        let (kind, message) = match failure {
            Failure::Fault { node, fault } => return death_by(fault, &format!("{node} in {graph}")),
            Failure::Race { nodes: [one, other], address } => {
                let place = self.memory.containing(address).map_or(format!("{address:#x}"), |allocation| {
                    format!("offset {} of {allocation}", address - allocation.start)
                });
                (
                    FindingKind::Race,
                    format!("{one} and {other} in {graph} conflict at {place}, and no edge orders the two"),
                )
            }
            Failure::UnsetCondition => {
                (FindingKind::Misuse, format!("{graph} tests a condition that nothing has set"))
            }
        };
        (CUDA_ERROR_LAUNCH_FAILED, Some(kind), message)
    }

    /// Checks and notes a read of the source or a write of the destination, and gives where its bytes are.
    fn reach(
        &mut self,
        device: usize,
        operation: &Operation,
        end: End,
        rows: Rows,
        manner: Manner,
    ) -> Result<*mut u8, Death> {
        let address = match end {
            End::Pageable(address) => return Ok(address as *mut u8),
            End::Allocated(address) => address,
        };
        let side = usize::from(manner.writes);
        let pointer = self
            .memory
            .find((!matches!(operation.work, Work::Copy { .. })).then_some(device), address, rows.span(side))
            .map(|allocation| allocation.pointer(address))
            .map_err(|why| {
                (
                    CUDA_ERROR_ILLEGAL_ADDRESS,
                    Some(FindingKind::BadAccess),
                    format!("{} {} {why}", operation.name, manner.verb()),
                )
            })?;
        let starts = (0..rows.count).map(|row| address + (row * rows.pitches[side]) as u64);
        self.note(operation, manner, &Vec::from_iter(starts.map(|start| start..start + rows.bytes as u64)))
            .map(|()| pointer)
    }

    /// Enters rising ranges in the histories of their allocations, and dies of a race.
    fn note(
        &mut self,
        operation: &Operation,
        manner: Manner,
        mut ranges: &[Range<u64>],
    ) -> Result<(), Death> {
        if operation.may_race {
            return Ok(());
        }
        let fronts = || self.streams.values().filter_map(|stream| stream.queue.front()).chain([operation]);
        let is_past =
            |tick| self.known_to_host.includes(tick) && fronts().all(|front| front.clock.includes(tick));
        while let Some(first) = ranges.first() {
            // A kernel may have freed what it touched.
            let Some(allocation) = self.memory.containing(first.start) else {
                ranges = &ranges[1..];
                continue;
            };
            let (own, rest) = ranges.split_at(ranges.partition_point(|range| range.start < allocation.end()));
            let usage =
                Usage { by: operation.name.clone(), tick: operation.tick, manner, ranges: own.to_vec() };
            if let Err((other, at)) = allocation.history.add(usage, &operation.clock, is_past) {
                let (other, offset) =
                    (format!("{} {}", other.by, other.manner.verb()), at - allocation.start);
                let (name, verb) = (&operation.name, manner.verb());
                let message = format!(
                    "{name} {verb} offset {offset} of {allocation}, which {other}, and nothing orders the two"
                );
                return Err((CUDA_ERROR_LAUNCH_FAILED, Some(FindingKind::Race), message));
            }
            ranges = rest;
        }
        Ok(())
    }
}

fn death_by(fault: Fault, kernel: &str) -> Death {
    let (result, kind) = match fault.kind {
        FaultKind::IllegalAddress => (CUDA_ERROR_ILLEGAL_ADDRESS, Some(FindingKind::BadAccess)),
        FaultKind::Misaligned => (CUDA_ERROR_MISALIGNED_ADDRESS, Some(FindingKind::BadAccess)),
        FaultKind::StackOverflow => (CUDA_ERROR_HARDWARE_STACK_ERROR, Some(FindingKind::BadAccess)),
        FaultKind::Deadlock => (CUDA_ERROR_LAUNCH_TIMEOUT, Some(FindingKind::Deadlock)),
        FaultKind::OutOfSteps => (CUDA_ERROR_LAUNCH_TIMEOUT, None),
        FaultKind::Race => (CUDA_ERROR_LAUNCH_FAILED, Some(FindingKind::Race)),
        FaultKind::UnwrittenRead => (CUDA_ERROR_LAUNCH_FAILED, Some(FindingKind::UnwrittenRead)),
        FaultKind::DivergentBarrier => (CUDA_ERROR_LAUNCH_FAILED, Some(FindingKind::DivergentBarrier)),
        FaultKind::Trap => (CUDA_ERROR_LAUNCH_FAILED, None),
        FaultKind::Assert => (CUDA_ERROR_ASSERT, None),
    };
    (result, kind, format!("{kernel}: {}", fault.message))
}
