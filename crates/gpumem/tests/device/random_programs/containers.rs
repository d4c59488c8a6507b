//! A program's work queue and pool, through which values pass from one array to another.

use gpumem::collect::{NodePool, WorkQueue};
use gpumem::*;
use proptest::prop_assert_eq;

use super::Checked;
use super::piece::Piece;
use super::program::{Container, LONGEST};

pub const PTX: &str = include_str!("../cuda/containers.ptx");

pub struct Containers {
    queue: WorkQueue<u64>,
    pool: NodePool<u32>,
    into_queue: Kernel<(In<u32>, WorkQueue<u64>)>,
    out_of_queue: Kernel<(WorkQueue<u64>, InOut<u32>, u32)>,
    into_pool: Kernel<(In<u32>, NodePool<u32>)>,
    out_of_pool: Kernel<(NodePool<u32>, InOut<u32>, u32)>,
}

impl Containers {
    /// The module is that of [`PTX`].
    pub fn new(module: &Module, stream: &Stream) -> Result<Self> {
        let (queue, pool) = (WorkQueue::new(stream, LONGEST)?, NodePool::new(stream, LONGEST, LONGEST)?);
        // SAFETY: they have these signatures, and check every index.
        unsafe {
            Ok(Self {
                queue,
                pool,
                into_queue: module.kernel("into_queue")?,
                out_of_queue: module.kernel("out_of_queue")?,
                into_pool: module.kernel("into_pool")?,
                out_of_pool: module.kernel("out_of_pool")?,
            })
        }
    }

    /// The values go in on one stream and come out on the other, so only the container orders the two launches.
    pub fn pass(
        &mut self,
        through: Container,
        [first, second]: [&Stream; 2],
        from: &Piece,
        to: &mut Piece,
        k: u32,
    ) -> Checked {
        // Half a passage would leave values behind for the next.
        if from.is_locked(false) || to.is_locked(true) {
            return Ok(());
        }
        let shape = Shape::grid(1).block(8);
        let outcome = match through {
            Container::Queue => {
                self.into_queue.launch(first, shape, (&from.view, &mut self.queue))?;
                self.queue.advance(first)?;
                self.out_of_queue.launch(second, shape, (&mut self.queue, &mut to.view, k))
            }
            Container::Pool => {
                self.into_pool.launch(first, shape, (&from.view, &mut self.pool))?;
                self.out_of_pool.launch(second, shape, (&mut self.pool, &mut to.view, k))
            }
        };
        to.note_write(outcome, Some(from), from.model.iter().map(|value| value.wrapping_add(k)))
    }

    pub fn check_empty(self) -> Checked {
        prop_assert_eq!((self.queue.next_level()?.len(), self.pool.allocated()?), (0, 0));
        Ok(())
    }
}
