//! Chunks through upload, kernel and download.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::support::*;

for_each_kind!(every_pair_of_ends_gets_every_chunk);

/// Adds each chunk's start to its elements, and checks that the chunks come in order.
fn add_starts<'a>(
    rig: &Rig,
    input: impl Into<PipelineInput<'a, u32>>,
    output: impl Into<PipelineOutput<'a, u32>>,
    chunk_len: usize,
) -> Result<()> {
    let mut next = 0;
    pipeline(&rig.gpu, input, output, chunk_len, |stream, x, y, start| {
        assert_eq!((start, x.len()), (next, y.len()));
        next += x.len();
        rig.add.launch(stream, x.len(), (x, y, start as u32))
    })
}

fn every_pair_of_ends_gets_every_chunk<K: Kind>() -> Result<()> {
    let rig @ Rig { a, .. } = &Rig::new()?;
    for (len, chunk_len) in [(0, 4), (1, 1), (5, usize::MAX), (14, 7), (9, 1), (1001, 97)] {
        let data = random::<u32>(len);
        let expected: Vec<_> =
            data.iter().enumerate().map(|(i, x)| x.wrapping_add((i - i % chunk_len) as u32)).collect();
        let array = Array::<u32, K>::from_slice(a, &data)?;
        let (mut vecs, mut arrays) =
            ([vec![0; len], vec![0; len]], [Array::<u32, K>::zeros(a, len)?, Array::zeros(a, len)?]);
        add_starts(rig, &data, &mut vecs[0], chunk_len)?;
        add_starts(rig, &array, &mut vecs[1][..], chunk_len)?;
        add_starts(rig, &data[..], &mut arrays[0], chunk_len)?;
        add_starts(rig, &*array, &mut *arrays[1], chunk_len)?;
        for output in vecs.into_iter().chain([arrays[0].to_vec()?, arrays[1].to_vec()?]) {
            assert_eq!(output, expected, "{len} in chunks of {chunk_len}");
        }
    }
    Ok(())
}

#[test]
fn views_are_ends_and_have_arrived_on_return() -> Result<()> {
    let rig @ Rig { a, .. } = &Rig::new()?;
    let mut array = MappedArray::from_slice(a, &[1, 2, 3, 0, 0, 0, 9])?;
    let (front, mut back) = array.split_at_mut(3)?;
    add_starts(rig, &front, &mut back.slice_mut(..3), 2)?;
    assert_eq!(*array.try_host_mut()?, [1, 2, 3, 1, 2, 5, 9]);
    Ok(())
}

#[test]
fn the_output_may_have_another_element_type() -> Result<()> {
    let Rig { gpu, .. } = &Rig::new()?;
    let mut output = [0_u64; 5];
    pipeline(gpu, &[1_u8, 2, 3, 4, 5], &mut output, 2, |stream, x, y, _| {
        y.fill(stream, x.to_vec()?.into_iter().map(u64::from).sum())
    })?;
    assert_eq!(output, [3, 3, 7, 7, 5]);
    Ok(())
}

#[test]
fn chunks_that_many_threads_copy_arrive_whole() -> Result<()> {
    let Rig { gpu, .. } = &Rig::new()?;
    let (input, mut output) = (random::<u8>(40 * MIB + 3), vec![0; 40 * MIB + 3]);
    pipeline(gpu, &input, &mut output, 9 * MIB + 1, |stream, x, y, _| y.copy_from(stream, x))?;
    assert!(input == output);
    Ok(())
}

#[test]
fn an_error_in_the_closure_keeps_earlier_chunks_and_leaves_the_rest() -> Result<()> {
    let Rig { gpu, a, add, .. } = &Rig::new()?;
    for stop in [0, 2, 10, 18] {
        let (mut vec, mut mapped) = (vec![0; 20], MappedArray::<u32>::zeros(a, 20)?);
        for output in [PipelineOutput::from(&mut vec), (&mut mapped).into()] {
            let outcome = pipeline(gpu, &[1_u32; 20], output, 2, |stream, x, y, start| {
                assert!(start <= stop);
                add.launch(stream, x.len(), (x, y, 1))?;
                if start == stop { Err(ErrorKind::TimedOut.into()) } else { Ok(()) }
            });
            fails!(outcome, ErrorKind::TimedOut);
        }
        let expected = [vec![2; stop], vec![0; 20 - stop]].concat();
        assert_eq!((&vec[..], &*mapped.try_host()?), (&expected[..], &expected[..]));
    }
    assert_eq!(gpu.memory_stats()?.device.in_use, 0);
    Ok(())
}

