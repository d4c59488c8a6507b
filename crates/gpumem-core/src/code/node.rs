//! A launch that has been checked and put aside, to become a node of a graph, a step of a batch or a worker's turns.

use std::sync::Arc;

use gpumem_sys::*;
use smallvec::SmallVec;

use super::arguments::Arguments;
use super::grid_rules::GridRules;
use super::kernel::Kernel;
use super::shape::{Checked, Fixed, Shape};
use crate::context::{Context, Current, cuda};
use crate::error::Result;
use crate::order::{Access, Timeline, submit, submit_needing};
use crate::resident::{Need, Occupancy, Together};

/// It keeps neither its module nor its arrays alive.
#[derive(Debug, Clone)]
pub(crate) struct KernelNode {
    pub(crate) context: Arc<Context>,
    function: CUfunction,
    shape: Checked,
    /// The parameters, each padded with zeros to whole words. The usual ones fit without an allocation.
    words: SmallVec<[u64; 12]>,
    /// Each parameter's first word.
    starts: SmallVec<[u32; 8]>,
    pub(crate) attributes: Vec<CUlaunchAttribute>,
    /// The room that it needs, if it is cooperative or has clusters.
    pub(crate) together: Option<Box<Together>>,
}

impl KernelNode {
    /// Makes the checks of a launch on that context, except those of its arrays. `None` if there is nothing to launch.
    pub(crate) fn new(
        context: &Arc<Context>,
        kernel: &Kernel,
        shape: (&Shape, &Fixed),
        arguments: Arguments,
    ) -> Result<Option<Self>> {
        let mut node = Self {
            context: context.clone(),
            function: kernel.raw,
            shape: Checked::default(),
            words: SmallVec::new(),
            starts: SmallVec::new(),
            attributes: Vec::new(),
            together: None,
        };
        Ok(node.set(kernel, shape, &arguments)?.then_some(node))
    }

