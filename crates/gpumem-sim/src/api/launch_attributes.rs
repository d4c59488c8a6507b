//! The attributes of launches, kernel nodes and streams: cooperation, clusters and priorities.
//!
//! A cluster may span any multiprocessors, and a priority has no effect.

use gpumem_sys::*;

use super::call::{Call, Outcome, checked};
use super::pointers::Pointer;
use crate::model::{Block, Handle, Task};
use crate::ptx::{KernelInfo, Launch};

const LEAST_PRIORITY: i32 = 0;
const GREATEST_PRIORITY: i32 = -5;
const MOST_BLOCKS_IN_CLUSTER: usize = 8;

pub(super) fn volume(size: [u32; 3]) -> usize {
    size.into_iter().fold(1, |volume, side| (side as usize).saturating_mul(volume))
}

fn numbers(&CUlaunchAttribute { value: [low, high, ..], .. }: &CUlaunchAttribute) -> [u32; 3] {
    [low as u32, (low >> 32) as u32, high as u32]
}

/// # Safety
/// The configuration is valid, with as many attributes as it says.
pub(super) unsafe fn read_config(
    config: Pointer<CUlaunchConfig>,
) -> (CUlaunchConfig, Vec<CUlaunchAttribute>) {
    // SAFETY: the caller's promise.
    unsafe {
        let config = config.raw().read();
        (config, (0..config.numAttrs as usize).map(|index| config.attrs.add(index).read()).collect())
    }
}

impl Call<'_> {
    /// Gives a launch these attributes, and checks it against the card and its kernel's directives.
    pub(super) fn set_attributes(&self, launch: &mut Launch, attributes: &[CUlaunchAttribute]) -> Outcome {
        for attribute in attributes {
            match attribute.id {
                CU_LAUNCH_ATTRIBUTE_PRIORITY => {}
                CU_LAUNCH_ATTRIBUTE_COOPERATIVE => launch.is_cooperative = numbers(attribute)[0] != 0,
                CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION => launch.cluster = Some(numbers(attribute)),
                _ => return Err(CUDA_ERROR_NOT_SUPPORTED),
            }
        }
        let shared_bytes = launch.info().static_shared_bytes + launch.dynamic_shared_bytes;
        let block = Block { threads: volume(launch.block), shared_bytes, prefers_shared: false };
        if let Some(cluster) = launch.cluster {
            self.check_cluster(cluster, launch.grid, launch.info())?;
            if volume(cluster) > self.places_for(block) {
                return Err(CUDA_ERROR_INVALID_CLUSTER_SIZE);
            }
        }
        if launch.is_cooperative && volume(launch.grid) > self.places_for(block) {
            return Err(CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE);
        }
        Ok(())
    }

    fn check_cluster(&self, cluster: [u32; 3], grid: [u32; 3], kernel: &KernelInfo) -> Outcome {
        if !self.machine.profile.has_clusters() {
            return Err(CUDA_ERROR_NOT_SUPPORTED);
        }
        let most = MOST_BLOCKS_IN_CLUSTER.min(kernel.clusters.most_blocks.unwrap_or(usize::MAX));
        let suits = (1..=most).contains(&volume(cluster))
            && kernel.clusters.size.is_none_or(|size| size == cluster)
            && (0..3).all(|axis| grid[axis].is_multiple_of(cluster[axis]));
        if suits { Ok(()) } else { Err(CUDA_ERROR_INVALID_CLUSTER_SIZE) }
    }

    fn places_for(&self, block: Block) -> usize {
        self.per_multiprocessor(block) * self.machine.profile.multiprocessors
    }

    pub(super) fn cuOccupancyMaxActiveClusters(
        &mut self,
        clusters: Pointer<i32>,
        function: Handle,
        config: Pointer<CUlaunchConfig>,
    ) -> Outcome {
        // SAFETY: the caller passes a valid one.
        let (config, attributes) = unsafe { read_config(config) };
        let kernel = self.own_function(function)?.2.clone();
        let asked = attributes.iter().find(|attribute| attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
        let cluster = asked.map(numbers).or(kernel.clusters.size).filter(|_| volume(config.blockDim) > 0);
        let cluster = cluster.ok_or(CUDA_ERROR_INVALID_VALUE)?;
        self.check_cluster(cluster, config.gridDim, &kernel)?;
        let block = self.block_of(function, volume(config.blockDim), config.sharedMemBytes as usize)?;
        clusters.set((self.places_for(block) / volume(cluster)) as i32)
    }

    pub(super) fn cuGraphKernelNodeSetAttribute(
        &mut self,
        node: Handle,
        id: u32,
        value: Pointer<CUlaunchAttributeValue>,
    ) -> Outcome {
        let Some(mut launch) = self.launch_of(node).cloned() else {
            return self.misuse("was given a node that is no kernel's");
        };
        // SAFETY: the caller passes a valid value.
        self.set_attributes(&mut launch, &[CUlaunchAttribute { id, value: unsafe { value.raw().read() } }])?;
        *self.launch_of(node).expect("it has just been found") = launch;
        Ok(())
    }

    fn launch_of(&mut self, node: Handle) -> Option<&mut Launch> {
        self.machine.graphs.values_mut().find_map(|graph| {
            let place = graph.nodes.binary_search_by_key(&node, |(handle, _)| *handle).ok()?;
            let Task::Kernel(launch) = &mut graph.nodes[place].1.task else { return None };
            Some(launch)
        })
    }

    pub(super) fn cuCtxGetStreamPriorityRange(
        &mut self,
        least: Pointer<i32>,
        greatest: Pointer<i32>,
    ) -> Outcome {
        self.current().and_then(|_| least.set(LEAST_PRIORITY)).and_then(|()| greatest.set(GREATEST_PRIORITY))
    }

    /// It knows only the priority, and refuses one that is out of range.
    pub(super) fn cuStreamSetAttribute(
        &mut self,
        stream: Handle,
        id: u32,
        value: Pointer<CUlaunchAttributeValue>,
    ) -> Outcome {
        self.own_stream(stream)?;
        // SAFETY: the caller passes a valid value.
        let priority = unsafe { value.raw().read() }[0] as i32;
        if id != CU_LAUNCH_ATTRIBUTE_PRIORITY || !(GREATEST_PRIORITY..=LEAST_PRIORITY).contains(&priority) {
            return Err(CUDA_ERROR_INVALID_VALUE);
        }
        checked(self.machine.streams.get_mut(&stream)).priority = priority;
        Ok(())
    }

    pub(super) fn cuStreamGetPriority(&mut self, stream: Handle, priority: Pointer<i32>) -> Outcome {
        self.own_stream(stream)?;
        priority.set(checked(self.machine.streams.get_mut(&stream)).priority)
    }
}
