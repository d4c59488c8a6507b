use super::*;

type ExtendLists = Kernel<(In<u32>, Arena<Link<Node>>)>;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Mixed {
    bytes: Run<u8>,
    wide: Link<Wide>,
    narrow: Link<u16>,
}

/// What one launch of `extend_lists` puts at the front of a list.
fn front(list: usize, len: u32) -> Vec<u64> {
    (0..u64::from(len)).rev().map(|n| (list as u64) << 32 | n).collect()
}

fn check_lists(arena: &Arena<Link<Node>>, lengths: &[u32], launches: usize) -> Result<()> {
    let host = arena.download()?;
    assert_eq!(host.used(), launches * size_of::<Node>() * lengths.iter().sum::<u32>() as usize);
    assert_eq!(host.roots().len(), lengths.len());
    for (list, (&head, &len)) in host.roots().iter().zip(lengths).enumerate() {
        assert_eq!(values_of(&host, head)?, front(list, len).repeat(launches));
    }
    Ok(())
}

fn lengths(rig: &Rig) -> Result<(ExtendLists, Vec<u32>, DeviceArray<u32>)> {
    let lengths: Vec<u32> = (0..300).map(|_| fastrand::u32(..9)).collect();
    let array = DeviceArray::from_slice(&rig.a, &lengths)?;
    Ok((kernel(&rig.gpu, ARENA_PTX, "extend_lists")?, lengths, array))
}

#[test]
fn lists_are_built_extended_followed_and_reset_on_any_streams() -> Result<()> {
    let rig = Rig::new()?;
    let ((extend, lengths, array), sum): (_, SumLists) =
        (lengths(&rig)?, kernel(&rig.gpu, ARENA_PTX, "sum_lists")?);
    let (mut arena, mut sums) = (Arena::new(&rig.a, 300, MIB)?, DeviceArray::zeros(&rig.a, 300)?);
    check_lists(&arena, &lengths, 0)?;
    rig.stall(&rig.a).and(extend.launch(&rig.a, 300, (&array, &mut arena)))?;
    extend.launch(&rig.b, 300, (&array, &mut arena))?;
    check_lists(&arena, &lengths, 2)?;

    rig.stall(&rig.c).and(sum.launch(&rig.c, 300, (&arena, &mut sums)))?;
    arena.reset(&rig.a)?;
    let expected = lengths.iter().enumerate().map(|(list, &len)| 2 * front(list, len).iter().sum::<u64>());
    assert_eq!(sums.to_vec()?, expected.collect::<Vec<_>>());
    check_lists(&arena, &lengths, 0)
}

#[test]
fn values_and_runs_of_any_size_and_alignment_do_not_overlap() -> Result<()> {
    let rig = Rig::new()?;
    let (mix, mut arena) =
        (kernel::<(Arena<Mixed>,)>(&rig.gpu, ARENA_PTX, "mix")?, Arena::new(&rig.a, 250, 0)?);
    arena.build(&rig.a, |arena| mix.launch(&rig.a, 250, (arena,)))?;
    let host = arena.download()?;
    for (i, root) in host.roots().iter().enumerate() {
        assert!(!root.bytes.is_null());
        assert_eq!(host.run(root.bytes)?, vec![i as u8; i % 13]);
        assert_eq!(host.get(root.wide)?.unwrap().0, [i as u32; 32]);
        assert_eq!(host.get(root.narrow)?, Some(&(i as u16)));
    }
    Ok(())
}

#[test]
fn an_exact_fit_succeeds_and_one_byte_less_overflows() -> Result<()> {
    let rig = Rig::new()?;
    let (extend, lengths, array) = lengths(&rig)?;
    let bytes = size_of::<Node>() * lengths.iter().sum::<u32>() as usize;
    let (mut exact, mut short) = (Arena::new(&rig.a, 300, bytes)?, Arena::new(&rig.a, 300, bytes - 1)?);
    extend.launch(&rig.a, 300, (&array, &mut exact)).and(extend.launch(&rig.a, 300, (&array, &mut short)))?;
    check_lists(&exact, &lengths, 1)?;
    fails!(short.download(), ErrorKind::Overflow { needed, capacity, .. } if (*capacity + 1..=bytes).contains(needed));
    fails!(short.used(), ErrorKind::Overflow { .. });
    short.reset(&rig.a)?;
    assert_eq!(short.used()?, 0);
    Ok(())
}

