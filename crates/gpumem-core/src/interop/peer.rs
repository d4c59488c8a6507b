//! Copies between devices.

use std::sync::Arc;

use gpumem_sys::*;

use crate::context::cuda;
use crate::error::{ErrorKind, Result};
use crate::handle::{Device, Parts, Stream};
use crate::memory::{MemoryKind, Region};
use crate::order::{Mode, submit_across};
use crate::transfer::check_lengths;

/// One side of a copy.
type Side<'a> = (&'a Device, Region<'a>);

impl Stream {
    /// Copies between regions of two devices, one of which is this stream's.
    pub fn copy_across(&self, from: Side, to: Side) -> Result<()> {
        let (source, target) = (from.0, to.0);
        check_lengths(from.1.len(), to.1.len())?;
        self.device().check_same(source).or_else(|_| self.device().check_same(target))?;
        source.check_usable().and(target.check_usable())?;
        if !source.0.context.api.is_same(&target.0.context.api) {
            return Err(ErrorKind::invalid("the two arrays belong to different drivers").into());
        }
        if from.1.is_empty() {
            return Ok(());
        }
        match [from, to].map(|(device, region)| (region.kind() == MemoryKind::Device).then_some(device)) {
            [Some(_), Some(_)] => self.enqueue_across(from, to, !connect(source, target)?),
            // Only its own card is sure to reach memory from a pool.
            [Some(card), None] | [None, Some(card)] if card != self.device() => {
                Self::new(card)?.enqueue_across(from, to, false)?;
                self.note_crossing();
                submit_across(&self.open.timeline, &mut [to.1.access(Mode::Read)], |_, _| Ok(())).map(drop)
            }
            _ => self.enqueue_across(from, to, false),
        }
    }

    /// The driver's peer call needs no access, and goes through the host. It has been reported to lose data
    /// once a pool has granted access, so it is used only without.
    fn enqueue_across(&self, (source, from): Side, (target, to): Side, lacks_access: bool) -> Result<()> {
        // Pinned memory may have another device address in each context, but has one on the host.
        let [from_address, to_address] =
            [from, to].map(|side| side.host().map_or(side.address(), |host| host.as_ptr() as u64));
        let (accesses, bytes) = (&mut [from.access(Mode::Read), to.access(Mode::Write)], from.len());
        self.note_crossing();
        // SAFETY: both regions have that length, and the door keeps them alive for the operation.
        submit_across(&self.open.timeline, accesses, |current, stream| unsafe {
            if lacks_access {
                cuda!(
                    current,
                    cuMemcpyPeerAsync(to_address, target.raw(), from_address, source.raw(), bytes, stream)
                )
            } else {
                cuda!(current, cuMemcpyAsync(to_address, from_address, bytes, stream))
            }
        })
        .map(drop)
    }

    fn note_crossing(&self) {
        let (mut crossed, own) = (self.device().0.crossed.lock(), Arc::downgrade(&self.open.timeline));
        crossed.retain(|earlier| earlier.strong_count() > 0 && !earlier.ptr_eq(&own));
        crossed.push(own);
    }
}

/// Lets each reach the other's memory, and says whether they can now. That takes the hardware, and both gates.
fn connect(a: &Device, b: &Device) -> Result<bool> {
    // One order for any two, so that their gates cannot deadlock.
    let (first, second) = if Arc::as_ptr(&a.0) < Arc::as_ptr(&b.0) { (&a.0, &b.0) } else { (&b.0, &a.0) };
    let other = Arc::downgrade(&second.context);
    let known = || first.peers.lock().iter().find(|(known, _)| known.ptr_eq(&other)).map(|peer| peer.1);
    if known().is_none() {
        first.gate.stop_or_put_off(|| {
            second.gate.stop(|| {
                if known().is_some() {
                    return Ok(());
                }
                let are_peers = can_reach(first, second)? && can_reach(second, first)?;
                if are_peers {
                    first.heap.share_with(second.context.device)?;
                    second.heap.share_with(first.context.device)?;
                }
                first.peers.lock().push((other.clone(), are_peers));
                Ok(())
            })
        })?;
    }
    Ok(known().unwrap_or(false))
}

/// Turns peer access on between the contexts, if the hardware has it.
fn can_reach(guest: &Parts, host: &Parts) -> Result<bool> {
    let (current, mut is_possible) = (guest.context.enter()?, 0);
    // SAFETY: the pointer is valid, and we hold both contexts.
    unsafe {
        cuda!(current, cuDeviceCanAccessPeer(&mut is_possible, guest.context.device, host.context.device))?;
        if is_possible == 0 {
            return Ok(false);
        }
        match cuda!(current, cuCtxEnablePeerAccess(host.context.raw, 0)) {
            Err(error) if !error.is_driver(CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED) => {
                tracing::warn!(%error, "copies between two devices will go through the host");
                Ok(false)
            }
            _ => Ok(true),
        }
    }
}
