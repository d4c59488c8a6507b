use std::collections::HashMap;

use gpumem::heap::{self, HeapPtr};

use super::*;

const NONE: u32 = u32::MAX;

type MakeBlocks = Kernel<(In<i32>, u32, InOut<HeapPtr<u8>>)>;

fn counting_from(first: usize, len: i32) -> Vec<u8> {
    (first..).take(len as usize).map(|byte| byte as u8).collect()
}

#[test]
fn blocks_of_any_length_and_alignment_arrive_as_runs() -> Result<()> {
    let rig = Rig::new()?;
    let make: MakeBlocks = kernel(&rig.gpu, HEAP_PTX, "make_blocks")?;
    let lengths: Vec<i32> = (0..100).chain([20_000, 0, 1]).collect();
    let (array, mut pointers) =
        (DeviceArray::from_slice(&rig.a, &lengths)?, DeviceArray::zeros(&rig.a, lengths.len())?);
    rig.stall(&rig.a).and(make.launch(&rig.a, lengths.len(), (&array, 0, &mut pointers)))?;
    for skip in [0, 3] {
        let inside = pointers
            .to_vec()?
            .into_iter()
            .map(|pointer| bytemuck::cast(bytemuck::cast::<_, u64>(pointer) + skip));
        let inside =
            DeviceArray::<HeapPtr<u8>>::from_slice(&rig.b, &inside.skip(8).take(93).collect::<Vec<_>>())?;
        let shorter: Vec<u64> = lengths[8..101].iter().map(|&len| len as u64 - skip).collect();
        // SAFETY: each leads to that many bytes, whose writer has ended.
        let host =
            unsafe { heap::export_blocks(&rig.b, &inside, &DeviceArray::from_slice(&rig.b, &shorter)?) }?
                .download()?;
        for ((i, &run), &len) in (8 + skip as usize..).zip(host.roots()).zip(&shorter) {
            assert_eq!(host.run(run)?, counting_from(i, len as i32));
        }
    }

    rig.stall(&rig.a)?;
    // SAFETY: each is null, or leads to that many bytes from `new`, which their writer has left.
    let host = unsafe {
        heap::free_blocks(&rig.a, &mut pointers)?;
        rig.stall(&rig.a).and(make.launch(&rig.a, lengths.len(), (&array, 0, &mut pointers)))?;
        let arena = heap::export_blocks(&rig.b, &pointers, &array)?;
        assert_eq!(
            heap::export_block(&rig.c, &pointers.slice(100..101), 19_999)?.to_vec()?,
            counting_from(100, 19_999)
        );
        heap::free_blocks(&rig.c, &mut pointers)?;
        arena.download()?
    };
    for (i, (&run, &len)) in host.roots().iter().zip(&lengths).enumerate() {
        assert_eq!(
            (run.is_null(), host.run(run)?),
            (len == 7, &*counting_from(i, if len == 7 { 0 } else { len }))
        );
    }
    assert!(pointers.to_vec()?.iter().all(|pointer| pointer.is_null()));
    Ok(())
}

#[test]
fn nulls_and_bad_tables_have_a_defined_result() -> Result<()> {
    static ELSEWHERE: Link<Fork> = Link::NULL;
    let rig @ Rig { a, .. } = &Rig::new()?;
    let (mut nulls, lengths) =
        (DeviceArray::<HeapPtr<Fork>>::zeros(a, 2)?, DeviceArray::from_slice(a, &[-1, 5])?);
    let (reserve, mut block): (Reserve, _) =
        (kernel(&rig.gpu, HEAP_PTX, "reserve")?, DeviceArray::zeros(a, 1)?);
    reserve.launch(a, 1, (8, &mut block))?;
    // SAFETY: all are null but the one block, which is from `malloc` and is never read.
    unsafe {
        assert!(heap::export_block(a, &nulls.slice(..1), 0)?.is_empty());
        assert_eq!(heap::export_blocks(a, &nulls, &lengths)?.download()?.roots(), [Run::NULL; 2]);
        assert_eq!(heap::export_linked(a, &nulls, |fork| [&fork.left])?.download()?.roots(), [Link::NULL; 2]);
        assert_eq!(heap::export_linked(a, &nulls.slice(..0), |fork| [&fork.left])?.used()?, 0);
        heap::free_linked(a, &mut nulls, |fork| [&fork.left])?;

        fails!(heap::export_block(a, &nulls.slice(..1), 1), ErrorKind::InvalidInput { .. });
        fails!(heap::export_block(a, &nulls, 1), ErrorKind::LengthMismatch { .. });
        fails!(heap::export_block(a, &block.cast::<HeapPtr<u64>>()?, usize::MAX), ErrorKind::TooLarge { .. });
        fails!(heap::export_blocks(a, &nulls, &lengths.slice(1..)), ErrorKind::LengthMismatch { .. });
        fails!(heap::export_blocks(a, &block, &lengths.slice(..1)), ErrorKind::InvalidInput { .. });
        fails!(heap::export_linked(a, &nulls, |_| [&ELSEWHERE]), ErrorKind::InvalidInput { .. });
        heap::free_blocks(a, &mut block)
    }
}