#[test]
fn a_panic_in_the_closure_reaches_the_caller() -> Result<()> {
    let Rig { gpu, .. } = &Rig::new()?;
    let run = || pipeline(gpu, &[0_u8; 20], &mut [0_u8; 20], 1, |_, _, _, _| panic!("on purpose"));
    assert_eq!(catch_unwind(AssertUnwindSafe(run)).unwrap_err().downcast_ref(), Some(&"on purpose"));
    Ok(())
}

#[test]
fn a_failed_copy_in_either_direction_is_the_result() -> Result<()> {
    let rig @ Rig { a, .. } = &Rig::new()?;
    let mut locked = MappedArray::<u32>::zeros(a, 20)?;
    std::mem::forget(locked.slice_mut(9..10).into_host_mut()?);
    rig.allow_leaks();
    fails!(add_starts(rig, &locked, &mut [0; 20], 1), ErrorKind::Locked);
    fails!(add_starts(rig, &[0; 20], &mut locked, 1), ErrorKind::Locked);
    Ok(())
}

mod overlap {
    use std::sync::atomic::{AtomicU32, Ordering};
    use std::time::{Duration, Instant};

    use super::*;

    #[test]
    fn uploads_and_kernels_go_on_while_a_download_is_held() -> Result<()> {
        let rig @ Rig { gpu, a, add, .. } = &Rig::new()?;
        let (input, mut output) = (MappedArray::<u32>::ones(a, 8)?, MappedArray::zeros(a, 8)?);
        let mut gate = Some(rig.hold(a)?);
        add.launch(a, 1, (input.slice(..1), output.slice_mut(..1), 100))?;
        pipeline(gpu, &input, &mut output, 1, |stream, x, y, start| {
            gate.take_if(|_| start == 2).map_or(Ok(()), |gate| gate.open())?;
            add.launch(stream, 1, (x, y, 1))
        })?;
        assert_eq!(*output.host()?, [2; 8]);
        Ok(())
    }

    #[test]
    fn kernels_and_downloads_go_on_while_an_upload_is_held() -> Result<()> {
        let rig @ Rig { gpu, a, add, .. } = &Rig::new()?;
        let (zero, mut input) = (DeviceArray::zeros(a, 1)?, MappedArray::<u32>::ones(a, 8)?);
        let (mut output, mut gate) = ([0; 8], Some(rig.hold(a)?));
        add.launch(a, 1, (&zero, input.slice_mut(7..), 100))?;
        // To get this far, the output buffers must have been emptied and used again.
        pipeline(gpu, &input.slice(..), &mut output, 1, |stream, x, y, start| {
            gate.take_if(|_| start == 6).map_or(Ok(()), |gate| gate.open())?;
            add.launch(stream, 1, (x, y, 1))
        })?;
        assert_eq!(output, [2, 2, 2, 2, 2, 2, 2, 101]);
        Ok(())
    }

    #[test]
    fn a_chunk_arrives_while_the_next_ones_kernel_is_held() -> Result<()> {
        let rig @ Rig { gpu, a, add, .. } = &Rig::new()?;
        let mut output = MappedArray::<u32>::zeros(a, 4)?;
        let first = output.host_mut()?.as_mut_ptr();
        // SAFETY: the array outlives this, and the host only loads the word while the card may write it.
        let first = unsafe { AtomicU32::from_ptr(first) };
        // Keeps the first chunk from arriving before the second is held.
        let mut download = Some(rig.hold(a)?);
        add.launch(a, 1, (&DeviceArray::zeros(&rig.b, 1)?, output.slice_mut(..1), 0))?;
        pipeline(gpu, &[1_u32; 4], &mut output, 1, |stream, x, y, start| {
            let Some(download) = download.take_if(|_| start == 1) else {
                return add.launch(stream, 1, (x, y, 1));
            };
            let (kernel, began) = (rig.hold(stream)?, Instant::now());
            add.launch(stream, 1, (x, y, 1))?;
            download.open()?;
            while first.load(Ordering::Acquire) != 2 {
                assert!(began.elapsed() < Duration::from_secs(5), "the first chunk did not arrive");
                std::thread::yield_now();
            }
            kernel.open()
        })?;
        assert_eq!(*output.host()?, [2; 4]);
        Ok(())
    }
}
