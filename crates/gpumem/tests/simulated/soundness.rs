//! The attempts of `tests/device/soundness` that leak, or need a device that can be closed.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use gpumem::collect::HostArena;
use gpumem::live::*;
use gpumem::sim::{Profile, Simulator};

use crate::support::*;

/// Whether `call` got as far as its `n`-th trace event, at which the subscriber panics.
///
/// Callers need a process of their own, because `tracing` caches for all threads who is listening.
fn unwinds_at_event(n: usize, call: impl FnOnce()) -> bool {
    let seen = AtomicUsize::new(0);
    let writer = move || {
        if seen.fetch_add(1, Ordering::Relaxed) == n {
            resume_unwind(Box::new(()));
        }
        std::io::sink()
    };
    let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE).with_writer(writer);
    catch_unwind(AssertUnwindSafe(|| tracing::subscriber::with_default(subscriber.finish(), call))).is_err()
}

#[test]
fn a_download_that_a_subscriber_unwinds_leaves_no_copy_in_flight() {
    in_own_process(&[], || {
        // Two chunks, on one thread.
        const BYTES: usize = 400 << 10;
        for n in 0.. {
            let rig @ Rig { a, .. } = &Rig::simulated(Profile::default())?;
            rig.allow_leaks();
            let mut x = DeviceArray::<u8>::ones(a, BYTES)?;
            if !unwinds_at_event(n, || drop(x.to_vec())) {
                assert!(n > 0);
                break;
            }
            x.fill(a, 2)?;
            assert!(x.to_vec()? == vec![2; BYTES]);
        }
        Ok(())
    });
}

#[test]
fn a_drop_that_a_subscriber_unwinds_does_not_release_an_owner_early() {
    in_own_process(&[], || {
        let rig @ Rig { a, .. } = &Rig::simulated(Profile::default())?;
        rig.allow_leaks();
        let memory = Arc::new(DeviceArray::<u32>::zeros(a, 4)?);
        // SAFETY: the owner keeps it alive, and only its fill on this stream has used it.
        let mut x = unsafe { DeviceArray::<u32>::from_raw(a, memory.device_address(), 4, memory.clone()) }?;
        let _hold = rig.simulator().hold(a)?;
        x.fill(a, 1)?;
        assert!(unwinds_at_event(0, || drop(x)));
        assert_eq!(Arc::strong_count(&memory), 2);
        Ok(())
    });
}

#[test]
fn an_upload_whose_wait_fails_twice_has_finished_with_its_slice() -> Result<()> {
    const WAIT: &str = "cuStreamSynchronize";
    let rig @ Rig { a, .. } = &Rig::simulated(Profile::default())?;
    let (simulator, mut x) = (rig.simulator(), DeviceArray::<u32>::from_slice(a, &[0; 4])?);
    // An upload to an array that is still in use is queued, and has no wait.
    a.synchronize()?;
    let mut upload = || simulator.calls_during(|| x.copy_from_slice(a, &[1; 4]));
    upload().0?;
    let first = upload().1.iter().position(|&call| call == WAIT).unwrap();
    simulator.fail_call(first as u64);
    simulator.fail_call(first as u64 + 1);
    let (outcome, calls) = upload();
    fails!(outcome, ErrorKind::Driver { .. });
    assert_eq!(calls[first..][..2], [WAIT; 2]);
    // This races with the copy, unless that is over.
    x.fill(a, 2)?;
    assert_eq!(x.to_vec()?, [2; 4]);
    Ok(())
}

#[test]
fn a_forgotten_handle_does_not_hide_its_kernel() -> Result<()> {
    let rig @ Rig { a, gpu, .. } = &Rig::simulated(Profile::default())?;
    rig.allow_leaks();
    let module = gpu.load(include_str!("../device/cuda/live.ptx"))?;
    // SAFETY: it has this signature, and checks every index.
    let wait = unsafe { module.kernel::<(Live<u32>, InOut<u32>)>("wait_for_flag") }?;
    let (flag, mut outcome) = (LiveArray::zeros(a, 1)?, MappedArray::zeros(a, 1)?);
    std::mem::forget(wait.spawn(Shape::grid(1).block(1), (&flag, &mut outcome))?);
    fails!(outcome.host(), ErrorKind::Busy { .. });
    let address = outcome.device_address();
    drop(outcome);
    assert_ne!(MappedArray::<u32>::zeros(a, 1)?.device_address(), address);
    Ok(())
}

#[test]
fn a_device_does_not_close_under_anything_that_reaches_its_memory() -> Result<()> {
    type Holder = fn(&Stream) -> Result<Box<dyn std::any::Any>>;
    let holders: [Holder; 7] = [
        |stream| Ok(Box::new(HostArena::<u32>::new(&stream.device(), 1)?)),
        |stream| Ok(Box::new(LiveArray::<u32>::zeros(stream, 1)?)),
        |stream| Ok(Box::new(snapshots::<u32>(stream, 1)?.0)),
        |stream| Ok(Box::new(finished_ranges::<u32>(stream, 1, 1)?.1)),
        |stream| Ok(Box::new(reply::<u32>(stream)?.1)),
        |stream| Ok(Box::new(DeviceArray::<u32>::zeros(stream, 1)?.into_dlpack(stream, &[1])?)),
        |stream| {
            let mut x = DeviceArray::<u32>::zeros(stream, 1)?;
            Ok(Box::new(Graph::record(&stream.device(), |g| g.fill(&mut x, 1))?))
        },
    ];
    let simulator = Simulator::new(Profile::default());
    for make in holders {
        let holder = make(&simulator.open(0)?.stream()?)?;
        fails!(simulator.open(0)?.close(), ErrorKind::InvalidInput { .. });
        drop(holder);
        simulator.open(0)?.close()?;
    }
    assert_eq!(simulator.finish(), []);
    Ok(())
}

#[test]
fn a_replys_end_that_outlives_its_device_is_refused_by_the_next() -> Result<()> {
    let simulator = Simulator::new(Profile::default());
    let (reply_to, _) = reply::<u32>(&simulator.open(0)?.stream()?)?;
    simulator.open(0)?.close()?;
    {
        let gpu = simulator.open(0)?;
        let module = gpu.load(include_str!("../device/cuda/decide.ptx"))?;
        // SAFETY: it has this signature, and replies once.
        let echo = unsafe { module.kernel::<(u32, ReplyTo<u32>)>("echo_u32") }?;
        fails!(echo.launch(&gpu.stream()?, 1, (7, reply_to)), ErrorKind::WrongDevice { .. });
    }
    assert_eq!(simulator.finish(), []);
    Ok(())
}
