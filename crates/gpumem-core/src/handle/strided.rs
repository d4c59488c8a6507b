//! The kernels of `builtin.cu` that copy and fill strided views.
//!
//! Each has four axes, innermost first: the words of a run, and then a [`Walk`]'s. The launch's x, y and z take the
//! first three that have more than one step, and each thread loops over what is left.

use super::argument::Argument;
use super::builtin::{PATTERN_BYTES, Sink};
use super::device::Parts;
use crate::code::{Arguments, Shape};
use crate::error::{ErrorKind, Result};
use crate::memory::{MemoryKind, Steps, Strided, Walk, check_layouts};
use crate::order::Mode;

const BLOCK: usize = 256;
const FEW_THREADS: usize = 64 * BLOCK;
/// The widest access of the kernels, in bytes.
const WIDEST: usize = 16;
/// The most blocks along each axis of a launch, which every card admits. The kernels loop over the rest.
const MOST_BLOCKS: usize = 65_535;

/// `Walk` in `builtin.cu`: the steps of each axis, and their strides in the destination and in the source.
type KernelWalk = [[i64; 4]; 3];

impl Parts {
    pub(crate) fn copy_strided_by_kernel(&self, sink: Sink, from: Strided, to: Strided) -> Result<()> {
        self.walk_for_copy(from, to)?.map_or(Ok(()), |walk| self.copy_along(sink, walk, from, to))
    }

    /// The walk is what [`Self::walk_for_copy`] gave for these views.
    pub(crate) fn copy_along(&self, sink: Sink, walk: Walk, from: Strided, to: Strided) -> Result<()> {
        let Walk { run, axes, starts } = walk;
        let addresses = [to.region.address() + starts[0] as u64, from.region.address() + starts[1] as u64];
        let word = widest_word(&addresses, run, &axes);
        let mut axes = nontrivial([Steps { count: run / word, strides: [word as isize; 2] }], &axes);
        // In a transposition a warp takes a small square, so that it uses most of each sector on both sides.
        let is_on_card = [from, to].iter().all(|side| side.region.kind() == MemoryKind::Device);
        let across = (1..3).find(|&axis| is_on_card && run == word && axes[axis].strides[1] == word as isize);
        across.inspect(|&axis| axes.swap(1, axis));
        let (walk, word) = (for_kernel(axes), word as u32);
        let arguments = [
            Argument::strided(bytemuck::bytes_of(&addresses[0]), to, Mode::Write),
            Argument::strided(bytemuck::bytes_of(&addresses[1]), from, Mode::Read),
            Argument::value(&walk),
            Argument::value(&word),
        ];
        self.walking(
            sink,
            "copy_strided",
            shape_for(axes, if across.is_some() { 8 } else { BLOCK }),
            &arguments,
        )
    }

    /// Checks a copy, and gives its walk unless it is empty. A side that is across the bus leads, since scattered
    /// accesses cost most there.
    pub(crate) fn walk_for_copy(&self, from: Strided, to: Strided) -> Result<Option<Walk>> {
        check_layouts(from.layout, to.layout)?;
        [from, to].iter().try_for_each(|side| self.context.check_same(&side.region.tracker().context))?;
        self.context.check_usable()?;
        let lead =
            usize::from(to.region.kind() == MemoryKind::Device && from.region.kind() == MemoryKind::Mapped);
        Ok((!to.layout.is_empty()).then(|| Walk::new([to.layout, from.layout], lead)))
    }

    pub(crate) fn fill_strided_by_kernel(&self, sink: Sink, to: Strided, element: &[u8]) -> Result<()> {
        if element.len() != to.layout.element() {
            return Err(ErrorKind::invalid("the value is not one element of the view").into());
        }
        let Some(Walk { run, axes, starts }) = self.walk_for_copy(to, to)? else { return Ok(()) };
        // Several small elements make one wide store.
        let wide = [WIDEST, 8, 4].into_iter().find(|wide| wide % element.len() == 0 && run % wide == 0);
        let unit = element.repeat(wide.map_or(1, |wide| wide / element.len()));
        let units = Steps { count: run / unit.len(), strides: [unit.len() as isize, 0] };
        let outer = Vec::from_iter(
            [units]
                .into_iter()
                .chain(axes)
                .filter(|steps| steps.count > 1)
                .map(|steps| Steps { strides: [steps.strides[0], 0], ..steps }),
        );
        for (index, column) in unit.chunks(PATTERN_BYTES).enumerate() {
            let mut pattern = [0_u8; PATTERN_BYTES];
            pattern[..column.len()].copy_from_slice(column);
            let address = to.region.address() + (starts[0] + index * PATTERN_BYTES) as u64;
            let word = widest_word(&[address], column.len(), &outer);
            let axes =
                nontrivial([Steps { count: column.len() / word, strides: [word as isize; 2] }], &outer);
            let (walk, word) = (for_kernel(axes), word as u32);
            let arguments = [
                Argument::strided(bytemuck::bytes_of(&address), to, Mode::Write),
                Argument::value(&walk),
                Argument::value(&word),
                Argument::value(&pattern),
            ];
            self.walking(sink, "fill_strided", shape_for(axes, BLOCK), &arguments)?;
        }
        Ok(())
    }

    fn walking(&self, sink: Sink, name: &str, shape: Shape, arguments: &[Argument; 4]) -> Result<()> {
        let kernel = &self.builtins.kernels[self.builtins.position_of(name)?];
        Arguments::with(arguments, |arguments| sink(kernel, &shape, arguments))
    }
}

/// The widest access that divides all the addresses, the run and the strides.
fn widest_word(addresses: &[u64], run: usize, axes: &[Steps]) -> usize {
    let strides = axes.iter().flat_map(|steps| steps.strides).map(|stride| stride as u64);
    1 << strides
        .chain(addresses.iter().copied())
        .fold((run | WIDEST) as u64, |all, n| all | n)
        .trailing_zeros()
}

/// The axes that have more than one step, of which there are at most four, and then some that have one.
fn nontrivial(words: [Steps; 1], outer: &[Steps]) -> [Steps; 4] {
    let mut axes = words.iter().chain(outer).copied().filter(|steps| steps.count > 1);
    let mut axes = std::array::from_fn(|_| axes.next().unwrap_or(Steps::ONE));
    // Each thread loops over the last.
    (1..3).for_each(|axis| {
        if axes[axis].count < axes[3].count {
            axes.swap(axis, 3)
        }
    });
    axes
}

fn for_kernel(axes: [Steps; 4]) -> KernelWalk {
    let strides = |side: usize| axes.map(|steps| steps.strides[side] as i64);
    [axes.map(|steps| steps.count as i64), strides(0), strides(1)]
}

/// A block is as wide as the innermost axis, up to `widest`, and the next two axes get the rest of its threads.
fn shape_for(axes: [Steps; 4], widest: usize) -> Shape {
    // A small copy waits for scattered accesses, of which more multiprocessors have more in flight.
    let threads = axes[..3].iter().map(|steps| steps.count).product::<usize>();
    let mut left = if threads <= FEW_THREADS { BLOCK / 4 } else { BLOCK };
    let block = [(0, widest), (1, BLOCK), (2, 64)].map(|(axis, most)| {
        let threads = axes[axis].count.min(most).next_power_of_two().min(left);
        left /= threads;
        threads
    });
    Shape::grid([0, 1, 2].map(|axis| axes[axis].count.div_ceil(block[axis]).min(MOST_BLOCKS))).block(block)
}
