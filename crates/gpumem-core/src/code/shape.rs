//! Launch shapes, and their checking against the card and the kernel.

use crate::error::{ErrorKind, Result};

/// A size in one, two or three dimensions: `n`, `[x, y]` or `[x, y, z]`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Dims(pub(super) [usize; 3]);

impl From<usize> for Dims {
    fn from(x: usize) -> Self {
        Self([x, 1, 1])
    }
}

impl From<[usize; 2]> for Dims {
    fn from([x, y]: [usize; 2]) -> Self {
        Self([x, y, 1])
    }
}

impl From<[usize; 3]> for Dims {
    fn from(dims: [usize; 3]) -> Self {
        Self(dims)
    }
}

/// How many threads a launch has, and how they are grouped.
///
/// A number, `[x, y]` or `[x, y, z]` converts to [`Shape::cover`]. What is left unsaid comes from the
/// kernel's handle, or else is a block of at most 256 threads and no dynamic shared memory. A number
/// below 256 gets exactly that many threads, so `1` is one thread.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[must_use]
pub struct Shape {
    pub(super) size: Dims,
    pub(super) counts_blocks: bool,
    fixed: Fixed,
}

/// The parts of a shape that can be left open.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Fixed {
    pub(crate) block: Option<Dims>,
    pub(crate) shared_bytes: Option<usize>,
}

/// What one kernel admits on one card.
#[derive(Debug)]
pub(super) struct Limits {
    pub(super) grid: [usize; 3],
    pub(super) block: [usize; 3],
    pub(super) threads: usize,
    pub(super) shared_bytes: usize,
}

/// A shape within the limits, so every number fits in 32 bits.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Checked {
    pub(super) grid: [u32; 3],
    pub(super) block: [u32; 3],
    pub(super) shared_bytes: u32,
}

impl Shape {
    /// Enough blocks for one thread per element. With no elements, nothing is launched.
    pub fn cover(elements: impl Into<Dims>) -> Self {
        Self { size: elements.into(), counts_blocks: false, fixed: Fixed::default() }
    }

    /// Exactly this many blocks.
    pub fn grid(blocks: impl Into<Dims>) -> Self {
        Self { counts_blocks: true, ..Self::cover(blocks) }
    }

    /// Sets the threads in each block.
    pub fn block(mut self, threads: impl Into<Dims>) -> Self {
        self.fixed.block = Some(threads.into());
        self
    }

    /// Sets each block's dynamic shared memory.
    pub fn shared_bytes(mut self, bytes: usize) -> Self {
        self.fixed.shared_bytes = Some(bytes);
        self
    }

    /// The numbers for the driver, or `None` if there is nothing to launch.
    #[inline(always)]
    pub(super) fn check(&self, handle: &Fixed, limits: &Limits) -> Result<Option<Checked>> {
        // A handle's own numbers were checked when they were fixed.
        let mut fixed = *handle;
        if self.fixed != Fixed::default() {
            fixed = handle.and(&self.fixed)?;
            limits.admit(&fixed)?;
        }
        let block = fixed.block.map_or_else(|| self.default_block(limits), |block| block.0);
        let mut grid = self.size.0;
        if !self.counts_blocks {
            for axis in 0..3 {
                match grid[axis] {
                    0 => return Ok(None),
                    1 => {}
                    elements => grid[axis] = elements.div_ceil(block[axis]),
                }
            }
        }
        if !fits(grid, limits.grid) {
            if let Some(block) = self.taller_block(&fixed, limits) {
                return self.check_with_block(block, handle, limits);
            }
            return invalid(format!(
                "a grid of {grid:?} blocks is empty or over the card's {:?}",
                limits.grid
            ));
        }
        let shared_bytes = fixed.shared_bytes.unwrap_or(0) as u32;
        Ok(Some(Checked { grid: narrow(grid), block: narrow(block), shared_bytes }))
    }

    #[cold]
    fn check_with_block(
        &self,
        block: [usize; 3],
        handle: &Fixed,
        limits: &Limits,
    ) -> Result<Option<Checked>> {
        self.block(block).check(handle, limits)
    }

    #[inline]
    fn default_block(&self, limits: &Limits) -> [usize; 3] {
        let mut block = match self.size.0 {
            [elements @ 1..256, 1, 1] if !self.counts_blocks => return [limits.threads.min(elements), 1, 1],
            [_, 1, 1] => return [limits.threads.min(256), 1, 1],
            [_, _, 1] => [32, 8, 1],
            _ => [16, 4, 4],
        };
        for axis in [2, 1, 0] {
            while block[axis] > 1 && block.iter().product::<usize>() > limits.threads {
                block[axis] /= 2;
            }
        }
        block
    }

