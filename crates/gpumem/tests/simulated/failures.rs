//! Driver calls that fail, and processes that fork.

use gpumem::sim::Profile;

use crate::support::*;

/// Uses every path between the host and the card, and checks what arrives.
fn round_trip(Rig { a, b, add, gpu, .. }: &Rig) -> Result<()> {
    let x = DeviceArray::from_slice(a, &[1, 2])?;
    let mut y = MappedArray::pin(gpu, vec![0; 2])?;
    add.launch(b, Shape::grid(1).block(2), (&x, &mut y, 10))?;
    let mut z = DeviceArray::from_array(a, &y)?;
    z.host_mut()?[0] += 100;
    assert_eq!(z.to_vec()?, [111, 12]);
    drop((x, y, z));
    gpu.trim()
}

#[test]
fn any_one_call_may_fail_without_wrong_data_or_a_race() -> Result<()> {
    let mut errors = 0;
    for n in 0.. {
        let rig = Rig::simulated(Profile::default())?;
        rig.allow_leaks();
        let doomed = rig.simulator().call_count() + n;
        rig.simulator().fail_call(n);
        if let Err(error) = round_trip(&rig) {
            assert!(
                matches!(error.kind(), ErrorKind::Driver { .. } | ErrorKind::WriteBackFailed { .. }),
                "{error}"
            );
            errors += 1;
        }
        if rig.simulator().call_count() <= doomed {
            break;
        }
    }
    assert!(errors > 30);
    Ok(())
}

#[test]
fn a_failed_write_back_is_not_silent() -> Result<()> {
    let rig @ Rig { a, .. } = &Rig::simulated(Profile::default())?;
    let mut array = DeviceArray::<u8>::ones(a, 2)?;

    let mut view = array.host_mut()?;
    view[0] = 7;
    rig.simulator().fail_call(0);
    fails!(view.commit(), ErrorKind::Driver { .. });
    assert_eq!(array.to_vec()?, [1, 1]);

    let view = array.host_mut()?;
    rig.simulator().fail_call(0);
    drop(view);
    fails!(array.to_vec(), ErrorKind::WriteBackFailed { .. });
    fails!(array.fill(a, 0), ErrorKind::WriteBackFailed { .. });
    drop(array);
    assert_eq!(DeviceArray::<u8>::zeros(a, 2)?.to_vec()?, [0, 0]);
    Ok(())
}

#[cfg(unix)]
#[test]
fn a_forked_child_gets_errors_and_makes_no_driver_call() {
    in_own_process(&[], || {
        let rig @ Rig { a, add, gpu, .. } = &Rig::simulated(Profile::default())?;
        let (x, mut y, stream) = (DeviceArray::ones(a, 2)?, MappedArray::zeros(a, 2)?, gpu.stream()?);
        y.host()?;
        // SAFETY: the child takes no lock that another thread could hold, and leaves by `_exit`.
        let child = unsafe { libc::fork() };
        if child == 0 {
            let before = rig.simulator().call_count();
            let uses = [
                y.host().map(drop),
                x.to_vec().map(drop),
                add.launch(a, 2, (&x, &mut y, 0)),
                a.synchronize(),
                gpu.trim(),
            ];
            let refused = uses.iter().all(|outcome| {
                outcome.as_ref().is_err_and(|error| matches!(error.kind(), ErrorKind::Forked))
            });
            drop((x, y, stream));
            // SAFETY: it has no requirements.
            unsafe {
                libc::_exit(i32::from(!refused) + 2 * i32::from(rig.simulator().call_count() != before))
            };
        }
        let mut status = -1;
        // SAFETY: the pointer is valid.
        assert_eq!((unsafe { libc::waitpid(child, &mut status, 0) }, status), (child, 0));
        add.launch(&stream, 2, (&x, &mut y, 1))?;
        assert_eq!(*y.host()?, [2, 2]);
        Ok(())
    });
}
