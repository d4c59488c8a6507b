//! Copies on a side stream that the range's tracker does not record.
//!
//! Invariant: each is over before the call that made it returns or unwinds, and so before its range is unlocked.

use std::collections::VecDeque;
use std::ptr::NonNull;

use arrayvec::ArrayVec;
use gpumem_sys::CUstream;

use crate::context::{Current, cuda, insist};
use crate::error::Result;
use crate::handle::{Direction, Lease, Parts, Traffic};
use crate::memory::Region;
use crate::order::{Event, Timeline};

/// A copy queues no further batch while this many of its bytes are on their way.
const WINDOW: usize = 8 << 20;

/// The driver's side of one staged copy: it moves a locked range, from first byte to last, in batches.
///
/// The card's copy engine stays with a stream for as long as that has work, so one stream that never ran dry would
/// starve every other copy, another library's too. A long copy therefore alternates between two streams, and waits
/// for its batches in order. Each stream then runs dry within one window, while the other keeps the bus busy.
///
/// The context is current only within its methods, since a user's code may run between them.
pub(super) struct Bus<'a> {
    device: &'a Parts,
    sides: ArrayVec<Lease<'a>, 2>,
    batches: usize,
    traffic: Traffic<'a>,
    region: Region<'a>,
    direction: Direction,
    /// Whether anybody needs to know of a batch's arrival before the end, which takes an event.
    is_watched: bool,
    /// For each watched batch that has not been seen to arrive: where it ends, and the event after it.
    in_flight: VecDeque<(usize, Event)>,
    queued: usize,
    arrived: usize,
    is_drained: bool,
}

impl<'a> Bus<'a> {
    /// `staged` is how many of the region's bytes have pinned memory from the start.
    pub(super) fn new(
        device: &'a Parts,
        region: Region<'a>,
        direction: Direction,
        staged: usize,
    ) -> Result<Self> {
        let streams = if region.len() > WINDOW { 2 } else { 1 };
        Ok(Self {
            device,
            sides: (0..streams).map(|_| device.side_streams.lease()).collect::<Result<_>>()?,
            batches: 0,
            traffic: device.side_streams.announce(direction),
            region,
            direction,
            is_watched: direction == Direction::Down || region.len() > staged.min(WINDOW),
            in_flight: VecDeque::new(),
            queued: 0,
            arrived: 0,
            is_drained: true,
        })
    }

    /// How many bytes have been queued.
    pub(super) fn queued(&self) -> usize {
        self.queued
    }

    /// How many bytes are known to have arrived.
    pub(super) fn arrived(&mut self) -> Result<usize> {
        while let Some((end, event)) = self.in_flight.front()
            && event.has_happened(&self.device.context.enter()?)?
        {
            self.arrived = *end;
            self.device.side_streams.put_events(self.in_flight.pop_front().map(|(_, event)| event));
        }
        Ok(self.arrived)
    }

    /// Whether another batch may be queued now. Beside another of our copies, a long one queues one at a time.
    pub(super) fn has_room(&self) -> bool {
        let on_their_way = self.queued - self.arrived;
        self.region.len() <= WINDOW || on_their_way == 0 || on_their_way < WINDOW && self.traffic.is_alone()
    }

    /// Queues the copy of the region's next bytes from or to `pinned`.
    ///
    /// # Safety
    /// That is pinned memory, which the host leaves alone until the bytes have arrived or this is dropped. The region
    /// is locked until this is dropped.
    pub(super) unsafe fn queue(&mut self, pinned: NonNull<[u8]>) -> Result<()> {
        if pinned.is_empty() {
            return Ok(());
        }
        let (end, host) = (self.queued + pinned.len(), pinned.cast::<u8>().as_ptr() as u64);
        let card = self.region.part(self.queued..end).address();
        let (from, to) = if self.direction == Direction::Up { (host, card) } else { (card, host) };
        let (current, stream) =
            (self.device.context.enter()?, self.sides[self.batches % self.sides.len()].raw);
        (self.is_drained, self.batches) = (false, self.batches + 1);
        // SAFETY: the caller's promise, and the streams are drained before this is dropped.
        unsafe { cuda!(current, cuMemcpyAsync(to, from, pinned.len(), stream)) }?;
        self.queued = end;
        if self.is_watched {
            let event = self.device.side_streams.take_event()?;
            // SAFETY: we hold the event and the stream.
            unsafe { cuda!(current, cuEventRecord(event.raw, stream)) }?;
            self.in_flight.push_back((end, event));
        }
        Ok(())
    }

    /// Waits for all that has been queued.
    pub(super) fn finish(&mut self) -> Result<()> {
        if !self.is_drained && self.arrived < self.region.len() {
            let current = self.device.context.enter()?;
            self.sides.iter().map(|side| drain(side, &current)).fold(Ok(()), Result::and)?;
        }
        self.is_drained = true;
        Ok(())
    }
}

impl Drop for Bus<'_> {
    /// After an error, or a panic in a user's code, the range is about to be unlocked and the buffers reused.
    fn drop(&mut self) {
        _ = self.finish().or_else(|_| self.finish());
        self.device.side_streams.put_events(self.in_flight.drain(..).map(|(_, event)| event));
    }
}

/// Has the driver make one copy on a side stream, and waits. The copy is over before
/// anybody can learn of it, so it needs no number, and it may block without holding a tracker.
pub(super) fn copy_now(
    side: &Timeline,
    enqueue: impl FnOnce(&Current, CUstream) -> Result<()>,
) -> Result<()> {
    let current = side.context.enter()?;
    enqueue(&current, side.raw)?;
    drain(side, &current)
}

fn drain(side: &Timeline, current: &Current) -> Result<()> {
    // SAFETY: the timeline holds its stream.
    insist(|| unsafe { cuda!(current, cuStreamSynchronize(side.raw)) })
}
