//! What safe code can do with `gpumem-core` directly, and what only that crate's API can set up.

use std::sync::Arc;
use std::time::Duration;

use gpumem_core::*;
use gpumem_sim::{Profile, Simulator};
use gpumem_sys::CUDA_ERROR_EXTERNAL_DEVICE;

use crate::support::fails;

fn with_a_stream(test: impl FnOnce(&Simulator, &Stream) -> Result<()>) -> Result<()> {
    let simulator = Simulator::new(Profile::default().deadlock_after(Duration::from_secs(3)));
    test(&simulator, &Stream::new(&Driver::new(simulator.table())?.open(0)?)?)?;
    assert_eq!(simulator.take_findings(), []);
    Ok(())
}

#[test]
fn a_slots_words_have_no_other_reference() -> Result<()> {
    with_a_stream(|_, stream| {
        let lease = stream.lease_slot()?;
        let region = lease.slot().region();
        assert!([Mode::Read, Mode::Write].iter().all(|&mode| HostBytes::if_quiet(region, mode).is_none()));
        fails!(stream.upload(&[1; 8], region.part(0..8)), ErrorKind::Locked);
        Ok(())
    })
}

#[test]
fn memory_that_another_device_keeps_from_being_pinned_does_not_end_the_context() -> Result<()> {
    with_a_stream(|simulator, stream| {
        let pin = || Buffer::pin(stream.device(), &mut vec![0_u8; 8]);
        let (_pinned, calls) = simulator.calls_during(pin);
        let register = calls.iter().position(|&call| call == "cuMemHostRegister_v2").unwrap();
        simulator.fail_call_with(register as u64, CUDA_ERROR_EXTERNAL_DEVICE);
        fails!(pin(), ErrorKind::Driver { code: 911, .. });
        pin().map(drop)
    })
}

/// This is the end of `with_cudarc::with_view`, after its closure has forgotten a loan.
#[test]
fn revoking_follows_a_forgotten_loan_and_waits_for_nothing_else() -> Result<()> {
    with_a_stream(|simulator, home| {
        let (borrower, unrelated) = (Stream::new(home.device())?, Stream::new(home.device())?);
        let memory = home.allocate_copy(MemoryKind::Device, &[1; 8])?;
        // SAFETY: the memory outlives the revoking, and has no other use until then.
        let buffer =
            Arc::new(unsafe { Buffer::wrap(home, MemoryKind::Device, memory.region().address(), 8) }?);
        std::mem::forget(Loan::begin(
            &borrower,
            Held { buffer: buffer.clone(), range: 0..8, mode: Mode::Write },
        )?);
        let (borrowers_work, _unrelated_work) =
            (simulator.hold(borrower.raw()), simulator.hold(unrelated.raw()));
        buffer.revoke();
        fails!(home.wait(Deadline::at_most(Duration::from_millis(50))), ErrorKind::TimedOut);
        drop(borrowers_work);
        home.wait(Deadline::Forever)
    })
}
