//! Copies between devices.

use std::sync::Arc;

use gpumem_sys::*;

use crate::context::cuda;
use crate::device::{Device, Parts};
use crate::error::{ErrorKind, Result};
use crate::memory::{MemoryKind, Region};
use crate::order::{Mode, submit_across};
use crate::stream::Stream;
use crate::transfer::check_lengths;

impl Stream {
    /// Copies between regions of two devices, one of which is this stream's.
    pub fn copy_across(
        &self,
        (source, from): (&Device, Region),
        (target, to): (&Device, Region),
    ) -> Result<()> {
        check_lengths(from.len(), to.len())?;
        self.device().check_same(source).or_else(|_| self.device().check_same(target))?;
        source.check_usable().and(target.check_usable())?;
        if !source.0.context.api.is_same(&target.0.context.api) {
            return Err(
                ErrorKind::InvalidInput { problem: "the two arrays belong to different drivers" }.into()
            );
        }
        if from.is_empty() {
            return Ok(());
        }
        let are_on_cards = [from, to].iter().all(|side| side.kind() == MemoryKind::Device);
        if are_on_cards {
            connect(source, target)?;
        }
        // Pinned memory may have another device address in each context, but has one on the host.
        let [from_address, to_address] =
            [from, to].map(|side| side.host().map_or(side.address(), |host| host.as_ptr() as u64));
        let (from_context, to_context, bytes) = (source.0.context.raw, target.0.context.raw, from.len());
        // SAFETY: both regions have that length, and the door keeps them alive for the operation.
        submit_across(
            &self.open.timeline,
            &mut [from.access(Mode::Read), to.access(Mode::Write)],
            |current, stream| unsafe {
                if are_on_cards {
                    cuda!(
                        current,
                        cuMemcpyPeerAsync(to_address, to_context, from_address, from_context, bytes, stream)
                    )
                } else {
                    cuda!(current, cuMemcpyAsync(to_address, from_address, bytes, stream))
                }
            },
        )
        .map(drop)
    }
}

/// Lets each reach the other's memory, if the hardware can. Otherwise, and until this can pass both
/// gates, the driver copies through the host.
fn connect(a: &Device, b: &Device) -> Result<()> {
    // One order for any two, so that their gates cannot deadlock.
    let (first, second) = if Arc::as_ptr(&a.0) < Arc::as_ptr(&b.0) { (&a.0, &b.0) } else { (&b.0, &a.0) };
    let other = Arc::downgrade(&second.context);
    if first.peers.lock().iter().any(|known| known.ptr_eq(&other)) {
        return Ok(());
    }
    first.gate.stop_or_put_off(|| {
        second.gate.stop(|| {
            if let Err(error) = open_to(first, second).and_then(|()| open_to(second, first)) {
                tracing::warn!(%error, "copies between two devices will go through the host");
            }
            first.peers.lock().push(other);
            Ok(())
        })
    })
}

fn open_to(host: &Parts, guest: &Parts) -> Result<()> {
    let (current, mut is_possible) = (guest.context.enter()?, 0);
    // SAFETY: the pointer is valid, and we hold both contexts.
    unsafe {
        cuda!(current, cuDeviceCanAccessPeer(&mut is_possible, guest.context.device, host.context.device))?;
        if is_possible == 0 {
            return Ok(());
        }
        match cuda!(current, cuCtxEnablePeerAccess(host.context.raw, 0)) {
            Err(error) if !error.is_driver(CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED) => Err(error),
            _ => host.heap.share_with(guest.context.device),
        }
    }
}
