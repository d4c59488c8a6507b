//! The allocator against a model, and by the driver calls that it makes.

use std::ops::Range;

use gpumem::sim::Profile;

use crate::support::*;

/// Each of these waits for every kernel on the card, or may.
const DEVICE_WIDE: [&str; 8] = [
    "cuMemFree_v2",
    "cuMemFreeHost",
    "cuMemHostUnregister",
    "cuModuleLoadDataEx",
    "cuModuleUnload",
    "cuGraphExecDestroy",
    "cuStreamCreate",
    "cuCtxSynchronize",
];

fn profiles() -> [Profile; 2] {
    [Profile::default(), Profile::default().memory_pools(false).virtual_memory(false)]
}

#[test]
fn no_drop_poll_view_copy_or_small_allocation_waits_for_every_kernel() -> Result<()> {
    fn small_calls<K: Kind>(Rig { a, b, .. }: &Rig, large: Array<u8, K>) -> Result<()> {
        for len in [1, 5000, 100_000, 600_000] {
            let mut array = Array::<u8, K>::from_slice(a, &random(len))?;
            array.copy_from(b, &large.slice(..len))?;
            _ = (array.try_host().map(drop), a.is_idle()?);
            array.host_mut()?[0] = 3;
            assert_eq!(array.fetch::<1>(a, 0)?.wait()?, [3]);
            drop(MappedArray::pin(&a.device(), array.to_vec()?)?);
        }
        assert_eq!(large.to_vec()?, *large.host()?);
        Ok(())
    }
    for profile in profiles() {
        let rig @ Rig { a, gpu, .. } = &Rig::simulated(profile)?;
        let large = (DeviceArray::ones(a, 9 * MIB)?, MappedArray::ones(a, MIB)?, UnifiedArray::ones(a, MIB)?);
        // Every cache is now over its budget, and something of each kind waits to be freed.
        drop(DeviceArray::<u8>::unfilled(a, 520 * MIB)?.host()?);
        drop((MappedArray::<u8>::ones(a, 2 * MIB)?, UnifiedArray::<u8>::ones(a, 2 * MIB)?));
        drop((MappedArray::pin(gpu, vec![0_u8; MIB])?, gpu.load(PTX)?));
        a.synchronize()?;
        for kind in [MemoryKind::Device, MemoryKind::Mapped, MemoryKind::Unified] {
            gpu.set_cache_budget(kind, 0);
        }
        let (outcome, mut calls) = rig.simulator().calls_during(|| {
            small_calls(rig, large.0).and(small_calls(rig, large.1)).and(small_calls(rig, large.2))
        });
        calls.retain(|call| DEVICE_WIDE.contains(call));
        assert_eq!(calls, [""; 0]);
        outcome?;
    }
    Ok(())
}

#[test]
fn new_sizes_push_the_oldest_blocks_out_of_a_full_cache() -> Result<()> {
    for profile in profiles() {
        let rig @ Rig { a, gpu, .. } = &Rig::simulated(profile)?;
        gpu.set_cache_budget(MemoryKind::Mapped, 32 * MIB);
        let make = |bytes| MappedArray::<u8>::unfilled(a, bytes);
        drop((0..32).map(|_| make(MIB)).collect::<Result<Vec<_>>>()?);
        let laps = |count| {
            (0..count).try_for_each(|_| make(4 * MIB).map(drop).and_then(|()| make(6 * MIB).map(drop)))
        };
        laps(4)?;
        let (outcome, calls) = rig.simulator().calls_during(|| laps(10));
        assert_eq!(calls, [""; 0]);
        outcome?;
    }
    Ok(())
}

#[test]
fn stale_blocks_leave_room_for_sizes_that_never_recur() -> Result<()> {
    let rig @ Rig { a, gpu, .. } = &Rig::simulated(Profile::default())?;
    gpu.set_cache_budget(MemoryKind::Mapped, 32 * MIB);
    let make = |bytes| MappedArray::<u8>::unfilled(a, bytes);
    drop((0..300).map(|_| make(MIB / 8)).collect::<Result<Vec<_>>>()?);
    let laps = |laps: Range<usize>| laps.rev().try_for_each(|lap| make(3 * MIB + 4096 * lap).map(drop));
    laps(100..104)?;
    let (outcome, calls) = rig.simulator().calls_during(|| laps(0..100));
    assert!(!calls.contains(&"cuMemCreate"));
    outcome
}

#[test]
fn running_out_of_memory_unloads_dropped_modules() -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::simulated(Profile::default().memory(4 * MIB))?;
    drop(gpu.load(".version 8.0\n.target sm_70\n.address_size 64\n.global .b8 x[3000000];")?);
    DeviceArray::<u8>::zeros(a, 2 * MIB).map(drop)
}

/// A live array, whose first and last bytes hold `stamp`.
struct Stamped<K: Kind> {
    array: Array<u8, K>,
    stamp: u8,
}

impl<K: Kind> Stamped<K> {
    fn new(stream: &Stream, len: usize, stamp: u8) -> Result<Self> {
        let mut array = Array::unfilled(stream, len)?;
        array.slice_mut(..1).fill(stream, stamp)?;
        array.slice_mut(len - 1..).fill(stream, stamp)?;
        Ok(Self { array, stamp })
    }

