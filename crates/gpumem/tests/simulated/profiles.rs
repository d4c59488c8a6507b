//! Machines other than a roomy modern card.

use gpumem::sim::Profile;

use crate::support::*;

#[test]
fn without_concurrent_managed_access_unified_arrays_are_mapped() -> Result<()> {
    let rig @ Rig { a, add, .. } = &Rig::simulated(Profile::default().concurrent_managed_access(false))?;
    let (outcome, calls) = rig.simulator().calls_during(|| -> Result<()> {
        let (mut x, mut y) = (UnifiedArray::<u32>::ones(a, 2)?, UnifiedArray::zeros(a, 2)?);
        x.prefetch(a, .., Location::Device).and(x.advise(.., Advice::ReadMostly(true)))?;
        let mut view = x.host_mut()?;
        let gate = rig.hold(a)?;
        add.launch(a, 2, (&DeviceArray::ones(a, 2)?, &mut y, 1))?;
        view[0] = 5;
        gate.open()?;
        assert_eq!((&*view, &*y.host()?), (&[5, 1][..], &[2, 2][..]));
        Ok(())
    });
    assert!(!calls.contains(&"cuMemAllocManaged"));
    outcome
}

#[test]
fn without_pools_device_memory_is_plain_and_drops_still_do_not_wait() -> Result<()> {
    let rig @ Rig { a, .. } = &Rig::simulated(Profile::default().memory_pools(false))?;
    let hold = rig.simulator().hold(a)?;
    let (copy, calls) = rig.simulator().calls_during(|| DeviceArray::<u8>::ones(a, 3)?.try_clone(a));
    drop(hold);
    assert!(calls.contains(&"cuMemAlloc_v2") && !calls.contains(&"cuMemFree_v2"));
    assert_eq!(copy?.to_vec()?, [1; 3]);
    Ok(())
}

#[test]
fn an_array_is_freed_in_its_own_context() -> Result<()> {
    let rig @ Rig { a, gpu, .. } = &Rig::simulated(Profile::default().devices(2).memory_pools(false))?;
    let (free, first) = (gpu.free_memory()?, DeviceArray::<u8>::ones(a, MIB)?);
    let other = rig.open(1)?;
    assert_eq!(DeviceArray::<u8>::ones(&other.stream()?, 2)?.to_vec()?, [1; 2]);
    assert!(other != *gpu && rig.open(0)? == *gpu);
    drop((other, first));
    gpu.trim()?;
    assert_eq!(gpu.free_memory()?, free);
    Ok(())
}

#[test]
fn a_driver_without_a_card_is_named() {
    let simulator = sim::Simulator::new(Profile::default().devices(0));
    fails!(simulator.open(0), ErrorKind::NoDevice { origin, count: 0, .. } if origin == "the simulator");
}

#[test]
fn a_driver_before_cuda_12_is_refused() {
    let message = fails!(
        sim::Simulator::new(Profile::default().driver_version(11, 8)).open(0),
        ErrorKind::NoDriver { .. }
    );
    assert!(message.contains("11.8") && message.contains("12.0"), "{message}");
}

#[test]
fn an_old_driver_fails_only_what_needs_a_newer_one() -> Result<()> {
    let Rig { a, gpu, add, .. } = &Rig::simulated(Profile::default().driver_version(12, 2))?;
    // SAFETY: it is refused before the driver sees it.
    let message = fails!(unsafe { gpu.load_binary(b"\x7fELF") }, ErrorKind::OldDriver { .. });
    assert!(message.contains("12.4") && message.contains("12.2"), "{message}");

    let mut y = DeviceArray::zeros(a, 1)?;
    add.launch(a, 1, (&DeviceArray::ones(a, 1)?, &mut y, 1))?;
    assert_eq!(y.to_vec()?, [2]);
    Ok(())
}

#[test]
fn the_cache_is_reclaimed_before_memory_runs_out() -> Result<()> {
    for pools in [true, false] {
        let rig @ Rig { a, b, .. } =
            &Rig::simulated(Profile::default().memory(10 * MIB).memory_pools(pools))?;
        rig.stall(a)?;
        drop(DeviceArray::<u8>::ones(a, 7 * MIB)?);
        let larger = DeviceArray::<u8>::zeros(b, 8 * MIB)?;
        fails!(DeviceArray::<u8>::zeros(b, 3 * MIB), ErrorKind::OutOfMemory { bytes } if *bytes == 3 * MIB);
        assert!(larger.host()?.iter().all(|&byte| byte == 0));
    }
    Ok(())
}