#[test]
fn build_grows_until_the_kernel_fits() -> Result<()> {
    let rig = Rig::new()?;
    let (extend, lengths, array) = lengths(&rig)?;
    let mut arena = Arena::new(&rig.a, 300, 16)?;
    for needs_growth in [true, false] {
        let mut launches = 0;
        arena.build(&rig.a, |arena| extend.launch(&rig.b, 300, (&array, arena)).map(|()| launches += 1))?;
        assert!((launches > 1) == needs_growth && launches < 12, "{launches}");
        check_lists(&arena, &lengths, 1)?;
    }
    fails!(
        arena.build(&rig.a, |arena| extend.launch(&rig.a, Shape::grid(0), (&array, arena))),
        ErrorKind::InvalidShape { .. }
    );
    Ok(())
}

#[test]
fn an_absurd_run_is_an_overflow_and_cannot_wrap_the_count() -> Result<()> {
    let rig = Rig::new()?;
    let ask_for = kernel::<(u64, Arena<Run<u64>>)>(&rig.gpu, ARENA_PTX, "ask_for")?;
    // Together these ask for 2^64 bytes.
    let mut arena = Arena::new(&rig.a, 1 << 16, 1024)?;
    ask_for.launch(&rig.a, 256, (u64::MAX, &mut arena))?;
    fails!(arena.used(), ErrorKind::Overflow { needed, .. } if *needed >= 1 << 48);
    let mut arena = Arena::new(&rig.a, 1, 1024)?;
    fails!(
        arena.build(&rig.a, |arena| ask_for.launch(&rig.a, 1, (1 << 61, arena))),
        ErrorKind::OutOfMemory { .. }
    );
    fails!(Arena::<Run<u8>>::new(&rig.a, 1, usize::MAX), ErrorKind::TooLarge { .. });
    fails!(Arena::<Run<u8>>::new(&rig.a, usize::MAX, 1), ErrorKind::TooLarge { .. });
    Ok(())
}

#[test]
fn a_kernel_reads_and_extends_what_the_host_has_built() -> Result<()> {
    let rig = Rig::new()?;
    let (extend, sum): (ExtendLists, SumLists) =
        (kernel(&rig.gpu, ARENA_PTX, "extend_lists")?, kernel(&rig.gpu, ARENA_PTX, "sum_lists")?);
    let mut host = HostArena::new(&rig.gpu, 2)?;
    for value in 1..=1000 {
        host.alloc_run(&[7_u8; 3]).and(host.alloc(Wide([0; 32])))?;
        host.roots_mut()[1] = host.alloc(Node { value, next: host.roots()[1] })?;
    }
    host.get_mut(host.roots()[1])?.unwrap().value = 0;
    let (mut arena, mut sums) =
        (Arena::from_host(&rig.a, &host, 3 * size_of::<Node>())?, DeviceArray::zeros(&rig.a, 2)?);
    drop(host);
    sum.launch(&rig.b, 2, (&arena, &mut sums))?;
    assert_eq!(sums.to_vec()?, [0, 499_500]);

    extend.launch(&rig.a, 2, (&DeviceArray::from_slice(&rig.a, &[2, 1])?, &mut arena))?;
    let host = arena.download()?;
    assert_eq!((values_of(&host, host.roots()[0])?, host.used()), (vec![1, 0], arena.capacity()));
    assert_eq!(values_of(&host, host.roots()[1])?[..3], [1 << 32, 0, 999]);
    Ok(())
}

#[test]
fn a_graph_keeps_its_arena_and_is_ordered_with_it() -> Result<()> {
    let rig = Rig::new()?;
    let (extend, lengths, array) = lengths(&rig)?;
    let mut arena = Arena::new(&rig.a, 300, MIB)?;
    let graph = Graph::record(&rig.gpu, |graph| graph.launch(&extend, 300, (&array, &mut arena)))?;
    rig.stall(&rig.b).and(graph.replay(&rig.b)).and(graph.replay(&rig.c))?;
    check_lists(&arena, &lengths, 2)?;
    let mut small = Arena::new(&rig.a, 300, 16)?;
    let overflows = Graph::record(&rig.gpu, |graph| graph.launch(&extend, 300, (&array, &mut small)))?;
    fails!(small.build(&rig.a, |_| overflows.replay(&rig.a)), ErrorKind::Overflow { .. });
    drop(arena);
    graph.replay(&rig.a).and(rig.a.synchronize())
}
