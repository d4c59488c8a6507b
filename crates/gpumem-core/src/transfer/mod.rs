//! Moving bytes: between arrays, and between arrays and the host.

mod copy;
mod download;
mod fill;
mod host_view;
mod peek;
mod post;
mod side;
mod upload;
mod workers;

use std::sync::Arc;

pub use copy::check_lengths;
pub use host_view::HostBytes;
use peek::Peeks;
use side::SideStreams;
pub(crate) use upload::Backlog;

use crate::code::{Argument, Arguments, Fixed, Kernel, Loaded, Loader, Shape};
use crate::context::Context;
use crate::error::Result;
use crate::memory::Heap;
use crate::order::Timeline;

/// What becomes of a built-in kernel: a launch, or a node of a graph. The module is alive, and with
/// that shape and those arguments the kernel stays inside its regions.
pub(crate) type Sink<'a> = &'a mut dyn FnMut(&Kernel, &Shape, Arguments) -> Result<()>;

/// What one device needs in order to move bytes.
#[derive(Debug)]
pub(crate) struct Transfers {
    context: Arc<Context>,
    heap: Arc<Heap>,
    side_streams: SideStreams,
    peeks: Peeks,
    /// Loaded with the device, because loading waits for every running kernel.
    builtins: Loaded,
}

impl Transfers {
    pub(crate) fn new(context: &Arc<Context>, heap: &Arc<Heap>, loader: &Arc<Loader>) -> Result<Self> {
        let builtins = loader.load_ptx(gpumem_kernels::BUILTIN_PTX)?;
        Ok(Self {
            context: context.clone(),
            heap: heap.clone(),
            side_streams: SideStreams::new(heap)?,
            peeks: Peeks::new(heap)?,
            builtins,
        })
    }

    /// Gives `sink` a kernel of `builtin.cu` that has `words` accesses to make.
    ///
    /// # Safety
    /// The arguments keep it inside their regions.
    unsafe fn builtin<const N: usize>(
        &self,
        sink: Sink,
        name: &str,
        words: usize,
        arguments: &[Argument; N],
    ) -> Result<()> {
        const BLOCK: usize = 256;
        // More blocks than fill the card only add their start-up cost.
        let shape = Shape::cover(words.min(self.context.info.multiprocessors * 8 * BLOCK)).block(BLOCK);
        let kernel = &self.builtins.kernels[self.builtins.position_of(name)?];
        Arguments::with(arguments, |arguments| sink(kernel, &shape, arguments))
    }
}

/// A [`Sink`] that launches.
fn launch_on(timeline: &Arc<Timeline>) -> impl FnMut(&Kernel, &Shape, Arguments) -> Result<()> {
    // SAFETY: a sink is promised all that a launch needs.
    |kernel, shape, arguments| unsafe { kernel.launch(timeline, (shape, &Fixed::default()), arguments) }
}

/// The widest access of the built-in kernels that divides all these addresses and lengths.
fn widest_word(numbers: [u64; 3]) -> u32 {
    [16, 4].into_iter().find(|&word| numbers.iter().all(|n| n.is_multiple_of(word))).unwrap_or(1) as u32
}
