//! Arrays over foreign memory, and adopted streams.

use super::*;

fn foreign_memory_is_ordered_like_our_own<K: Kind>() -> Result<()> {
    let rig = Rig::new()?;
    let other = OtherLibrary::beside(&rig.gpu);
    let falls_back = K::KIND == MemoryKind::Unified && !rig.gpu.info().concurrent_managed_access;
    let (address, theirs) = (
        other.allocate(if falls_back { MemoryKind::Mapped } else { K::KIND }, 100),
        other.adopted_stream(&rig.gpu)?,
    );
    let (owner, release) = owner();
    rig.stall(&theirs)?;
    // SAFETY: the memory outlives the owner, and this fill is its only other use.
    let mut array = unsafe {
        other.fill(theirs.as_raw(), address, 100, 7);
        Array::<u32, K>::from_raw(&theirs, address + 40, 90, owner)?
    };
    assert_eq!(array.device_address(), address + 40);
    let copy = DeviceArray::from_array(&rig.a, &array)?;
    rig.add.launch(&rig.b, 90, (&copy, &mut array, 1))?;
    assert_eq!(*array.host()?, [8; 90]);
    assert!(!release.has_happened());
    drop((array, theirs));
    release.wait();
    Ok(())
}

for_each_kind!(foreign_memory_is_ordered_like_our_own);

#[test]
fn a_wrong_pointer_is_refused_with_the_reason_and_its_owner_is_given_back() -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::new()?;
    let (other, apart, on_host) = (OtherLibrary::beside(gpu), OtherLibrary::apart_from(gpu), [0_u32; 64]);
    let before = gpu.live_allocations()?;
    let [on_card, pinned] = [MemoryKind::Device, MemoryKind::Mapped].map(|kind| other.allocate(kind, 64));
    let wrap = |address: u64, len| {
        // SAFETY: each is refused.
        unsafe { DeviceArray::<u32>::from_raw(a, address, len, "owner") }
            .inspect_err(|refused| assert_eq!(refused.value, "owner"))
    };

    assert!(
        fails!(wrap(on_host.as_ptr() as u64, 1), ErrorKind::WrongMemory { .. }).contains("ordinary host")
    );
    assert!(fails!(wrap(pinned, 1), ErrorKind::WrongMemory { .. }).contains("pinned host"));
    fails!(wrap(0, 1), ErrorKind::WrongMemory { .. });
    assert!(
        fails!(wrap(apart.allocate(MemoryKind::Device, 64), 1), ErrorKind::WrongDevice { .. })
            .contains("another context")
    );
    fails!(wrap(on_card + 16, 61), ErrorKind::BeyondAllocation { bytes: 244, available: 240, .. });
    fails!(wrap(on_card + 2, 1), ErrorKind::Misaligned { .. });
    fails!(wrap(on_card, usize::MAX), ErrorKind::TooLarge { .. });
    // SAFETY: it is refused.
    fails!(unsafe { MappedArray::<u32>::from_raw(a, on_card, 1, ()) }, ErrorKind::WrongMemory { .. });
    assert_eq!(wrap(0, 0)?.to_vec()?, []);
    assert_eq!(gpu.live_allocations()?, before);
    Ok(())
}

#[test]
fn memory_from_a_pool_and_a_pinned_vector_can_be_wrapped() -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::new()?;
    let (pooled, pinned) = (DeviceArray::<u32>::ones(a, 64)?, MappedArray::pin(gpu, vec![2_u32; 64])?);
    let addresses = [pooled.device_address(), pinned.device_address()];
    // SAFETY: each owner is the memory's own array, whose one use is on that stream.
    let (pooled, pinned) = unsafe {
        fails!(
            DeviceArray::<u32>::from_raw(a, addresses[0], 1 << 30, ()),
            ErrorKind::BeyondAllocation { .. }
        );
        (
            DeviceArray::<u32>::from_raw(a, addresses[0], 64, pooled)?,
            MappedArray::<u32>::from_raw(a, addresses[1] + 4, 63, pinned)?,
        )
    };
    assert_eq!((pooled.to_vec()?, &*pinned.host()?), (vec![1; 64], &[2; 63][..]));
    pooled.into_owner::<DeviceArray<u32>>()?;
    pinned.into_owner::<MappedArray<u32>>()?;
    Ok(())
}

#[test]
fn an_owner_that_is_given_back_is_ready_in_its_streams_order() -> Result<()> {
    let rig @ Rig { a, b, gpu, .. } = &Rig::new()?;
    let other = OtherLibrary::beside(gpu);
    let (address, theirs, mut seen) =
        (other.allocate(MemoryKind::Device, 8), other.adopted_stream(gpu)?, DeviceArray::zeros(a, 8)?);
    // SAFETY: the memory outlives the test's other values, and is used again only in that stream's order.
    let mut array = unsafe { DeviceArray::<u32>::from_raw(&theirs, address, 8, address) }?;
    let graph = Graph::record(gpu, |g| g.fill(&mut array, 5))?;
    rig.stall(b).and(graph.replay(b))?;
    let array = array.into_owner::<u64>().unwrap_err().value;
    drop(graph);
    let array = array.into_owner::<String>().unwrap_err().value;
    let address = array.into_owner::<u64>()?;
    // SAFETY: both have 8 words that this stream may use.
    unsafe { other.copy(theirs.as_raw(), seen.lend_mut(&theirs)?.as_mut_ptr(), address as *const u32, 8) };
    assert_eq!(seen.to_vec()?, [5; 8]);
    fails!(seen.into_owner::<u64>(), ErrorKind::InvalidInput { .. });
    Ok(())
}

#[test]
fn an_adopted_stream_counts_its_owners_work_and_is_let_go_with_ours_unfinished() -> Result<()> {
    let rig = Rig::new()?;
    let (other, (owner, release)) = (OtherLibrary::beside(&rig.gpu), owner());
    // SAFETY: it outlives the owner.
    let theirs = unsafe { Stream::adopt(&rig.gpu, other.stream.0, owner) }?;
    let pinned = other.allocate(MemoryKind::Mapped, 1);
    for value in [1, 2] {
        rig.stall(&other.adopted_stream(&rig.gpu)?)?;
        // SAFETY: only this uses the word, and it is read after the stream has finished.
        let seen = unsafe {
            other.fill(theirs.as_raw(), pinned, 1, value);
            if value == 1 { theirs.synchronize() } else { pollster::block_on(theirs.synchronize_async()) }?;
            (pinned as *const u32).read()
        };
        assert!(seen == value && theirs.is_idle()?);
    }

    rig.stall(&theirs)?;
    let array = MappedArray::filled(&theirs, 4, 9_u32)?;
    drop(theirs);
    assert!(release.has_happened());
    drop(other);
    assert_eq!(MappedArray::from_array(&rig.a, &array)?.to_vec()?, [9; 4]);
    Ok(())
}

#[test]
#[ignore = "the simulator has no default stream"]
fn the_legacy_default_stream_can_be_adopted() -> Result<()> {
    let rig = Rig::new()?;
    for handle in [0, 1] {
        // SAFETY: it lives as long as the context.
        let default = unsafe { Stream::adopt(&rig.gpu, handle as *mut _, ()) }?;
        rig.stall(&default)?;
        assert_eq!(
            DeviceArray::from_array(&rig.a, &DeviceArray::filled(&default, 3, handle)?)?.to_vec()?,
            [handle; 3]
        );
    }
    Ok(())
}