/// Builds forks with these children on the heap, and checks that the export is exactly what the roots reach.
fn check_export(rig: &Rig, edges: &[[u32; 2]], root_ids: &[u32]) -> Result<()> {
    let make = kernel::<(InOut<HeapPtr<Fork>>,)>(&rig.gpu, HEAP_PTX, "make_forks")?;
    let join = kernel::<(In<u32>, In<HeapPtr<Fork>>, In<u32>, InOut<HeapPtr<Fork>>)>(
        &rig.gpu,
        HEAP_PTX,
        "join_forks",
    )?;
    let Rig { a, b, .. } = rig;
    let (mut forks, mut roots) =
        (DeviceArray::zeros(a, edges.len())?, DeviceArray::zeros(a, root_ids.len())?);
    let (flat, ids) =
        (DeviceArray::from_slice(a, edges.as_flattened())?, DeviceArray::from_slice(a, root_ids)?);
    make.launch(a, 64, (&mut forks,)).and(rig.stall(a)).and(join.launch(
        a,
        64,
        (&flat, &forks, &ids, &mut roots),
    ))?;
    // SAFETY: the last writer of the forks wrote the roots, and all are from `new`.
    let host = unsafe {
        let arena = heap::export_linked(b, &roots, |fork| [&fork.left, &fork.right])?;
        heap::free_linked(b, &mut forks, |fork| [&fork.right, &fork.left])?;
        arena.download()?
    };

    let (mut links, mut open) =
        (HashMap::new(), root_ids.iter().copied().zip(host.roots().to_vec()).collect::<Vec<_>>());
    while let Some((id, link)) = open.pop() {
        let fork = host.get(link)?;
        assert_eq!(fork.map(|fork| fork.id), edges.get(id as usize).map(|_| id.into()));
        match (fork, links.insert(id, link)) {
            (Some(fork), None) => open.extend(edges[id as usize].into_iter().zip([fork.left, fork.right])),
            (_, earlier) => {
                assert!(earlier.is_none_or(|earlier| earlier == link), "fork {id} was copied twice")
            }
        }
    }
    assert_eq!(host.used(), size_of::<Fork>() * links.values().filter(|link| !link.is_null()).count());
    Ok(())
}

#[test]
fn lists_and_trees_of_any_shape_are_copied_whole() -> Result<()> {
    let rig = Rig::new()?;
    // This has more nodes than the first search has room for.
    let balanced: Vec<_> = (0..5000).map(|id| [2 * id + 1, 2 * id + 2]).collect();
    check_export(&rig, &balanced, &[0])?;
    let lists: Vec<_> = (0..600).map(|id| [NONE, id + 3]).collect();
    check_export(&rig, &lists, &[2, NONE, 0, 1])?;
    for spine in [0, 1] {
        let tooth = |id: u32| if id % 2 == 1 { [NONE; 2] } else { [id + 2 - spine, id + 1 + spine] };
        check_export(&rig, &(0..600).map(tooth).collect::<Vec<_>>(), &[0])?;
    }
    Ok(())
}

#[test]
fn shared_nodes_stay_shared_and_cycles_stay_cycles() -> Result<()> {
    let rig = Rig::new()?;
    check_export(&rig, &[[0, 0]], &[0, 0])?;
    for _ in 0..3 {
        let id = || fastrand::u32(..700);
        check_export(&rig, &[(); 500].map(|()| [id(), id()]), &[(); 40].map(|()| id()))?;
    }
    Ok(())
}

#[test]
fn freed_blocks_can_be_allocated_again_and_one_named_twice_is_freed_once() -> Result<()> {
    let rig @ Rig { a, .. } = &Rig::new()?;
    let (reserve, mut table): (Reserve, _) =
        (kernel(&rig.gpu, HEAP_PTX, "reserve")?, DeviceArray::zeros(a, 4)?);
    for _ in 0..rig.gpu.heap_size()? / MIB {
        let (mut front, mut back) = table.split_at_mut(2)?;
        reserve.launch(a, 2, (MIB as u64, &mut front))?;
        back.copy_from(a, &front)?;
        assert!(table.to_vec()?.iter().all(|pointer| !pointer.is_null()));
        // SAFETY: they are from `malloc`, and unused.
        unsafe { heap::free_blocks(&rig.b, &mut table) }?;
    }
    Ok(())
}
