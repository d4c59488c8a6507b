//! Work that one kernel pushes and the next consumes. `gpumem/work_queue.cuh` states the layout and the invariant.

use std::marker::PhantomData;
use std::mem::offset_of;

use bytemuck::{Pod, Zeroable};
use gpumem_core::{Argument, Doing, ErrorKind, Held, MAX_ALIGN, Mode, Result};

use super::memory::{Memory, check_maximum, next_capacity, write_word};
use crate::array::{Element, bytes_for};
use crate::device::Stream;
use crate::kernel::device_object_param;

/// The two levels alternate in tiles of this many items.
const TILE: usize = 32;
const READING: &str = "reading a work queue";

/// Work that comes in levels, such as the frontiers of a breadth-first search.
///
/// It is also the parameter `gpumem::WorkQueue<T>`, for which you pass `&mut queue`. Kernels read the *current* level
/// and push to the *next*, and [`advance`](Self::advance) makes that one current. The lengths stay on the card, so
/// [`Recorder::repeat_until_empty`](crate::Recorder::repeat_until_empty) runs all the levels in one replay.
///
/// ```cpp
#[doc = include_str!("../../examples/cuda/bfs.cu")]
/// ```
///
/// ```
/// # use gpumem::{collect::*, *};
/// # sim::use_if_no_card();
/// # let gpu = Device::open(0)?;
/// # let ptx = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/cuda/bfs.ptx"));
/// # let (stream, module) = (gpu.stream()?, gpu.load(ptx)?);
/// // SAFETY: `expand` has this signature, and checks every index.
/// let expand = unsafe { module.kernel::<(WorkQueue<u32>, In<u32>, In<u32>, InOut<u32>)>("expand")? };
/// // The edges are 0 -> 2 and 2 -> 1.
/// let starts = DeviceArray::from_slice(&stream, &[0, 1, 1, 2])?;
/// let targets = DeviceArray::from_slice(&stream, &[2, 1])?;
/// let mut depths = DeviceArray::from_slice(&stream, &[0, u32::MAX, u32::MAX])?;
///
/// let mut queue = WorkQueue::new(&stream, depths.len())?;
/// queue.reset(&stream, &[0])?;
/// queue.drain(&stream, |queue| {
///     queue.advance(&stream)?;
///     expand.launch(&stream, Shape::grid(1), (queue, &starts, &targets, &mut depths))
/// })?;
/// assert_eq!(depths.to_vec()?, [0, 2, 1]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug)]
pub struct WorkQueue<T> {
    memory: Memory,
    capacity: usize,
    max_capacity: Option<usize>,
    /// 0 if none has been declared.
    fan_out: usize,
    item: PhantomData<T>,
}

/// `QueueHeader` in `work_queue.cuh`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Header {
    capacity: usize,
    size: usize,
    started: usize,
    fan_out: usize,
    unused: [usize; 12],
    pushed: usize,
    lost: usize,
}

device_object_param!(WorkQueue<T>, 1 words, Mode::Write, from &mut WorkQueue<T>, |queue, mode| {
    argument: Argument::pointer(queue.memory.whole(), mode),
    held: queue.memory.hold(mode),
});

impl<T: Element> WorkQueue<T> {
    /// Allocates an empty one with room for `capacity` items in each level.
    ///
    /// # Errors
    /// [`TooLarge`](ErrorKind::TooLarge), [`OutOfMemory`](ErrorKind::OutOfMemory) or
    /// [`OverLimit`](ErrorKind::OverLimit) if the memory cannot be allocated.
    pub fn new(stream: &Stream, capacity: usize) -> Result<Self> {
        Self::allocate(stream, capacity, None).doing("allocating a work queue")
    }

    /// Like [`new`](Self::new), for one that [grows](Self::grow) in place up to `max_capacity`, also while a graph has
    /// it. Its memory is that of a [`GrowableArray`](crate::GrowableArray).
    ///
    /// # Errors
    /// [`OverMaximum`](ErrorKind::OverMaximum), [`OutOfAddresses`](ErrorKind::OutOfAddresses), and those of
    /// [`new`](Self::new).
    pub fn with_max_capacity(stream: &Stream, capacity: usize, max_capacity: usize) -> Result<Self> {
        Self::allocate(stream, capacity, Some(max_capacity)).doing("allocating a work queue")
    }

