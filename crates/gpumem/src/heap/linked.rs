//! Exporting lists and trees.

use gpumem_core::{Doing, Result};

use super::kernels::launch;
use super::pointer::HeapPtr;
use super::search::{Entry, Found, places_of};
use crate::array::{Element, Slice, bytes_for};
use crate::collect::{Arena, Link};
use crate::device::Stream;
use crate::kernel::{In, InOut};

type GatherNodes = (In<u64>, In<u64>, In<Entry>, In<u64>, u64, u64, InOut<u64>);

/// Copies every node that the roots lead to into an arena, with a link for each root and each pointer.
///
/// `T` is the kernel's node with a [`Link<T>`] in place of each `T*`, and `pointers` picks those fields:
/// `|node| [&node.left, &node.right]`. All other fields are copied as they are.
///
/// Null pointers become null links. Each node is copied once, so shared nodes stay shared and cycles stay
/// cycles, which the [walks](crate::collect::HostArena::list) report.
///
/// # Errors
/// [`InvalidInput`](crate::ErrorKind::InvalidInput) if `pointers` picks anything but the node's own fields,
/// and [`TooLarge`](crate::ErrorKind::TooLarge), [`OutOfMemory`](crate::ErrorKind::OutOfMemory) or
/// [`OverLimit`](crate::ErrorKind::OverLimit) if the memory cannot be allocated.
///
/// # Safety
/// Each pointer that the call follows is null, or leads to as many live, aligned elements as the call takes.
/// Every kernel that writes or frees those elements also writes an array given here, or is earlier on
/// `stream`, or has ended. After an error, synchronize the stream before the elements are changed or freed.
pub unsafe fn export_linked<T: Element, const N: usize>(
    stream: &Stream,
    roots: &Slice<HeapPtr<T>>,
    pointers: impl FnOnce(&T) -> [&Link<T>; N],
) -> Result<Arena<Link<T>>> {
    let export = || {
        let (roots, fields) = (roots.cast()?, places_of(pointers)?);
        // SAFETY: the caller's promise.
        let found = unsafe { Found::search(stream, &roots, &fields) }?;
        let (nodes, node_words) = (found.nodes(), size_of::<T>() / 8);
        let mut arena = Arena::new(stream, roots.len(), bytes_for::<T>(nodes.len())?)?;
        let (first, words) = (arena.bump.layout.first as u64 / 8, arena.bump.memory.cast_mut()?);
        let (items, arguments) =
            (words.len(), (roots, &found.fields, &found.table, nodes, node_words as u64, first, words));
        // SAFETY: it has this signature, and reads the nodes that were found.
        unsafe { launch::<GatherNodes>(stream, "gather_nodes", items, arguments) }?;
        stream.synchronize().map(|()| arena)
    };
    export().doing("exporting linked nodes")
}
