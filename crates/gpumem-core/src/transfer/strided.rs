//! Copies and fills of strided views that stay on a stream.
//!
//! | The copy is | It is made by |
//! |---|---|
//! | one run of bytes | what makes a flat copy |
//! | rows between device and mapped memory, unless they are both short and many | `cuMemcpy2DAsync`, which needs no multiprocessor |
//! | anything else | a kernel |

use std::sync::Arc;
use std::time::{Duration, Instant};

use gpumem_sys::*;

use super::copy;
use crate::code::Arguments;
use crate::context::cuda;
use crate::error::Result;
use crate::handle::{Parts, Stream, launch_on};
use crate::memory::{MemoryKind, Steps, Strided, Walk};
use crate::order::{HostLock, Mode, Point, Timeline, submit};
use crate::wait::Deadline;

/// The copy engine takes about as long over a shorter row as over one of this many bytes.
const SHORT_ROW: usize = 256;
const MANY_ROWS: usize = 16 << 10;
/// How long even a poll gives a kernel that packs its view to find room on the card.
const PACKING_GRACE: Duration = Duration::from_millis(10);

impl Stream {
    /// Copies between strided views of one shape and of any kinds, which share no element.
    pub fn copy_strided(&self, from: Strided, to: Strided) -> Result<()> {
        let (device, timeline) = (&self.device().0, &self.open.timeline);
        match device.walk_for_copy(from, to)? {
            None => Ok(()),
            Some(walk) if walk.axes.is_empty() => self.copy(from.region, to.region),
            Some(walk) => match rows_of(device, &walk, from, to) {
                Some(rows) => enqueue_rows(timeline, &rows, (from, to), None).map(drop),
                None => device.copy_along(&mut launch_on(timeline), walk, from, to),
            },
        }
    }

    /// Sets each element of a strided view.
    pub fn fill_strided(&self, to: Strided, element: &[u8]) -> Result<()> {
        if to.layout.is_standard() {
            return self.fill(to.region, element);
        }
        self.device().0.fill_strided_by_kernel(&mut launch_on(&self.open.timeline), to, element)
    }
}

/// Queues a copy between device and mapped memory on a stream of the device's own, and gives it unless it is empty.
/// The caller has locked one side.
pub(super) fn copy_aside(
    device: &Parts,
    from: Strided,
    to: Strided,
    lock: &HostLock,
) -> Result<Option<Point>> {
    let Some(walk) = device.walk_for_copy(from, to)? else { return Ok(None) };
    let rows = rows_of(device, &walk, from, to);
    if walk.axes.is_empty() || rows.is_some() {
        let side = device.side_streams.lease()?;
        let number = match rows {
            Some(rows) => enqueue_rows(&side, &rows, (from, to), Some(lock)),
            None => copy::enqueue(&side, from.region, to.region, Some(lock)),
        };
        return Ok(Some(Point { timeline: side.clone(), number: number? }));
    }
    let timeline = &device.packing.timeline;
    let mut launch = launch_on(timeline);
    let mut under_lock = |kernel: &_, shape: &_, arguments: Arguments| {
        let mut held: arrayvec::ArrayVec<_, 2> =
            arguments.accesses.iter().map(|access| access.clone().under(Some(lock))).collect();
        launch(kernel, shape, Arguments { accesses: &mut held, ..arguments })
    };
    device.copy_along(&mut under_lock, walk, from, to)?;
    Point::tail_of(timeline).map(Some)
}

/// Waits for a host view's copy of that many bytes, even past the deadline, unless other work may be keeping it off the card.
pub(super) fn wait_for_copy(device: &Parts, copy: &Point, bytes: usize, deadline: Deadline) -> Result<()> {
    let is_packing = |point: &Point| Arc::ptr_eq(&point.timeline, &device.packing.timeline);
    if is_packing(copy) && !matches!(deadline, Deadline::Forever) {
        // A nanosecond for each byte is many times what the bus takes.
        let enough = Instant::now() + PACKING_GRACE + Duration::from_nanos(bytes as u64);
        if copy.wait(Deadline::Until(enough)).is_err() {
            let mut others = device.timelines.unfinished();
            others.retain(|point| !is_packing(point) && !point.is_turn());
            if !others.have_ended()? {
                return copy.wait(deadline);
            }
        }
    }
    copy.wait(Deadline::Forever)
}

/// The copy as the driver takes it, if the driver should make it.
fn rows_of(device: &Parts, walk: &Walk, from: Strided, to: Strided) -> Option<CUDA_MEMCPY2D> {
    let [Steps { count, strides }] = walk.axes[..] else { return None };
    let kinds = [from, to].map(|side| side.region.kind());
    let suits = kinds.contains(&MemoryKind::Device)
        && kinds.contains(&MemoryKind::Mapped)
        && (walk.run >= SHORT_ROW || count <= MANY_ROWS)
        && strides.iter().all(|&stride| (walk.run as isize..i32::MAX as isize).contains(&stride))
        && device.context.api.require(EntryPoint::cuMemcpy2DAsync_v2).is_ok();
    suits.then(|| CUDA_MEMCPY2D {
        srcMemoryType: CU_MEMORYTYPE_UNIFIED,
        srcDevice: from.region.address() + walk.starts[1] as u64,
        srcPitch: strides[1] as usize,
        dstMemoryType: CU_MEMORYTYPE_UNIFIED,
        dstDevice: to.region.address() + walk.starts[0] as u64,
        dstPitch: strides[0] as usize,
        WidthInBytes: walk.run,
        Height: count,
        ..CUDA_MEMCPY2D::default()
    })
}

fn enqueue_rows(
    timeline: &Arc<Timeline>,
    rows: &CUDA_MEMCPY2D,
    (from, to): (Strided, Strided),
    lock: Option<&HostLock>,
) -> Result<u64> {
    let mut accesses = [from.access(Mode::Read).under(lock), to.access(Mode::Write).under(lock)];
    // SAFETY: the rows are the two views' elements, whose trackers keep them alive for the operation.
    submit(timeline, &mut accesses, |current, stream| unsafe {
        cuda!(current, cuMemcpy2DAsync_v2(rows, stream))
    })
}
