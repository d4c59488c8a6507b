//! The parameter with which a user's kernel ends in a reduction of its own.

use std::alloc::Layout;
use std::marker::PhantomData;

use gpumem_core::{Argument, Doing, ErrorKind, Mode, Result, reducer_bytes};

use crate::array::{DeviceArray, Element};
use crate::device::Stream;
use crate::kernel::device_object_param;

/// The memory through which a kernel's blocks combine one `T` from each thread, within the launch.
///
/// It is also the parameter `gpumem::GridReducer<T>`, for which you pass `&mut reducer`. It works in graphs and batches
/// too. Every thread of the grid makes one call on it, which is true in the one thread that gets the result. That also
/// leaves it ready for the next launch, so make a new one after a launch in which some blocks returned before the call.
///
/// ```cpp
#[doc = include_str!("../../examples/cuda/dot.cu")]
/// ```
///
/// ```
/// # use gpumem::{reduce::GridReducer, *};
/// # sim::use_if_no_card();
/// # let gpu = Device::open(0)?;
/// # let ptx = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/cuda/dot.ptx"));
/// # let (stream, module) = (gpu.stream()?, gpu.load(ptx)?);
/// // SAFETY: `dot` has this signature, checks every index, and replies once.
/// let dot = unsafe { module.kernel::<(In<f32>, In<f32>, GridReducer<f32>, ReplyTo<f32>)>("dot")? };
/// let x = DeviceArray::from_slice(&stream, &[3.0; 1000])?;
/// let mut reducer = GridReducer::new(&stream, 4)?;
///
/// let (reply_to, reply) = gpumem::reply(&stream)?;
/// dot.launch(&stream, Shape::grid(4), (&x, &x, &mut reducer, reply_to))?;
/// assert_eq!(reply.wait()?, 9000.0);
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug)]
pub struct GridReducer<T> {
    memory: DeviceArray<u8>,
    max_blocks: usize,
    value: PhantomData<T>,
}

device_object_param!(GridReducer<T>, 2 words, Mode::Write, from &mut GridReducer<T>, |reducer, mode| {
    argument: Argument::reducer(reducer.memory.region(), reducer.max_blocks),
    held: reducer.memory.held(mode),
});

impl<T: Element> GridReducer<T> {
    /// Allocates one for grids of up to `max_blocks` blocks. A larger launch fails with
    /// [`InvalidShape`](ErrorKind::InvalidShape).
    ///
    /// # Errors
    /// [`InvalidInput`](ErrorKind::InvalidInput) unless `max_blocks` is from 1 to `u32::MAX`, or
    /// [`OutOfMemory`](ErrorKind::OutOfMemory) or [`OverLimit`](ErrorKind::OverLimit) if the memory cannot be allocated.
    pub fn new(stream: &Stream, max_blocks: usize) -> Result<Self> {
        let new = || {
            if !(1..=u32::MAX as usize).contains(&max_blocks) {
                return Err(
                    ErrorKind::invalid("a reducer is for at least 1 block and at most 2^32 - 1").into()
                );
            }
            DeviceArray::zeros(stream, reducer_bytes(Layout::new::<T>(), max_blocks))
        };
        Ok(Self { memory: new().doing("allocating a reducer")?, max_blocks, value: PhantomData })
    }

    /// The most blocks that a launch with it may have.
    pub fn max_blocks(&self) -> usize {
        self.max_blocks
    }
}
