//! The three contenders, on one card.

use std::sync::Arc;

use anyhow::Result;
use cudarc::driver::{CudaContext, CudaStream};
use gpumem::{Device, OpenOptions, Stream};

use crate::raw::Raw;

/// For a million nodes from `malloc`, which takes several times their size.
const HEAP_SIZE: usize = 512 << 20;

/// Each contender has two streams, as a real program would, and works on the first.
pub struct Rig {
    pub gpu: Device,
    pub stream: Stream,
    pub raw: Raw,
    pub cudarc: Arc<CudaStream>,
    _second_streams: (Stream, Arc<CudaStream>),
}

impl Rig {
    pub fn new() -> Result<Self> {
        let gpu = Device::open_with(0, OpenOptions::default().heap_size(HEAP_SIZE))?;
        let context = CudaContext::new(0)?;
        Ok(Self {
            stream: gpu.stream()?,
            raw: Raw::new()?,
            cudarc: context.new_stream()?,
            _second_streams: (gpu.stream()?, context.new_stream()?),
            gpu,
        })
    }
}

pub fn random_bytes(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::new().fill(&mut bytes);
    bytes
}
