//! Caches, limits and statistics.

use crate::support::*;

for_each_kind! {
    statistics_follow_an_array_until_it_is_trimmed,
    a_dropped_block_is_reused_on_its_stream,
    a_limit_refuses_exactly_what_passes_it,
    the_cache_keeps_to_its_budget,
}

fn usage<K: Kind>(gpu: &Device) -> Result<MemoryUsage> {
    let stats = gpu.memory_stats()?;
    Ok(match K::KIND {
        MemoryKind::Device => stats.device,
        MemoryKind::Mapped => stats.mapped,
        _ => stats.unified,
    })
}

fn statistics_follow_an_array_until_it_is_trimmed<K: Kind>() -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::new()?;
    let array = Array::<u32, K>::zeros(a, MIB + 1)?;
    let alive = usage::<K>(gpu)?;
    assert!(alive.in_use == 4 * MIB + 4 && alive.peak >= alive.in_use, "{alive:?}");
    drop(array);
    let dropped = usage::<K>(gpu)?;
    assert!(
        dropped.in_use == 0 && dropped.cached >= alive.in_use && dropped.peak == alive.peak,
        "{dropped:?}"
    );
    gpu.trim()?;
    assert_eq!(usage::<K>(gpu)?.cached, 0);
    Ok(())
}

fn a_dropped_block_is_reused_on_its_stream<K: Kind>() -> Result<()> {
    let rig @ Rig { a, .. } = &Rig::new()?;
    rig.stall(a)?;
    let address = Array::<u8, K>::ones(a, MIB)?.device_address();
    let next = Array::<u8, K>::zeros(a, MIB)?;
    assert_eq!(next.device_address(), address);
    assert!(next.host()?.iter().all(|&byte| byte == 0));
    Ok(())
}

fn a_limit_refuses_exactly_what_passes_it<K: Kind>() -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::new()?;
    gpu.set_memory_limit(K::KIND, Some(1_000_000));
    let first = Array::<u8, K>::from_slice(a, &random(600_000))?;
    fails!(Array::<u8, K>::zeros(a, 400_001), ErrorKind::OverLimit { in_use: 600_000, limit: 1_000_000, .. });
    drop((Array::<u8, K>::zeros(a, 400_000)?, first));
    Array::<u8, K>::zeros(a, 1_000_000)?;
    gpu.set_memory_limit(K::KIND, None);
    Array::<u8, K>::zeros(a, 1_000_001).map(drop)
}

fn the_cache_keeps_to_its_budget<K: Kind>() -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::new()?;
    gpu.set_cache_budget(K::KIND, 0);
    for size in 1..=10 {
        drop(Array::<u8, K>::zeros(a, size * MIB)?);
        a.synchronize()?;
    }
    gpu.set_cache_budget(K::KIND, 256 * MIB);
    // Without eviction it would be 55. The driver's own pool grows by 32 MiB at a time.
    let most = if K::KIND == MemoryKind::Device { 32 } else { 10 };
    assert!(usage::<K>(gpu)?.cached <= most * MIB);
    Ok(())
}

#[test]
fn a_refused_vec_comes_back() -> Result<()> {
    let Rig { gpu, .. } = &Rig::new()?;
    gpu.set_memory_limit(MemoryKind::Mapped, Some(2));
    let rejected = MappedArray::pin(gpu, vec![1_u8, 2, 3]).unwrap_err();
    gpu.set_memory_limit(MemoryKind::Mapped, None);
    assert!(matches!(rejected.error.kind(), ErrorKind::OverLimit { .. }));
    assert_eq!(rejected.value, [1, 2, 3]);
    Ok(())
}
