//! Giving blocks back to the heap.

use gpumem_core::{Doing, Result};

use super::kernels::launch;
use super::pointer::HeapPtr;
use super::search::{Found, places_of};
use crate::array::{Element, Slice};
use crate::collect::Link;
use crate::device::Stream;
use crate::kernel::In;

/// Frees each block that the table names, once however often it is named, and nulls the table.
///
/// # Errors
/// [`OutOfMemory`](crate::ErrorKind::OutOfMemory) or [`OverLimit`](crate::ErrorKind::OverLimit) if there is
/// no room for the table of visited blocks.
///
/// # Safety
/// Each pointer that the call follows is null, or leads to as many live, aligned elements as the call takes.
/// Every kernel that writes or frees those elements also writes an array given here, or is earlier on
/// `stream`, or has ended. After an error, synchronize the stream before the elements are changed or freed.
/// Each pointer is as `malloc` gave it, or `new` for a type with no destructor, and no kernel is using its
/// block or will again.
pub unsafe fn free_blocks<T: Element>(stream: &Stream, pointers: &mut Slice<HeapPtr<T>>) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { free(stream, pointers, &[]) }.doing("freeing blocks")
}

/// Frees each node that [`export_linked`](super::export_linked) would copy, once, and nulls the roots.
///
/// # Errors
/// [`InvalidInput`](crate::ErrorKind::InvalidInput) if `pointers` picks anything but the node's own fields,
/// and [`OutOfMemory`](crate::ErrorKind::OutOfMemory) or [`OverLimit`](crate::ErrorKind::OverLimit) if there
/// is no room for the table of visited blocks.
///
/// # Safety
/// Each pointer that the call follows is null, or leads to as many live, aligned elements as the call takes.
/// Every kernel that writes or frees those elements also writes an array given here, or is earlier on
/// `stream`, or has ended. After an error, synchronize the stream before the elements are changed or freed.
/// Each pointer is as `malloc` gave it, or `new` for a type with no destructor, and no kernel is using its
/// block or will again.
pub unsafe fn free_linked<T: Element, const N: usize>(
    stream: &Stream,
    roots: &mut Slice<HeapPtr<T>>,
    pointers: impl FnOnce(&T) -> [&Link<T>; N],
) -> Result<()> {
    // SAFETY: the caller's promise.
    places_of(pointers)
        .and_then(|fields| unsafe { free(stream, roots, &fields) })
        .doing("freeing linked nodes")
}

/// # Safety
/// Every root, and every field in `fields` of a node, is null or leads to a live block from `malloc`, which
/// no kernel will use again.
unsafe fn free<T: Element>(stream: &Stream, roots: &mut Slice<HeapPtr<T>>, fields: &[u64]) -> Result<()> {
    // If the kernel cannot be loaded now, nothing must change.
    gpumem_core::Module::for_heap(stream.0.device(), "free_nodes")?;
    // SAFETY: the caller's promise.
    let found = unsafe { Found::search(stream, &roots.cast()?, fields) }?;
    // First, so that the frees follow the roots' readers, and no failure leaves one dangling.
    roots.fill(stream, HeapPtr::NULL)?;
    // SAFETY: it has this signature, and the caller vouches for the nodes.
    unsafe { launch::<(In<u64>,)>(stream, "free_nodes", found.nodes().len(), (found.nodes(),)) }?;
    stream.synchronize()
}