    fn addresses(&self) -> Range<u64> {
        self.array.device_address()..self.array.device_address() + self.array.len() as u64
    }
}

/// The simulator reports a block that is reused or freed early, as a race or as a use after free, and a lost one as
/// a leak. With `fails`, driver calls fail at random, and one that would have freed memory may leak it.
fn run_model<K: Kind>(profile: Profile, seed: u64, fails: bool) -> Result<()> {
    const BUDGET: usize = 8 * MIB;
    let rig @ Rig { a, b, c, gpu, .. } = &Rig::simulated(profile.seed(seed))?;
    let usage = || gpu.memory_stats().map(|of| [of.device, of.mapped, of.unified][K::KIND as usize]);
    let (mut rng, mut live, mut hold) = (fastrand::Rng::with_seed(seed), Vec::<Stamped<K>>::new(), None);
    gpu.set_cache_budget(K::KIND, BUDGET);
    for step in 0..300 {
        let stream = [a, b, c][rng.usize(..3)];
        match rng.usize(..20) {
            // Without pools, a large allocation may free, and so would wait for a held stream.
            0 if gpu.info().memory_pools && K::KIND != MemoryKind::Unified => {
                hold = Some(rig.simulator().hold(a)?)
            }
            1 => hold = None,
            2..10 if !live.is_empty() => {
                let mut dropped = live.swap_remove(rng.usize(..live.len()));
                if hold.is_none() {
                    let ends = (
                        dropped.array.slice(..1).to_vec()?,
                        dropped.array.slice(dropped.array.len() - 1..).to_vec()?,
                    );
                    assert_eq!(ends, (vec![dropped.stamp], vec![dropped.stamp]), "seed {seed}");
                }
                // A late write, which the block's next owner must not meet.
                dropped.array.slice_mut(..1).fill(stream, 0)?;
            }
            _ => {
                let len =
                    if rng.bool() { 600_000 * rng.usize(1..4) } else { (22.0 * rng.f64()).exp2() as usize };
                let fails_now = fails && rng.usize(..3) == 0;
                let (before, doomed) = (rig.simulator().call_count(), rng.u64(..20));
                if fails_now {
                    rig.allow_leaks();
                    rig.simulator().fail_call(doomed);
                }
                let made = Stamped::<K>::new(stream, len, step as u8 | 1);
                while fails_now && rig.simulator().call_count() <= before + doomed {
                    _ = gpu.free_memory();
                }
                let Ok(new) = made.inspect_err(|error| assert!(fails_now, "seed {seed}: {error}")) else {
                    continue;
                };
                let Range { start, end } = new.addresses();
                assert!(live.iter().all(|old| old.addresses().end <= start || end <= old.addresses().start));
                live.push(new);
            }
        }
        assert_eq!(usage()?.in_use, live.iter().map(|it| it.array.len()).sum(), "seed {seed}");
    }
    drop(hold);
    [a, b, c].into_iter().try_for_each(Stream::synchronize)?;
    // The bound of docs/memory.md, which holds after a large allocation.
    live.push(Stamped::new(a, 5 * MIB + 1, 1)?);
    let most = BUDGET + live.iter().map(|it| (4 * it.array.len()).max(2 * MIB)).sum::<usize>();
    assert!(fails || usage()?.held <= most, "seed {seed}: {:?}", usage()?);
    drop(live);
    gpu.trim_all()?;
    assert_eq!(usage()?.held, 0, "seed {seed}");
    Ok(())
}

fn random_sizes_streams_and_failures_match_the_model<K: Kind>() -> Result<()> {
    let mut runs = (0..6).flat_map(|seed| profiles().map(|profile| (profile, seed)));
    runs.try_for_each(|(profile, seed)| run_model::<K>(profile, seed, seed % 2 == 1))
}

for_each_kind! { random_sizes_streams_and_failures_match_the_model }

#[test]
fn small_advised_arrays_do_not_pile_up() -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::simulated(Profile::default())?;
    for _ in 0..600 {
        UnifiedArray::<u8>::unfilled(a, MIB / 2)?.advise(.., Advice::ReadMostly(true))?;
        assert!(gpu.memory_stats()?.unified.held <= 257 * MIB);
    }
    Ok(())
}

#[test]
fn a_growable_array_takes_its_piece_back_under_a_limit_and_survives_a_refused_resize() -> Result<()> {
    let rig @ Rig { a, gpu, .. } = &Rig::simulated(Profile::default().devices(2))?;
    gpu.set_memory_limit(MemoryKind::Device, Some(6 * MIB));
    gpu.wait_for_room(MemoryKind::Device, Some(std::time::Duration::ZERO));
    let (mut array, hold) = (GrowableArray::with_max_len(gpu, 4 * MIB)?, rig.simulator().hold(a)?);
    array.resize(a, 4 * MIB, 1_u8)?;
    array.clear();
    array.shrink_to_fit()?;
    array.resize(a, 4 * MIB, 2)?;
    drop(hold);
    fails!(array.resize(&rig.open(1)?.stream()?, 1, 3), ErrorKind::WrongDevice { .. });
    assert!(array.to_vec()? == vec![2; 4 * MIB]);
    Ok(())
}
