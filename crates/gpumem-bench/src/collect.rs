//! 1 Mi nodes of 16 bytes in 65,536 lists: building them, and bringing them to the host.

use anyhow::{Result, ensure};
use bytemuck::{Pod, Zeroable};
use gpumem::collect::{Arena, HostArena, Link};
use gpumem::heap::{self, HeapPtr};
use gpumem::{DeviceArray, InOut, Kernel, Stream};

use crate::measure::{compare, time};
use crate::report::{Row, Unit};
use crate::rig::{Rig, random_bytes};

const LISTS: usize = 1 << 16;
const NODES_IN_LIST: usize = 16;
const BYTES: usize = LISTS * NODES_IN_LIST * size_of::<Node>();

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Node {
    value: u64,
    next: Link<Node>,
}

struct Lists<'a> {
    stream: &'a Stream,
    /// Each node's value is its number times this.
    factor: u64,
    with_arena: Kernel<(u64, Arena<Link<Node>>)>,
    with_malloc: Kernel<(u64, InOut<HeapPtr<Node>>)>,
}

impl<'a> Lists<'a> {
    fn new(rig: &'a Rig) -> Result<Self> {
        let module = rig.gpu.load(include_str!("../cuda/collect.ptx"))?;
        // SAFETY: they have these signatures, and check every index.
        let (with_arena, with_malloc) =
            unsafe { (module.kernel("with_arena")?, module.kernel("with_malloc")?) };
        Ok(Self { stream: &rig.stream, factor: fastrand::u64(..) | 1, with_arena, with_malloc })
    }

    fn in_arena(&self, arena: &mut Arena<Link<Node>>) -> Result<()> {
        arena.reset(self.stream)?;
        self.with_arena.launch(self.stream, LISTS, (self.factor, arena))?;
        Ok(self.stream.synchronize()?)
    }

    /// Gives `use_them` lists from `malloc`, with the time that building them took, and frees them.
    fn on_heap<T>(&self, use_them: impl FnOnce(&DeviceArray<HeapPtr<Node>>, f64) -> Result<T>) -> Result<T> {
        let mut heads = DeviceArray::unfilled(self.stream, LISTS)?;
        let building = time(1, || {
            self.with_malloc.launch(self.stream, LISTS, (self.factor, &mut heads))?;
            Ok(self.stream.synchronize()?)
        })?;
        let outcome = use_them(&heads, building)?;
        // SAFETY: the nodes are from `malloc`, and no kernel is using them.
        unsafe { heap::free_linked(self.stream, &mut heads, |node| [&node.next]) }?;
        Ok(outcome)
    }

    fn export(&self, heads: &DeviceArray<HeapPtr<Node>>) -> Result<HostArena<Link<Node>>> {
        // SAFETY: they come from `on_heap`, whose kernel has ended.
        Ok(unsafe { heap::export_linked(self.stream, heads, |node| [&node.next]) }?.download()?)
    }

    fn check(&self, host: &HostArena<Link<Node>>) -> Result<()> {
        let nodes = host.roots().iter().rev().flat_map(|&head| host.list(head, |node| node.next));
        let expected =
            (0..LISTS * NODES_IN_LIST).rev().map(|number| Some(self.factor.wrapping_mul(number as u64)));
        ensure!(nodes.map(|node| Some(node.ok()?.value)).eq(expected), "the lists are wrong");
        Ok(())
    }

    /// Times bringing them to the host, and then checks them.
    fn time_arrival(&self, mut bring: impl FnMut() -> Result<HostArena<Link<Node>>>) -> Result<f64> {
        let mut host = None;
        let sample = time(1, || bring().map(|arrived| host = Some(arrived)))?;
        host.iter().try_for_each(|host| self.check(host)).map(|()| sample)
    }
}

/// From the arena's reset to the kernel's end. Raw is the same kernel with `malloc`.
pub fn build(rig: &Rig) -> Result<Vec<Row>> {
    let (lists, mut arena) = (Lists::new(rig)?, Arena::new(&rig.stream, LISTS, BYTES)?);
    let mut with_gpumem = || time(10, || lists.in_arena(&mut arena));
    let mut with_raw =
        || lists.on_heap(|heads, building| lists.check(&lists.export(heads)?).map(|()| building));
    let row = compare(Unit::Microseconds, 5, [Some(&mut with_gpumem), Some(&mut with_raw), None])?;
    lists.check(&arena.download()?).map(|()| vec![row])
}

/// Raw copies as many bytes into pinned memory.
pub fn download(rig: &Rig) -> Result<Vec<Row>> {
    let (lists, mut arena) = (Lists::new(rig)?, Arena::new(&rig.stream, LISTS, 2 * BYTES)?);
    lists.in_arena(&mut arena)?;
    let bytes = random_bytes(BYTES + LISTS * size_of::<Link<Node>>());
    let (from, to) = (rig.raw.device(bytes.len())?, rig.raw.pinned(bytes.len())?);
    from.write(&bytes)?;
    let mut with_gpumem = || lists.time_arrival(|| Ok(arena.download()?));
    let mut with_raw = || {
        let sample = time(1, || to.copy_from(&from))?;
        ensure!(to.to_vec()? == bytes);
        Ok(sample)
    };
    Ok(vec![compare(
        Unit::GigabytesPerSecond(bytes.len()),
        50,
        [Some(&mut with_gpumem), Some(&mut with_raw), None],
    )?])
}

pub fn export(rig: &Rig) -> Result<Vec<Row>> {
    let lists = Lists::new(rig)?;
    lists.on_heap(|heads, _| {
        let mut with_gpumem = || lists.time_arrival(|| lists.export(heads));
        Ok(vec![compare(Unit::Microseconds, 50, [Some(&mut with_gpumem), None, None])?])
    })
}