    fn allocate(stream: &Stream, capacity: usize, max_capacity: Option<usize>) -> Result<Self> {
        check_maximum(capacity, max_capacity)?;
        let max_len = max_capacity.map(|most| Self::bytes_with(most).unwrap_or(usize::MAX));
        let memory = Memory::new(stream, Self::bytes_with(capacity)?, max_len)?;
        let mut queue = Self { memory, capacity, max_capacity, fan_out: 0, item: PhantomData };
        queue.reset(stream, &[]).map(|()| queue)
    }

    fn bytes_with(capacity: usize) -> Result<usize> {
        bytes_for::<T>(capacity)?;
        Ok(MAX_ALIGN + bytes_for::<T>(capacity.div_ceil(TILE).saturating_mul(2 * TILE))?)
    }

    /// Queues declaring that a level pushes at most `fan_out` items for each of its own.
    ///
    /// A level then starts only if that many would fit. Otherwise the queue *stalls* with nothing lost, and
    /// [`drain`](Self::drain) grows it and goes on. So no level overflows, and none runs twice. It holds for
    /// the graphs that have the queue too, and outlasts a [`reset`](Self::reset). A fan-out of 0 declares nothing.
    ///
    /// # Errors
    /// [`Busy`](ErrorKind::Busy) if a spawned kernel has the queue.
    pub fn set_fan_out(&mut self, stream: &Stream, fan_out: usize) -> Result<()> {
        let written = write_word(stream, &mut self.memory, offset_of!(Header, fan_out), fan_out);
        written.doing("setting a work queue's fan-out").map(|()| self.fan_out = fan_out)
    }

    /// How many items each level has room for.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// Queues starting afresh, with `first` as the next level. That forgets an overflow, and grows it if need be.
    ///
    /// # Errors
    /// Those of [`grow`](Self::grow), and [`Busy`](ErrorKind::Busy) if a spawned kernel has the queue.
    pub fn reset(&mut self, stream: &Stream, first: &[T]) -> Result<()> {
        let mut reset = || {
            self.grow(stream, first.len())?;
            let header = Header {
                capacity: self.capacity,
                fan_out: self.fan_out,
                pushed: first.len(),
                ..Header::zeroed()
            };
            let mut bytes = vec![0; Self::bytes_with(first.len())?];
            bytes[..size_of::<Header>()].copy_from_slice(bytemuck::bytes_of(&header));
            for (pair, tile) in
                bytes[MAX_ALIGN..].chunks_mut(2 * TILE * size_of::<T>()).zip(first.chunks(TILE))
            {
                pair[..size_of_val(tile)].copy_from_slice(bytemuck::cast_slice(tile));
            }
            self.memory.slice_mut(..bytes.len()).copy_from_slice(stream, &bytes)
        };
        reset().doing("resetting a work queue")
    }

    /// Queues ending the current level and starting the next.
    ///
    /// If the queue has overflowed or stalls, the current level becomes empty and the next stays as it is.
    ///
    /// # Errors
    /// [`Busy`](ErrorKind::Busy) if a spawned kernel has the queue.
    pub fn advance(&mut self, stream: &Stream) -> Result<()> {
        stream.0.advance(self.memory.whole()).doing("advancing a work queue")
    }

    /// Calls `work` and waits, again and again until both levels are empty, and grows the queue whenever it would stall.
    ///
    /// `work` queues one or more levels, such as by replaying a graph that loops over the queue. Each call goes on
    /// where the last has stopped, so whatever must happen only once comes before `drain`.
    ///
    /// # Errors
    /// Any error that `work` returns, [`QueueOverflow`](ErrorKind::QueueOverflow) if a push has failed,
    /// [`InvalidInput`](ErrorKind::InvalidInput) if `work` does not advance the queue, and those of
    /// [`grow`](Self::grow), after which no item is lost.
    pub fn drain(&mut self, stream: &Stream, mut work: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        const DRAINING: &str = "draining a work queue";
        let mut before = None;
        loop {
            work(self)?;
            let Header { size, started, pushed, .. } = self.header().doing(DRAINING)?;
            if size == 0 && pushed == 0 {
                return Ok(());
            }
            if let Some(needed) = self.lacks_room_after(pushed) {
                self.grow(stream, next_capacity(needed, self.capacity, self.max_capacity)).doing(DRAINING)?;
                before = None;
            }
            if before.replace(started) == Some(started) {
                let problem = "the work starts no level; have it call `advance`, or replay a graph with `repeat_until_empty`";
                return Err(ErrorKind::invalid(problem)).doing(DRAINING);
            }
        }
    }