    /// Like [`Self::new`], in the place of this node and on its context. It says whether there is anything to launch.
    #[inline(always)]
    pub(crate) fn set(
        &mut self,
        kernel: &Kernel,
        (shape, fixed): (&Shape, &Fixed),
        arguments: &Arguments,
    ) -> Result<bool> {
        self.context.check_same(&kernel.context)?;
        kernel.check_parameters(arguments.sizes)?;
        self.context.check_usable()?;
        let Some(shape) = shape.check(fixed, &kernel.limits)? else { return Ok(false) };
        arguments.check_grid(shape.grid)?;
        (self.function, self.shape, self.together) = (kernel.raw, shape, None);
        self.attributes.clear();
        self.words.clear();
        self.starts.clear();
        for (&value, &size) in arguments.values.iter().zip(arguments.sizes) {
            // SAFETY: each pointer is to as many bytes as its size says.
            let (whole, rest) = unsafe { std::slice::from_raw_parts(value.cast::<u8>(), size) }.as_chunks();
            self.starts.push(self.words.len() as u32);
            whole.iter().for_each(|&word| self.words.push(u64::from_ne_bytes(word)));
            if !rest.is_empty() {
                // CUDA's hosts are little-endian.
                self.words.push(rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)));
            }
        }
        Ok(true)
    }

    /// Adds a handle's rules, by which its shape has been resolved.
    pub(crate) fn under(
        self,
        (kernel, rules): (&Kernel, &GridRules),
        shape: (&Shape, &Fixed),
        multiprocessors: usize,
    ) -> Result<Self> {
        let together =
            rules.starts_together().then(|| kernel.together(rules, shape, multiprocessors)).transpose()?;
        Ok(Self { attributes: rules.attributes(), together: together.map(Box::new), ..self })
    }

    pub(crate) fn threads_in_block(&self) -> usize {
        self.shape.block.iter().product::<u32>() as usize
    }

    /// Replaces a parameter's bytes by the first bytes of `words`.
    ///
    /// # Panics
    /// Unless there is such a parameter, with that many words.
    pub(crate) fn set_parameter(&mut self, index: usize, words: &[u64]) {
        let end = self.starts.get(index + 1).map_or(self.words.len(), |&next| next as usize);
        self.words[self.starts[index] as usize..end].copy_from_slice(words);
    }

    /// Whether `cuGraphExecKernelNodeSetParams` can turn a node for this launch into one for the other. The room that
    /// a cooperative or clustered grid needs depends on its shape, so that has to stay.
    pub(crate) fn can_become(&self, other: &Self) -> bool {
        let attribute = |attribute: &CUlaunchAttribute| (attribute.id, attribute.value);
        self.function == other.function
            && (self.attributes.is_empty() && other.attributes.is_empty()
                || self.attributes.iter().map(attribute).eq(other.attributes.iter().map(attribute)))
            && (self.together.is_none() || self.shape == other.shape)
    }

    pub(crate) fn has_values_of(&self, other: &Self) -> bool {
        self.shape == other.shape && self.words == other.words
    }

    /// # Panics
    /// It may, unless both are launches of one kernel.
    pub(crate) fn take_values_of(&mut self, other: &Self) {
        self.shape = other.shape;
        self.words.copy_from_slice(&other.words);
    }

    /// Launches it with the highest priority, so that its blocks start before those of kernels that are waiting for room.
    ///
    /// # Safety
    /// Its module is alive, and the timeline is of its context. The kernel touches no memory beyond `accesses`.
    pub(crate) unsafe fn launch_first(
        &mut self,
        timeline: &Arc<Timeline>,
        accesses: &mut [Access],
        grid: Occupancy,
    ) -> Result<()> {
        let (current, mut least, mut greatest) = (timeline.context.enter()?, 0, 0);
        // SAFETY: the pointers are valid.
        unsafe { cuda!(current, cuCtxGetStreamPriorityRange(&mut least, &mut greatest)) }?;
        let mut attributes = self.attributes.clone();
        attributes
            .push(CUlaunchAttribute::new(CU_LAUNCH_ATTRIBUTE_PRIORITY, [greatest.cast_unsigned(), 0, 0]));
        submit_needing(
            timeline,
            accesses,
            || Ok(Need::Block(grid)),
            |current, stream| {
                // SAFETY: the caller's promise.
                unsafe { self.enqueue(current, stream, &mut attributes) }
            },
        )
        .map(drop)
    }

    /// Launches it as a graph of this one node would be.
    ///
    /// # Safety
    /// Its module is alive, and the timeline is of its context. The kernel touches no memory beyond `accesses`.
    pub(crate) unsafe fn launch(&mut self, timeline: &Arc<Timeline>, accesses: &mut [Access]) -> Result<()> {
        let mut attributes = self.attributes.clone();
        submit(timeline, accesses, |current, stream| {
            timeline.note_together(self.together.as_deref().copied().as_slice());
            // SAFETY: the caller's promise.
            unsafe { self.enqueue(current, stream, &mut attributes) }
        })
        .map(drop)
    }

    /// # Safety
    /// Its module is alive, and all that the kernel touches has been ordered on this stream.
    unsafe fn enqueue(
        &mut self,
        current: &Current,
        stream: CUstream,
        attributes: &mut [CUlaunchAttribute],
    ) -> Result<()> {
        self.describe(
            |&CUDA_KERNEL_NODE_PARAMS_v2 {
                 func,
                 gridDim,
                 blockDim,
                 sharedMemBytes,
                 kernelParams,
                 extra,
                 ..
             }| {
                let (attrs, count) = (attributes.as_mut_ptr(), attributes.len() as u32);
                let config = CUlaunchConfig {
                    gridDim,
                    blockDim,
                    sharedMemBytes,
                    hStream: stream,
                    attrs,
                    numAttrs: count,
                };
                let ([gx, gy, gz], [bx, by, bz]) = (gridDim, blockDim);
                // SAFETY: the caller's promise, and the driver copies the parameters.
                unsafe {
                    if count == 0 {
                        cuda!(
                            current,
                            cuLaunchKernel(
                                func,
                                gx,
                                gy,
                                gz,
                                bx,
                                by,
                                bz,
                                sharedMemBytes,
                                stream,
                                kernelParams,
                                extra
                            )
                        )
                    } else {
                        cuda!(current, cuLaunchKernelEx(&config, func, kernelParams, extra))
                    }
                }
            },
        )
    }

    /// Lends it out as the driver takes it.
    #[inline]
    pub(crate) fn describe<R>(&mut self, call: impl FnOnce(&CUDA_KERNEL_NODE_PARAMS_v2) -> R) -> R {
        let words = self.words.as_mut_ptr();
        let mut pointers = SmallVec::<[_; 16]>::new();
        self.starts.iter().for_each(|&start| pointers.push(words.wrapping_add(start as usize).cast()));
        call(&CUDA_KERNEL_NODE_PARAMS_v2 {
            func: self.function,
            gridDim: self.shape.grid,
            blockDim: self.shape.block,
            sharedMemBytes: self.shape.shared_bytes,
            kernelParams: if pointers.is_empty() { std::ptr::null_mut() } else { pointers.as_mut_ptr() },
            ..Default::default()
        })
    }
}
