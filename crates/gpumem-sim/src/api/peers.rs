//! Peer access, and copies from one context to another.

use gpumem_sys::*;

use super::call::{Call, Outcome};
use super::pointers::Pointer;
use crate::finding::FindingKind;
use crate::model::{Handle, Kind};

impl Call<'_> {
    fn are_peers(&self, card: usize, other: usize) -> bool {
        self.machine.profile.peer_access && card != other
    }

    pub(super) fn cuDeviceCanAccessPeer(
        &mut self,
        can: Pointer<i32>,
        device: CUdevice,
        peer: CUdevice,
    ) -> Outcome {
        can.set(self.are_peers(self.device(device)?, self.device(peer)?).into())
    }

    /// It changes only how fast copies are, so there is nothing to remember. It may have to stop both cards.
    pub(super) fn cuCtxEnablePeerAccess(&mut self, peer: u64, _flags: u32) -> Outcome {
        let (own, peer) = (self.current()?, self.context(peer)?);
        if !self.are_peers(self.machine.devices[own].card, self.machine.devices[peer].card) {
            return Err(CUDA_ERROR_INVALID_DEVICE);
        }
        self.stop_device(own).and_then(|()| self.stop_device(peer))
    }

    pub(super) fn cuMemPoolSetAccess(
        &mut self,
        pool: Handle,
        _map: Pointer<CUmemAccessDesc>,
        _count: usize,
    ) -> Outcome {
        let is_possible = self.machine.profile.peer_access;
        self.own_pool(pool)?.is_shared = is_possible;
        if is_possible { Ok(()) } else { Err(CUDA_ERROR_INVALID_DEVICE) }
    }

    pub(super) fn cuMemcpyPeerAsync(
        &mut self,
        to: u64,
        to_context: u64,
        from: u64,
        from_context: u64,
        bytes: usize,
        stream: Handle,
    ) -> Outcome {
        for (address, context) in [(to, to_context), (from, from_context)] {
            let device = self.context(context)?;
            if let Kind::Pooled { pool } = self.kind_on(Some(device), address, bytes)?
                && self.machine.pools.get(&pool).is_some_and(|pool| pool.is_shared)
            {
                let why =
                    "was given memory from a pool that has granted access, which can lose data on cards";
                return self.refuse(CUDA_ERROR_INVALID_VALUE, FindingKind::Misuse, why);
            }
        }
        self.cuMemcpyAsync(to, from, bytes, stream)
    }
}
