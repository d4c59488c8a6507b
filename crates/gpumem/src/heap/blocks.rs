//! Exporting blocks whose lengths are known.

use gpumem_core::{Doing, ErrorKind, Result, check_lengths};

use super::kernels::launch;
use super::pointer::HeapPtr;
use crate::array::{DeviceArray, Element, Slice, bytes_for};
use crate::collect::{Arena, Layout, Run};
use crate::device::Stream;
use crate::kernel::{In, InOut};

/// `Block` in `export.cu`: an address, an offset in the destination, and a size.
type Block = [u64; 3];

/// Copies `len` elements from behind one pointer, such as a bound `__device__ int*`.
///
/// ```cpp
#[doc = include_str!("../../examples/cuda/device_heap.cu")]
/// ```
///
/// ```
/// # use gpumem::*;
/// # sim::use_if_no_card();
/// # let gpu = Device::open(0)?;
/// # let ptx = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/cuda/device_heap.ptx"));
/// # let (stream, module) = (gpu.stream()?, gpu.load(ptx)?);
/// // SAFETY: one thread leaves six numbers from `new` behind the global, and nothing else uses them.
/// let numbers = unsafe {
///     let pointer = module.global::<heap::HeapPtr<i32>>("numbers")?;
///     module.raw_kernel("make_numbers")?.launch(&stream, 1, ())?;
///     heap::export_block(&stream, &pointer, 6)?
/// };
/// assert_eq!(numbers.to_vec()?, [0, 1, 2, 3, 4, 5]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// [`InvalidInput`](crate::ErrorKind::InvalidInput) if the pointer is null and `len` is not 0,
/// [`LengthMismatch`](crate::ErrorKind::LengthMismatch) unless there is exactly one pointer, and
/// [`TooLarge`](crate::ErrorKind::TooLarge), [`OutOfMemory`](crate::ErrorKind::OutOfMemory) or
/// [`OverLimit`](crate::ErrorKind::OverLimit) if the memory cannot be allocated.
///
/// # Safety
/// Each pointer that the call follows is null, or leads to as many live, aligned elements as the call takes.
/// Every kernel that writes or frees those elements also writes an array given here, or is earlier on
/// `stream`, or has ended. After an error, synchronize the stream before the elements are changed or freed.
pub unsafe fn export_block<T: Element>(
    stream: &Stream,
    pointer: &Slice<HeapPtr<T>>,
    len: usize,
) -> Result<DeviceArray<T>> {
    let export = || {
        let mut found = [HeapPtr::NULL];
        check_lengths(pointer.len(), 1).and(stream.0.device().check_same(&pointer.device().0))?;
        pointer.copy_to_slice(&mut found)?;
        if found[0].is_null() && len > 0 {
            let problem = "the pointer is null; if malloc failed, open the device with a larger heap";
            return Err(ErrorKind::invalid(problem).into());
        }
        let mut array = DeviceArray::<T>::unfilled(stream, len)?;
        // SAFETY: the caller's promise.
        unsafe {
            gather(stream, &[[found[0].address, 0, bytes_for::<T>(len)? as u64]], &mut array.cast_mut()?)
        }?;
        Result::<_>::Ok(array)
    };
    export().doing("exporting a block")
}

/// Copies many blocks, each with its length in elements, to an arena with one root for each.
///
/// A null pointer gives a null run, whatever its length. A block that is named twice is copied twice.
///
/// # Errors
/// [`LengthMismatch`](crate::ErrorKind::LengthMismatch) if the tables differ in length,
/// [`InvalidInput`](crate::ErrorKind::InvalidInput) for a negative length, and
/// [`TooLarge`](crate::ErrorKind::TooLarge), [`OutOfMemory`](crate::ErrorKind::OutOfMemory) or
/// [`OverLimit`](crate::ErrorKind::OverLimit) if the memory cannot be allocated.
///
/// # Safety
/// Each pointer that the call follows is null, or leads to as many live, aligned elements as the call takes.
/// Every kernel that writes or frees those elements also writes an array given here, or is earlier on
/// `stream`, or has ended. After an error, synchronize the stream before the elements are changed or freed.
pub unsafe fn export_blocks<T: Element, Len: Element + TryInto<usize>>(
    stream: &Stream,
    pointers: &Slice<HeapPtr<T>>,
    lengths: &Slice<Len>,
) -> Result<Arena<Run<T>>> {
    let export = || {
        check_lengths(pointers.len(), lengths.len())?;
        stream.0.device().check_same(&pointers.device().0)?;
        let first = Layout::with_roots::<Run<T>>(pointers.len())?.first;
        let (runs, blocks, end) = lay_out(&pointers.to_vec()?, &lengths.to_vec()?, first)?;

        let mut arena = Arena::new(stream, runs.len(), end - first)?;
        let (memory, used) = (&mut arena.bump.memory, (end - first) as u64);
        memory.slice_mut(..8).copy_from_slice(stream, &used.to_ne_bytes())?;
        memory
            .slice_mut(Layout::HEADER..)
            .slice_mut(..size_of_val(&*runs))
            .copy_from_slice(stream, bytemuck::cast_slice(&runs))?;
        // SAFETY: the caller's promise.
        unsafe { gather(stream, &blocks, memory) }.map(|()| arena)
    };
    export().doing("exporting blocks")
}

/// Places the blocks one after another from `end` on. Gives all the runs, the blocks that have
/// something to copy, and where they end.
fn lay_out<T: Element, Len: Copy + TryInto<usize>>(
    pointers: &[HeapPtr<T>],
    lengths: &[Len],
    mut end: usize,
) -> Result<(Vec<Run<T>>, Vec<Block>, usize)> {
    let (mut runs, mut blocks) = (vec![Run::NULL; pointers.len()], Vec::new());
    for ((run, pointer), &len) in
        runs.iter_mut().zip(pointers).zip(lengths).filter(|((_, pointer), _)| !pointer.is_null())
    {
        let len = len.try_into().map_err(|_| ErrorKind::invalid("a block's length is negative"))?;
        let (bytes, offset) = (bytes_for::<T>(len)?, end.next_multiple_of(align_of::<T>()));
        end = bytes_for::<u8>(offset.saturating_add(bytes))?.next_multiple_of(8);
        *run = Run::at(offset, len);
        blocks.extend((bytes > 0).then_some([pointer.address, offset as u64, bytes as u64]));
    }
    Ok((runs, blocks, end))
}

/// # Safety
/// Each block can be read, and lies within `to` at a multiple of 8, after the one before.
unsafe fn gather(stream: &Stream, blocks: &[Block], to: &mut Slice<u8>) -> Result<()> {
    if blocks.is_empty() {
        return Ok(());
    }
    let blocks = DeviceArray::from_slice(stream, blocks)?;
    // SAFETY: it has this signature, and the caller vouches for the blocks.
    unsafe {
        launch::<(In<Block>, InOut<u8>)>(stream, "gather_blocks", to.len().div_ceil(8), (&blocks, to))
    }?;
    stream.synchronize()
}
