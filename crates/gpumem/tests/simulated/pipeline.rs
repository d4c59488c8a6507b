//! A pipeline on a small card, with bad input, and with driver calls that fail.

use gpumem::sim::Profile;

use crate::support::*;

fn copy(stream: &Stream, from: &Slice<u8>, to: &mut Slice<u8>, _start: usize) -> Result<()> {
    to.copy_from(stream, from)
}

#[test]
fn data_larger_than_the_card_passes_through_six_chunks() -> Result<()> {
    const CHUNK: usize = MIB / 2;
    let Rig { gpu, a, .. } = &Rig::simulated(Profile::default().memory(8 * MIB))?;
    let input = random::<u8>(32 * MIB + 5);
    let (mut mapped, mut output) = (MappedArray::unfilled(a, input.len())?, vec![0; input.len()]);
    pipeline(gpu, &input, &mut mapped, CHUNK, copy)?;
    pipeline(gpu, &mapped, &mut output, CHUNK, copy)?;
    assert!(input == output);
    let usage = gpu.memory_stats()?.device;
    assert_eq!((usage.peak, usage.in_use), (6 * CHUNK, 0));
    fails!(pipeline(gpu, &input, &mut output, 4 * MIB, copy), ErrorKind::OutOfMemory { .. });
    Ok(())
}

#[test]
fn bad_or_empty_input_makes_no_driver_call() -> Result<()> {
    let rig @ Rig { gpu, .. } = &Rig::simulated(Profile::default())?;
    let (empty, calls) = rig.simulator().calls_during(|| {
        fails!(pipeline(gpu, &[0; 3], &mut [0; 2], 1, copy), ErrorKind::LengthMismatch { from: 3, to: 2 });
        fails!(pipeline(gpu, &[0; 3], &mut [0; 3], 0, copy), ErrorKind::InvalidInput { .. });
        fails!(pipeline(gpu, &[], &mut [], 0, copy), ErrorKind::InvalidInput { .. });
        pipeline(gpu, &[], &mut [], 1, copy)
    });
    assert!(calls.is_empty(), "{calls:?}");
    empty
}

#[test]
fn an_end_on_another_device_is_refused() -> Result<()> {
    let rig @ Rig { gpu, .. } = &Rig::simulated(Profile::default().devices(2))?;
    let mut foreign = MappedArray::zeros(&rig.open(1)?.stream()?, 9)?;
    fails!(pipeline(gpu, &foreign, &mut [0; 9], 1, copy), ErrorKind::WrongDevice { .. });
    fails!(pipeline(gpu, &[1; 9], &mut foreign, 1, copy), ErrorKind::WrongDevice { .. });
    assert_eq!(*foreign.host()?, [0; 9]);
    Ok(())
}

#[test]
fn a_failed_call_gives_an_error_or_the_whole_output() -> Result<()> {
    let mut errors = 0;
    for n in (0..300).step_by(3) {
        let rig @ Rig { gpu, .. } = &Rig::simulated(Profile::default())?;
        rig.allow_leaks();
        let (input, mut output) = (random::<u8>(9), vec![0; 9]);
        rig.simulator().fail_call(n);
        match pipeline(gpu, &input, &mut output, 2, copy) {
            Ok(()) => assert_eq!(input, output),
            Err(error) => {
                assert!(matches!(error.kind(), ErrorKind::Driver { .. }), "{error}");
                errors += 1;
            }
        }
    }
    assert!(errors > 10);
    Ok(())
}
