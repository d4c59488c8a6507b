//! The heap can be sized only before its first use, so on a card each of these needs a process.

use std::time::Duration;

use gpumem::heap::{self, HeapPtr};
use gpumem::live::Requests;

use super::*;

fn sized(bytes: usize) -> OpenOptions {
    OpenOptions::default().heap_size(bytes)
}

fn can_reserve(rig: &Rig, bytes: usize) -> Result<bool> {
    let (reserve, mut block): (Reserve, _) =
        (kernel(&rig.gpu, HEAP_PTX, "reserve")?, DeviceArray::zeros(&rig.a, 1)?);
    reserve.launch(&rig.a, 1, (bytes as u64, &mut block))?;
    let is_there = !block.to_vec()?[0].is_null();
    // SAFETY: it is null or from `malloc`, and unused.
    unsafe { heap::free_blocks(&rig.a, &mut block) }.map(|()| is_there)
}

#[test]
fn a_larger_heap_can_be_asked_for_at_the_start() {
    in_own_process(&[], || {
        let rig = Rig::new()?;
        fails!(rig.open_with(sized(1 << 50)), ErrorKind::OutOfMemory { .. });
        assert_eq!(rig.open_with(sized(64 * MIB))?, rig.gpu);
        assert!(rig.gpu.heap_size()? >= 64 * MIB && can_reserve(&rig, 40 * MIB)?);
        rig.open_with(sized(64 * MIB)).and(rig.open_with(sized(MIB))).map(drop)
    });
}

#[test]
fn a_late_change_is_a_clear_error() {
    in_own_process(&[], || {
        let rig = Rig::new()?;
        assert!(can_reserve(&rig, MIB)? && !can_reserve(&rig, 40 * MIB)?);
        let message =
            fails!(rig.open_with(sized(64 * MIB)), ErrorKind::HeapInUse { size, .. } if *size == 8 * MIB);
        assert!(message.contains("before"), "{message}");
        assert!(can_reserve(&rig, MIB)?);
        Ok(())
    });
}

#[test]
fn the_first_malloc_printf_assert_export_and_free_do_not_wait_for_a_service() {
    in_own_process(&[], || {
        let rig @ Rig { a, .. } = &Rig::new()?;
        let triple = kernel::<(Requests<u32, u32>,)>(&rig.gpu, include_str!("../cuda/decide.ptx"), "triple")?;
        let make = kernel::<(InOut<HeapPtr<Fork>>,)>(&rig.gpu, HEAP_PTX, "make_forks")?;
        let printers =
            ["complain_unless", "insist_on"].map(|name| kernel::<(u32,)>(&rig.gpu, HEAP_PTX, name));
        let mut forks = DeviceArray::zeros(a, 3)?;
        let mut service =
            Service::start(&triple, Shape::grid(1).block(1), Duration::from_secs(3), |requests| (requests,))?;
        make.launch(a, 3, (&mut forks,))?;
        printers.into_iter().try_for_each(|printer| printer?.launch(a, 1, (1,)))?;
        // SAFETY: they are from `new`, and their writer wrote the table.
        unsafe {
            assert_eq!(heap::export_linked(a, &forks, |fork| [&fork.left])?.used()?, 3 * size_of::<Fork>());
            heap::free_blocks(a, &mut forks)?;
        }
        fails!(rig.open_with(sized(64 * MIB)), ErrorKind::Busy { .. });
        assert_eq!(service.call(1)?, 3);
        service.shutdown()
    });
}
