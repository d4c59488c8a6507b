//! Nodes that kernels allocate and free. `gpumem/node_pool.cuh` states the layout and the invariant.

use std::marker::PhantomData;

use bytemuck::{Pod, Zeroable};
use gpumem_core::{Argument, Doing, ErrorKind, MAX_ALIGN, Mode, Result};

use super::bump::{Layout, Nodes};
use super::host::HostArena;
use super::link::Link;
use crate::array::{DeviceArray, Element, bytes_for};
use crate::device::Stream;
use crate::kernel::device_object_param;

/// Device memory for a fixed number of nodes `T`, which kernels allocate and free over many launches. Like an
/// [`Arena`](super::Arena) it has roots `R` to find them by, and its nodes are joined by [`Link`]s.
///
/// It is also the parameter `gpumem::NodePool<T, R>`, for which you pass `&mut pool`. Freed nodes are reused before
/// fresh ones. Each node takes 8 bytes beyond its own size.
///
/// Following or freeing a link to a freed node is caught until that node is allocated again, which can be at once. From
/// then on the link leads to the new node.
///
/// ```cpp
#[doc = include_str!("../../examples/cuda/stacks.cu")]
/// ```
///
/// ```
/// # use gpumem::{collect::*, *};
/// #[repr(C)]
/// #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
/// struct Entry {
///     value: u64,
///     below: Link<Entry>,
/// }
///
/// # sim::use_if_no_card();
/// # let gpu = Device::open(0)?;
/// # let ptx = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/cuda/stacks.ptx"));
/// # let (stream, module) = (gpu.stream()?, gpu.load(ptx)?);
/// // SAFETY: they have these signatures, and check every index and link.
/// let push = unsafe { module.kernel::<(NodePool<Entry>, u64)>("push")? };
/// let pop = unsafe { module.kernel::<(NodePool<Entry>,)>("pop")? };
///
/// let mut pool = NodePool::new(&stream, 4, 8)?;
/// push.launch(&stream, 4, (&mut pool, 1))?;
/// for value in 2..100 {
///     push.launch(&stream, 4, (&mut pool, value))?;
///     pop.launch(&stream, 4, (&mut pool,))?;
/// }
/// let host = pool.download()?;
/// assert_eq!((pool.allocated()?, host.get(host.roots()[3])?.map(|entry| entry.value)), (4, Some(1)));
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug)]
pub struct NodePool<T, R = Link<T>> {
    memory: DeviceArray<u8>,
    layout: Layout,
    capacity: usize,
    /// The parameter's value: the address, the offset of the first node, the capacity, and the number of roots.
    words: [u64; 4],
    contents: PhantomData<(T, R)>,
}

/// The parameter `gpumem::ConstNodePool<T, R>`: a pool that the kernel only reads. Pass `&pool`.
#[derive(Debug)]
pub struct ConstNodePool<T, R = Link<T>>(PhantomData<(T, R)>);

/// `PoolHeader` in `node_pool.cuh`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Header {
    fresh: usize,
    bad_free: usize,
    unused: [usize; 14],
    ready: usize,
}

device_object_param!(NodePool<T, R>, 4 words, Mode::Write, from &mut NodePool<T, R>, |pool, mode| {
    argument: Argument::described(bytemuck::bytes_of(&pool.words), pool.memory.region(), mode),
    held: pool.memory.held(mode),
});
device_object_param!(ConstNodePool<T, R>, 4 words, Mode::Read, from &NodePool<T, R>, |pool, mode| {
    argument: Argument::described(bytemuck::bytes_of(&pool.words), pool.memory.region(), mode),
    held: pool.memory.held(mode),
});

