//! Following links on the host, whatever they hold.

use std::collections::HashSet;

use proptest::prelude::*;
use proptest::test_runner::{Config, TestRunner};

use super::*;

/// Forks `0..`, with these children by number. One that does not exist is null.
fn forks(gpu: &Device, edges: &[[usize; 2]]) -> Result<HostArena<Link<Fork>>> {
    let mut arena = HostArena::new(gpu, 1)?;
    let links = (0..edges.len() as u64)
        .map(|id| arena.alloc(Fork { id, ..Fork::zeroed() }))
        .collect::<Result<Vec<_>>>()?;
    for (&link, children) in links.iter().zip(edges) {
        let fork = arena.get_mut(link)?.unwrap();
        [fork.left, fork.right] = children.map(|child| links.get(child).copied().unwrap_or_default());
    }
    arena.roots_mut()[0] = links[0];
    Ok(arena)
}

fn preorder(arena: &HostArena<Link<Fork>>) -> Result<Vec<(usize, u64)>> {
    arena
        .tree(arena.roots()[0], |fork| [fork.left, fork.right])
        .map(|step| step.map(|(depth, fork)| (depth, fork.id)))
        .collect()
}

const NONE: usize = usize::MAX;

#[test]
fn a_tree_comes_in_preorder_and_a_shared_node_once() -> Result<()> {
    let rig = Rig::new()?;
    let arena = forks(&rig.gpu, &[[1, 2], [NONE, 3], [3, 4], [NONE; 2], [1, NONE]])?;
    assert_eq!(preorder(&arena)?, [(0, 0), (1, 1), (2, 3), (1, 2), (2, 4)]);
    // Followed naively, this has 2^100,000 paths and overflows the stack.
    let ladder: Vec<_> = (1..=100_000).map(|next| [next; 2]).collect();
    assert_eq!(preorder(&forks(&rig.gpu, &ladder)?)?.len(), 100_000);
    Ok(())
}

#[test]
fn a_cycle_of_any_length_behind_any_lead_is_an_error() -> Result<()> {
    let rig = Rig::new()?;
    for (len, back) in (1..20).flat_map(|len| (0..len).map(move |back| (len, back))) {
        let edges: Vec<_> = (1..len).chain([back]).map(|next| [NONE, next]).collect();
        let arena = forks(&rig.gpu, &edges)?;
        fails!(preorder(&arena), ErrorKind::Cycle { .. });
        let mut steps: Vec<_> = arena.list(arena.roots()[0], |fork| fork.right).collect();
        assert!((len + 1..=3 * len).contains(&steps.len()), "{} steps for {len} nodes", steps.len());
        fails!(steps.pop().unwrap(), ErrorKind::Cycle { .. });
    }
    Ok(())
}

#[test]
fn a_link_is_good_only_if_it_is_aligned_and_within_what_is_allocated() -> Result<()> {
    let rig = Rig::new()?;
    let mut arena = HostArena::<Link<u64>>::new(&rig.gpu, 1)?;
    let [first, _]: [u64; 2] = bytemuck::cast(arena.alloc_run(&[5_u64, 6])?);
    let get = |offset: u64| arena.get::<u64>(bytemuck::cast(offset));
    assert_eq!([get(0)?, get(first)?, get(first + 8)?], [None, Some(&5), Some(&6)]);
    for offset in [8, first - 8, first + 4, first + 16, u64::MAX - 7] {
        fails!(get(offset), ErrorKind::BadLink { .. });
    }
    for run in [[first, 3], [first, 1 << 61], [first, u64::MAX], [0, 1]] {
        fails!(arena.run::<u64>(bytemuck::cast(run)), ErrorKind::BadLink { .. });
    }
    fails!(arena.get::<()>(bytemuck::cast(first)), ErrorKind::InvalidInput { .. });
    Ok(())
}

/// Walks from a root in every way, and checks that each reference lies within `all`.
fn walk_all(arena: &HostArena<u8>, all: &[u64], [offset, len]: [u64; 2]) -> Result<(), TestCaseError> {
    fn is_inside<T>(all: &[u64], found: &[T]) -> bool {
        let (all, found) = (all.as_ptr_range(), found.as_ptr_range());
        found.is_empty()
            || all.start.addr() <= found.start.addr()
                && found.end.addr() <= all.end.addr()
                && found.start.is_aligned()
    }
    let is_fork = |fork: &Fork| is_inside(all, std::slice::from_ref(fork));
    let (root, most_steps) = (bytemuck::cast(offset), 3 * all.len() + 1);

    let list: Vec<_> = arena.list(root, |fork: &Fork| fork.left).take(most_steps + 1).collect();
    prop_assert!(list.len() <= most_steps && list.into_iter().flatten().all(is_fork));

    let by_run = |fork: &Fork| {
        arena.run::<Link<Fork>>(bytemuck::cast([fork.right, fork.left])).unwrap_or_default().iter().copied()
    };
    let trees: [Vec<_>; 2] = [
        arena.tree(root, |fork: &Fork| [fork.left, fork.right]).take(most_steps).collect(),
        arena.tree(root, by_run).take(most_steps).collect(),
    ];
    for tree in trees {
        let mut seen = HashSet::new();
        prop_assert!(tree.len() <= all.len() + 1);
        prop_assert!(
            tree.into_iter()
                .flatten()
                .all(|(_, fork)| is_fork(fork) && seen.insert(std::ptr::from_ref(fork)))
        );
    }

    prop_assert!(is_inside(all, arena.run::<[u8; 3]>(bytemuck::cast([offset, len])).unwrap_or_default()));
    prop_assert!(is_inside(all, arena.run::<Wide>(bytemuck::cast([offset, len])).unwrap_or_default()));
    Ok(())
}

#[test]
fn walking_arbitrary_bytes_never_panics_hangs_or_leaves_the_arena() -> Result<()> {
    let rig = Rig::new()?;
    // Random words would never be links, so most are near the arena, whose allocations begin at 256.
    let word = || {
        prop_oneof![
            12 => (32..70_u64).prop_map(|word| 8 * word),
            3 => 0..8_u64,
            2 => 0..800_u64,
            1 => any::<u64>(),
            1 => (0..64_u64).prop_map(|below| u64::MAX - below),
        ]
    };
    let arenas = (prop::collection::vec(word(), 0..60), [word(), word()]);
    // In a debug build the default generator takes most of the time.
    let rng_algorithm = proptest::test_runner::RngAlgorithm::XorShift;
    let config = Config { cases: 5000, failure_persistence: None, rng_algorithm, ..Config::default() };
    let outcome = TestRunner::new(config).run(&arenas, |(words, root)| {
        let mut arena = HostArena::new(&rig.gpu, 0)?;
        let all = arena.alloc_run(&words)?;
        walk_all(&arena, arena.run(all)?, root)
    });
    outcome.unwrap();
    Ok(())
}