#[test]
fn untouched_unified_memory_counts_against_the_card() -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::simulated(Profile::default().memory(10 * MIB))?;
    let empty = gpu.free_memory()?;
    let (_on_card, _untouched) =
        (DeviceArray::<u8>::unfilled(a, 3 * MIB)?, UnifiedArray::<u8>::unfilled(a, 4 * MIB)?);
    fails!(UnifiedArray::<u8>::unfilled(a, 4 * MIB), ErrorKind::Oversubscribed { total, free, .. } if (*total, *free) == (8 * MIB, empty - 3 * MIB));
    fails!(UnifiedArray::<u8>::unfilled(a, 1 << 50), ErrorKind::Oversubscribed { .. });
    drop(UnifiedArray::<u8>::unfilled(a, empty - 7 * MIB)?);

    gpu.allow_oversubscription(true);
    assert_eq!(UnifiedArray::<u8>::ones(a, 20 * MIB)?.host()?[20 * MIB - 1], 1);
    fails!(UnifiedArray::<u8>::unfilled(a, 1 << 50), ErrorKind::OutOfMemory { .. });
    fails!(MappedArray::<u8>::unfilled(a, 1 << 50), ErrorKind::OutOfMemory { .. });
    assert!(gpu.memory_stats()?.unified.peak < 30 * MIB);
    Ok(())
}

#[test]
fn unified_memory_that_is_on_the_card_counts_once() -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::simulated(Profile::default().memory(10 * MIB))?;
    let (empty, first) = (gpu.free_memory()?, UnifiedArray::<u8>::unfilled(a, 4 * MIB)?);
    first.prefetch(a, .., Location::Device)?;
    assert_eq!(gpu.free_memory()?, empty - 4 * MIB);
    let _second = UnifiedArray::<u8>::unfilled(a, 4 * MIB)?;
    fails!(UnifiedArray::<u8>::unfilled(a, 3 * MIB), ErrorKind::Oversubscribed { free, .. } if *free == empty);
    Ok(())
}

#[test]
fn the_page_cache_of_an_integrated_gpu_refuses_no_allocation() -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::simulated(Profile::default().memory(10 * MIB).integrated(true))?;
    assert!(gpu.free_memory()? < 3 * MIB);
    let _both = (DeviceArray::<u8>::zeros(a, 4 * MIB)?, UnifiedArray::<u8>::zeros(a, 4 * MIB)?);
    fails!(UnifiedArray::<u8>::unfilled(a, 7 * MIB), ErrorKind::Oversubscribed { .. });
    Ok(())
}

#[test]
fn a_copy_behind_a_held_stream_holds_up_those_that_share_its_queue() -> Result<()> {
    let rig @ Rig { a, b, .. } = &Rig::simulated(Profile::default().shared_copy_queues(1))?;
    let source = MappedArray::from_slice(a, &[1_u8])?;
    let hold = rig.simulator().hold(a)?;
    let (_first, second) = (DeviceArray::from_array(a, &source)?, DeviceArray::from_array(b, &source)?);
    fails!(b.synchronize_timeout(std::time::Duration::from_millis(50)), ErrorKind::TimedOut);
    drop(hold);
    assert_eq!(second.to_vec()?, [1]);
    Ok(())
}

#[test]
fn a_modules_variables_count_against_the_card() -> Result<()> {
    let rig = Rig::simulated(Profile::default().memory(MIB))?;
    let ptx = ".version 8.0\n.target sm_70\n.address_size 64\n.global .b8 x[600000];";
    let first = rig.gpu.load(ptx)?;
    assert!(fails!(rig.gpu.load(ptx), ErrorKind::Driver { .. }).contains("OUT_OF_MEMORY"));
    drop(first);
    rig.gpu.load(ptx).map(drop)
}

#[test]
fn an_absurd_number_of_cards_is_cut_down() {
    let simulator = sim::Simulator::new(Profile::default().devices(usize::MAX));
    fails!(simulator.open(64), ErrorKind::NoDevice { count: 64, .. });
}

#[test]
fn a_kernel_can_print_while_the_host_holds_stdout() {
    in_own_process(&[], || {
        let Rig { a, gpu, .. } = &Rig::simulated(Profile::default())?;
        // SAFETY: it has this signature, and only prints.
        let complain = unsafe {
            gpu.load(include_str!("../device/cuda/heap.ptx"))?.kernel::<(u32,)>("complain_unless")
        }?;
        let _stdout = std::io::stdout().lock();
        complain.launch(a, Shape::grid(1).block(1), (0,))?;
        a.synchronize().and_then(|()| a.is_idle()).map(|is_idle| assert!(is_idle))
    });
}