impl<T: Element, R: Element> NodePool<T, R> {
    /// Allocates an empty one, with `roots` roots that are all zeros and room for `capacity` nodes.
    ///
    /// # Errors
    /// [`InvalidInput`](ErrorKind::InvalidInput) for a capacity over `u32::MAX`, or [`TooLarge`](ErrorKind::TooLarge),
    /// [`OutOfMemory`](ErrorKind::OutOfMemory) or [`OverLimit`](ErrorKind::OverLimit) if the memory cannot be allocated.
    pub fn new(stream: &Stream, roots: usize, capacity: usize) -> Result<Self> {
        let new = || {
            if capacity > u32::MAX as usize {
                return Err(ErrorKind::invalid("a pool has at most 2^32 - 1 nodes; use several").into());
            }
            let (after_roots, table) = (Layout::with_roots::<R>(roots)?, bytes_for::<u32>(capacity)?);
            let layout =
                Layout { first: after_roots.first + table.next_multiple_of(MAX_ALIGN), ..after_roots };
            let len = layout
                .first
                .saturating_add(bytes_for::<T>(capacity)?.next_multiple_of(8))
                .saturating_add(table);
            let memory = DeviceArray::unfilled(stream, len)?;
            let words = [memory.device_address(), layout.first as u64, capacity as u64, roots as u64];
            let mut pool = Self { memory, layout, capacity, words, contents: PhantomData };
            pool.reset(stream).map(|()| pool)
        };
        new().doing("allocating a pool")
    }

    /// How many nodes it has room for.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// Waits for the launches that write it, and gives the number of nodes that are allocated.
    ///
    /// # Errors
    /// [`BadFree`](ErrorKind::BadFree) if a kernel has freed a node twice or a link that is no node's, since the last reset.
    pub fn allocated(&self) -> Result<usize> {
        self.header().map(|header| header.fresh.saturating_sub(header.ready)).doing("reading a pool")
    }

    /// Queues freeing all its nodes, and zeroing its roots. That also forgets a bad free.
    ///
    /// # Errors
    /// [`WrongDevice`](ErrorKind::WrongDevice) if the stream is of another device, or [`Busy`](ErrorKind::Busy) if a
    /// spawned kernel has the pool.
    pub fn reset(&mut self, stream: &Stream) -> Result<()> {
        // One operation, because a worker or another thread's graph must not find the ring and the counters at odds.
        self.memory.fill(stream, 0).doing("resetting a pool")
    }

    /// Waits for the launches that write it, and brings every node that has ever been used to the host in one copy.
    /// There, a link to a freed node is a [`BadLink`](ErrorKind::BadLink).
    ///
    /// # Errors
    /// [`BadFree`](ErrorKind::BadFree) if a kernel has freed a node twice or a link that is no node's, since the last
    /// reset, or [`OutOfMemory`](ErrorKind::OutOfMemory) or [`OverLimit`](ErrorKind::OverLimit) if there is no mapped
    /// memory for the copy.
    pub fn download(&self) -> Result<HostArena<R>> {
        let end_of = |nodes: usize| self.layout.first + (nodes * size_of::<T>()).next_multiple_of(8);
        let download = || -> Result<_> {
            let mut most = self.header()?.fresh;
            loop {
                let host = HostArena::copy_of(&self.memory.slice(..end_of(most)), self.layout)?;
                // A worker or another thread's graph may have allocated since the header was read.
                let used =
                    self.checked(bytemuck::pod_read_unaligned(&host.bytes()[..size_of::<Header>()]))?.fresh;
                if used <= most {
                    let nodes = Nodes { size: size_of::<T>(), capacity: self.capacity, end: end_of(used) };
                    return Ok(host.finished(nodes.end, Some(nodes)));
                }
                most = self.capacity.min(2 * used);
            }
        };
        download().doing("downloading a pool")
    }

    fn header(&self) -> Result<Header> {
        let mut header = Header::zeroed();
        self.memory.slice(..size_of::<Header>()).copy_to_slice(bytemuck::bytes_of_mut(&mut header))?;
        self.checked(header)
    }

    /// Also brings `fresh` back within the capacity.
    fn checked(&self, header: Header) -> Result<Header> {
        match header.bad_free {
            0 => Ok(Header { fresh: header.fresh.min(self.capacity), ..header }),
            offset => Err(ErrorKind::BadFree { offset }.into()),
        }
    }
}
