//! A kernel's fault ends CUDA for its process, so each test has its own.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::support::*;

#[test]
fn a_failed_bounds_check_names_the_index_and_the_length() {
    in_own_process(&[], || {
        let Rig { a, add, .. } = &Rig::new()?;
        let (short, mut long) = (DeviceArray::ones(a, 1000)?, MappedArray::zeros(a, 100_000)?);
        add.launch(a, long.len(), (&short, &mut long, 1))?;
        let message = fails!(
            long.host(),
            ErrorKind::Fault { out_of_bounds: Some(OutOfBounds { index: 1000..100_000, len: 1000, .. }), .. }
        );
        assert!(message.contains("out of bounds for length 1000"), "{message}");
        Ok(())
    });
}

#[test]
fn the_first_fault_is_kept_and_unwinding_is_quiet() {
    in_own_process(&[], || {
        let rig = Rig::new()?;
        let Rig { a, b, gpu, module, .. } = &rig;
        let (mut on_card, idle) = (DeviceArray::<u8>::ones(a, 8)?, MappedArray::from_slice(a, &[1_u8])?);
        let others = (UnifiedArray::<u8>::ones(b, 8)?, MappedArray::pin(gpu, vec![1_u8])?);
        let unwritten = on_card.host_mut()?;
        // SAFETY: it has no parameters, and touches nothing.
        unsafe { module.kernel::<()>("give_up") }?.launch(a, 1, ())?;

        let first = a.synchronize().unwrap_err();
        let &ErrorKind::Fault { code: first, out_of_bounds: None, .. } = first.kind() else {
            panic!("{first}")
        };
        let later = [
            idle.host().map(drop),
            others.0.to_vec().map(drop),
            b.is_idle().map(drop),
            gpu.trim(),
            gpu.stream().map(drop),
        ];
        for outcome in later {
            fails!(outcome, ErrorKind::Fault { code, .. } if *code == first);
        }
        let unwound = catch_unwind(AssertUnwindSafe(|| {
            let _alive = (unwritten, idle, others, rig);
            panic!("the only panic");
        }));
        assert_eq!(unwound.unwrap_err().downcast_ref(), Some(&"the only panic"));
        Ok(())
    });
}