    /// Waits for the launches that have it, and says whether both levels are empty.
    ///
    /// # Errors
    /// [`QueueOverflow`](ErrorKind::QueueOverflow) if a push has failed since the last reset, or
    /// [`QueueStalled`](ErrorKind::QueueStalled) if the next level cannot start until the queue has grown.
    pub fn is_finished(&self) -> Result<bool> {
        let Header { size, pushed, .. } = self.header().doing(READING)?;
        match self.lacks_room_after(pushed) {
            Some(needed) => Err(ErrorKind::QueueStalled { needed, capacity: self.capacity }).doing(READING),
            None => Ok(size == 0 && pushed == 0),
        }
    }

    /// Waits for the launches that have it, and gives the number of levels that have started since the last reset.
    ///
    /// # Errors
    /// [`QueueOverflow`](ErrorKind::QueueOverflow) if a push has failed since the last reset.
    pub fn levels(&self) -> Result<usize> {
        self.header().map(|header| header.started).doing(READING)
    }

    /// Waits for the launches that have it, and gives the items of the next level, in an arbitrary order.
    ///
    /// # Errors
    /// [`QueueOverflow`](ErrorKind::QueueOverflow) if a push has failed since the last reset.
    pub fn next_level(&self) -> Result<Vec<T>> {
        let read = || -> Result<_> {
            let mut most = self.header()?.pushed;
            loop {
                // Another thread's graph may have pushed meanwhile, so only the copy's own header counts.
                let bytes = self.memory.slice(..Self::bytes_with(most.min(self.capacity))?).to_vec()?;
                let Header { started, pushed, .. } =
                    Self::checked(bytemuck::pod_read_unaligned(&bytes[..size_of::<Header>()]))?;
                if pushed <= most {
                    let tiles = bytes[MAX_ALIGN..].chunks(TILE * size_of::<T>()).skip(started % 2).step_by(2);
                    let items = tiles.flat_map(|tile| tile.chunks(size_of::<T>())).take(pushed);
                    return Ok(items.map(bytemuck::pod_read_unaligned).collect());
                }
                most = 2 * pushed;
            }
        };
        read().doing(READING)
    }

    /// Queues making room for at least `capacity` items in each level, and keeps both levels.
    ///
    /// One from [`new`](Self::new) moves to a larger block, which it cannot do while a graph has it.
    ///
    /// # Errors
    /// [`InvalidInput`](ErrorKind::InvalidInput) if it cannot move, [`OverMaximum`](ErrorKind::OverMaximum),
    /// [`TooLarge`](ErrorKind::TooLarge), [`OutOfMemory`](ErrorKind::OutOfMemory) or
    /// [`OverLimit`](ErrorKind::OverLimit). It is then as it was.
    pub fn grow(&mut self, stream: &Stream, capacity: usize) -> Result<()> {
        if capacity <= self.capacity {
            return Ok(());
        }
        let mut grow = || {
            check_maximum(capacity, self.max_capacity)?;
            self.memory.grow(stream, Self::bytes_with(capacity)?, |memory| {
                write_word(stream, memory, offset_of!(Header, capacity), capacity)
            })
        };
        grow().doing("growing a work queue").map(|()| self.capacity = capacity)
    }

    pub(crate) fn held(&self) -> Held {
        self.memory.hold(Mode::Write)
    }

    /// The capacity that a level of this size needs in order to start, if that is more than there is.
    fn lacks_room_after(&self, pushed: usize) -> Option<usize> {
        Some(pushed.saturating_mul(self.fan_out)).filter(|&needed| needed > self.capacity)
    }

    fn header(&self) -> Result<Header> {
        let mut header = Header::zeroed();
        self.memory.slice(..size_of::<Header>()).copy_to_slice(bytemuck::bytes_of_mut(&mut header))?;
        Self::checked(header)
    }

    fn checked(header: Header) -> Result<Header> {
        if header.lost == 0 {
            Ok(header)
        } else {
            Err(ErrorKind::QueueOverflow { pushed: header.pushed }.into())
        }
    }
}