    /// A block for a cover that has more rows or layers than a grid of default blocks can reach.
    #[cold]
    fn taller_block(&self, fixed: &Fixed, limits: &Limits) -> Option<[usize; 3]> {
        let least: [usize; 3] = std::array::from_fn(|axis| self.size.0[axis].div_ceil(limits.grid[axis]));
        let is_open = !self.counts_blocks && fixed.block.is_none();
        if !is_open || !fits(least, limits.block) || least.iter().product::<usize>() > limits.threads {
            return None;
        }
        // The rest of the usual 256 threads go along x first, where neighbours are adjacent in memory.
        let mut block = least;
        for axis in 0..3 {
            let others = block.iter().product::<usize>() / block[axis];
            let most = (limits.threads.min(256) / others).min(self.size.0[axis]).min(limits.block[axis]);
            block[axis] = block[axis].max(most);
        }
        Some(block)
    }
}

impl<D: Into<Dims>> From<D> for Shape {
    fn from(elements: D) -> Self {
        Self::cover(elements)
    }
}

impl Fixed {
    /// Fills what is open from `more`, which may not contradict the rest.
    #[inline(always)]
    pub(crate) fn and(&self, more: &Self) -> Result<Self> {
        if let (Some(Dims(fixed)), Some(Dims(asked))) = (self.block, more.block)
            && fixed != asked
        {
            return invalid(format!(
                "the handle fixes its block at {fixed:?}, not {asked:?}; leave the block out"
            ));
        }
        if let (Some(fixed), Some(asked)) = (self.shared_bytes, more.shared_bytes)
            && fixed != asked
        {
            return invalid(format!(
                "the handle fixes its shared memory at {fixed} bytes, not {asked}; leave it out"
            ));
        }
        Ok(Self { block: self.block.or(more.block), shared_bytes: self.shared_bytes.or(more.shared_bytes) })
    }
}

impl Limits {
    #[inline(always)]
    pub(super) fn admit(&self, fixed: &Fixed) -> Result<()> {
        if let Some(Dims(block)) = fixed.block
            && !(fits(block, self.block) && block.iter().product::<usize>() <= self.threads)
        {
            let (most, threads) = (self.block, self.threads);
            return invalid(format!(
                "a block of {block:?} is empty, or over {most:?} or the kernel's {threads} threads"
            ));
        }
        match fixed.shared_bytes {
            Some(bytes) if bytes > self.shared_bytes => invalid(format!(
                "{bytes} bytes of dynamic shared memory are over the kernel's {}",
                self.shared_bytes
            )),
            _ => Ok(()),
        }
    }
}

#[inline]
fn fits(size: [usize; 3], most: [usize; 3]) -> bool {
    (0..3).all(|axis| (1..=most[axis]).contains(&size[axis]))
}

#[inline]
fn narrow([x, y, z]: [usize; 3]) -> [u32; 3] {
    [x as u32, y as u32, z as u32]
}

#[cold]
pub(super) fn invalid<T>(problem: String) -> Result<T> {
    Err(ErrorKind::InvalidShape { problem }.into())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn limits(threads: usize) -> Limits {
        Limits {
            grid: [i32::MAX as usize, 65535, 65535],
            block: [1024, 1024, 64],
            threads,
            shared_bytes: 1000,
        }
    }

    proptest! {
        #[test]
        fn a_cover_has_a_thread_for_each_element_and_no_spare_block(
            size in prop::array::uniform3(prop_oneof![Just(1_usize), 1..5000_usize]),
            threads in 1..=1024_usize,
        ) {
            let Checked { grid, block, .. } = Shape::cover(size).check(&Fixed::default(), &limits(threads))?.unwrap();
            prop_assert!(block.iter().product::<u32>() as usize <= threads);
            for axis in 0..3 {
                prop_assert_eq!(grid[axis], (size[axis] as u32).div_ceil(block[axis]));
            }
        }
    }

    #[test]
    fn a_tall_or_deep_cover_gets_a_block_that_reaches() {
        let block = |size: [usize; 3], threads| {
            Some(Shape::cover(size).check(&Fixed::default(), &limits(threads)).ok()??.block)
        };
        assert_eq!(block([1, 524_280, 1], 1024), Some([32, 8, 1]));
        assert_eq!(block([1, 524_281, 1], 1024), Some([1, 256, 1]));
        assert_eq!(block([100, 524_281, 1], 1024), Some([28, 9, 1]));
        assert_eq!(block([1, 1, 300_000], 1024), Some([1, 1, 64]));
        assert_eq!(block([2, 65_535 * 1024, 1], 1024), Some([1, 1024, 1]));
        assert_eq!(block([2, 65_535 * 1024, 1], 512), None);
    }

    #[test]
    fn shapes_beyond_the_limits_are_refused() {
        let one = Shape::grid(1);
        for shape in [
            Shape::grid(0),
            Shape::grid([1, 65536]),
            Shape::grid((1 << 32) + 1),
            Shape::cover(usize::MAX),
            Shape::cover(0).block(0),
            one.block(513),
            one.block([1, 1, 65]),
            one.block([usize::MAX; 3]),
            one.shared_bytes(1001),
        ] {
            let error = shape.check(&Fixed::default(), &limits(512)).unwrap_err();
            assert!(matches!(error.kind(), ErrorKind::InvalidShape { .. }), "{shape:?}");
        }
    }
}
