use std::panic::{AssertUnwindSafe, catch_unwind};

use gpumem::reduce::{ArgMax, Sum};

use super::*;

#[test]
fn each_run_has_its_own_scalars_shapes_and_arrays_though_earlier_ones_are_queued() -> Result<()> {
    let rig @ Rig { a, b, add, gpu, .. } = &Rig::new()?;
    let (mut batch, x) = (Batch::new(gpu), DeviceArray::arange(a, 0..1000, 1)?);
    let mut run = |stream, len: usize, k| {
        let (mut between, mut y) = (DeviceArray::unfilled(stream, len)?, DeviceArray::unfilled(stream, len)?);
        batch.run(stream, |steps| {
            steps.launch(add, len, (x.slice(..len), &mut between, k))?;
            steps.launch(add, Shape::cover(len).block(32 + k as usize), (&between, &mut y, 100 * k))
        })?;
        Ok((y, k))
    };
    let first = run(a, 1, 0)?;
    rig.stall(a)?;
    let queued = (1..20).map(|k| run([a, b][k % 2], 50 * k, k as u32)).collect::<Result<Vec<_>>>()?;
    for (y, k) in queued.into_iter().chain([first]) {
        assert_eq!(y.to_vec()?, Vec::from_iter((101 * k..).take(y.len())));
    }
    Ok(())
}

#[test]
fn launches_run_in_order_even_if_the_first_run_had_no_conflict_between_them() -> Result<()> {
    let Rig { a, add, gpu, .. } = &Rig::new()?;
    let (mut batch, mut arrays) = (Batch::new(gpu), Vec::new());
    (0..9).try_for_each(|_| DeviceArray::zeros(a, 300).map(|array| arrays.push(array)))?;
    for source in [|_| 0, |target| target - 1] {
        batch.run(a, |steps| {
            (1..9).try_for_each(|target| {
                let [from, to] = arrays.get_disjoint_mut([source(target), target]).unwrap();
                steps.launch(add, 300, (&*from, to, 1))
            })
        })?;
    }
    assert_eq!(arrays[8].to_vec()?, [8; 300]);
    Ok(())
}

#[test]
fn any_sequence_of_kernels_works_after_any_other() -> Result<()> {
    let Rig { a, add, gpu, .. } = &Rig::new()?;
    let (mut batch, mut x, mut y) = (Batch::new(gpu), DeviceArray::zeros(a, 4)?, DeviceArray::zeros(a, 4)?);
    let (mut total, mut expected) = (DeviceArray::zeros(a, 1)?, 0);
    for rounds in (0..40).map(|_| fastrand::u32(..20)) {
        batch.run(a, |steps| {
            steps.launch(add, 0, (&x, &mut y, 7))?;
            (0..rounds).try_for_each(|k| {
                steps.launch(add, 4, (&x, &mut y, k)).and_then(|()| steps.copy(&mut x, &y))
            })?;
            steps.reduce_into(&x, Sum, &mut total)
        })?;
        expected += u64::from((0..rounds).sum::<u32>());
        assert_eq!(total.to_vec()?, [4 * expected]);
    }
    batch.run(a, |_| Ok(()))
}

/// A step is made in the place of one from the run before.
#[test]
fn a_step_keeps_nothing_of_the_one_that_was_in_its_place() -> Result<()> {
    let rig @ Rig { a, b, add, gpu, .. } = &Rig::new()?;
    // SAFETY: it has this signature, and checks every index.
    let add_tiles: crate::nd::Add2 = unsafe { rig.module.kernel("add_tiles") }?;
    let (mut batch, x, mut y) = (Batch::new(gpu), DeviceArray::ones(a, 4)?, DeviceArray::zeros(a, 4)?);
    for k in 0..3 {
        batch.run(a, |steps| {
            let (from, mut to) = (x.as_nd([2, 2])?, y.as_nd_mut([2, 2])?);
            steps.launch(&add_tiles, [1, 2], (&from.slice((.., ..1)), &mut to.slice_mut((.., ..1)), k))
        })?;
        rig.stall(a)?;
        batch.run(a, |steps| steps.launch(add, 4, (&x, &mut y, 20 + k)))?;
        // This element is outside the tile.
        assert_eq!(DeviceArray::from_array(b, &y.slice(1..2))?.to_vec()?, [21 + k]);
    }
    Ok(())
}

/// A long run is several graphs, which another thread's launches must not come between.
#[test]
fn a_long_run_is_in_order_and_is_one_operation() -> Result<()> {
    let Rig { a, b, c, add, gpu, .. } = &Rig::new()?;
    let (mut batch, mut x, mut y) = (Batch::new(gpu), DeviceArray::zeros(a, 1)?, DeviceArray::zeros(a, 1)?);
    let (mut seen, mut expected) = (DeviceArray::<u32>::zeros(a, 1)?, 0);
    let look = Graph::record(gpu, |g| g.copy(&mut seen, &x))?;
    let mut run = |stream, pairs: u32| {
        let k = fastrand::u32(1..1000);
        expected += 1000 * pairs * (pairs - 1) / 2;
        // Until the last step, `x` is no multiple of 1000.
        batch.run(stream, |steps| {
            (0..pairs).try_for_each(|pair| {
                steps.launch(add, 1, (&x, &mut y, 1000 * pair + if pair == 0 { k } else { 0 }))?;
                steps.launch(add, 1, (&y, &mut x, if pair + 1 == pairs { k.wrapping_neg() } else { 0 }))
            })
        })
    };
    std::thread::scope(|scope| {
        let runs = scope.spawn(|| {
            [14, 15, 49, 50, 200]
                .into_iter()
                .try_for_each(|pairs| [a, b, b, a].into_iter().try_for_each(|on| run(on, pairs)))
        });
        while !runs.is_finished() {
            look.replay(c)?;
            assert_eq!(seen.to_vec()?[0] % 1000, 0, "a replay came in the middle of a run");
        }
        runs.join().unwrap()
    })?;
    assert_eq!(x.to_vec()?, [expected]);
    Ok(())
}

#[test]
fn each_run_can_end_in_replies_of_its_own() -> Result<()> {
    let rig @ Rig { a, gpu, .. } = &Rig::new()?;
    let module = gpu.load(include_str!("../../../examples/cuda/lookup.ptx"))?;
    // SAFETY: it has this signature, checks every index, and replies once.
    let look_up = unsafe { module.kernel::<(u32, In<f32>, ReplyTo<f32>)>("look_up_once") }?;
    let (mut batch, mut x) = (Batch::new(gpu), DeviceArray::zeros(a, 10_000)?);
    let mut run = |index: usize| {
        batch.run(a, |steps| {
            let (reply_to, value) = reply(a)?;
            steps.fill(&mut x.slice_mut(index..index + 1), index as f32)?;
            steps.launch(&look_up, 1, (index as u32, &x, reply_to))?;
            // It has not been launched, but it will be.
            fails!(value.try_wait(), ErrorKind::NotReady);
            Ok((value, steps.reduce(&x, ArgMax)?))
        })
    };
    drop(run(1)?);
    rig.stall(a)?;
    let replies = (1..8).map(|turn| run(1000 * turn)).collect::<Result<Vec<_>>>()?;
    for (turn, (value, place)) in (1..).zip(replies) {
        assert_eq!((value.wait()?, place.wait()?), (1000.0 * turn as f32, 1000 * turn));
    }
    Ok(())
}

#[test]
fn a_run_that_fails_or_panics_runs_nothing_and_keeps_nothing() -> Result<()> {
    let Rig { a, add, gpu, .. } = &Rig::new()?;
    let (mut batch, mut x, mut y) = (Batch::new(gpu), MappedArray::zeros(a, 4)?, MappedArray::zeros(a, 4)?);
    let mut replies = Vec::new();
    let mut begin = |steps: &mut Steps, x: &mut Slice<u32>| {
        steps.fill(x, 9)?;
        steps.reduce(x, Sum).map(|reply| replies.push(reply))
    };
    let bad_shape =
        batch.run(a, |steps| begin(steps, &mut x).and(steps.launch(add, Shape::grid(0), (&x, &mut y, 1))));
    fails!(bad_shape, ErrorKind::InvalidShape { .. });
    let panics =
        || batch.run(a, |steps| begin(steps, &mut x).map(|()| std::panic::resume_unwind(Box::new(()))));
    assert!(catch_unwind(AssertUnwindSafe::<_>(panics)).map(|outcome: Result<()>| outcome).is_err());
    let locked = batch.run(a, |steps| {
        begin(steps, &mut x).and(steps.fill(&mut y, 1))?;
        y.host().map(std::mem::forget)
    });
    fails!(locked, ErrorKind::Locked);
    assert_eq!((x.to_vec()?, replies.len()), (vec![0; 4], 3));
    replies.iter().for_each(|reply| _ = fails!(reply.wait(), ErrorKind::KernelEnded));
    Ok(())
}

#[test]
fn a_batch_keeps_no_array_between_runs() -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::new()?;
    let (mut batch, before) = (Batch::new(gpu), gpu.memory_stats()?.device.in_use);
    for value in 1..4_u32 {
        let total = batch.run(a, |steps| {
            let mut temporary = DeviceArray::unfilled(a, 1000)?;
            steps.fill(&mut temporary, value)?;
            steps.reduce(&temporary, Sum)
        })?;
        assert_eq!(gpu.memory_stats()?.device.in_use, before);
        gpu.trim()?;
        assert_eq!(total.wait()?, 1000 * u64::from(value));
    }
    Ok(())
}

#[test]
fn a_raw_kernel_and_a_list_of_arguments_work_in_a_batch() -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::new()?;
    let look_up = gpu.load(include_str!("../../../examples/cuda/lookup.ptx"))?.raw_kernel("look_up_once")?;
    let (mut batch, mut x) = (Batch::new(gpu), DeviceArray::zeros(a, 2)?);
    for value in [1.5_f32, 2.5] {
        let ((reply_to, reply), mut list) = (reply::<f32>(a)?, ArgList::new());
        list.push(1_u32).push([x.device_address(), 2]).push(reply_to);
        batch.run(a, |steps| {
            steps.fill(&mut x, value)?;
            // SAFETY: these are its parameters, and the fill before it orders and keeps the array.
            unsafe { steps.launch_raw(&look_up, 1, list) }
        })?;
        assert_eq!(reply.wait()?, value);
    }
    Ok(())
}

#[test]
fn a_wait_for_a_reply_inside_its_own_run_fails_at_once() -> Result<()> {
    let rig @ Rig { a, gpu, .. } = &Rig::new()?;
    let (x, patience) = (DeviceArray::<u32>::ones(a, 3)?, std::time::Duration::from_secs(5));
    std::thread::scope(|scope| {
        let (total, other_thread) = Batch::new(gpu).run(a, |steps| {
            let [total, theirs] = [steps.reduce(&x, Sum)?, steps.reduce(&x, Sum)?];
            assert!(fails!(total.wait_timeout(patience), ErrorKind::InvalidInput { .. }).contains("`run`"));
            fails!(total.wait(), ErrorKind::InvalidInput { .. });
            fails!(Reply::wait_any([&total]), ErrorKind::InvalidInput { .. });
            rig.stall(a)?;
            assert_eq!(Reply::wait_any([&total, &x.reduce(a, Sum)?])?, 1);
            let other_thread = scope.spawn(move || theirs.wait());
            std::thread::sleep(patience / 100);
            Ok((total, other_thread))
        })?;
        assert_eq!((total.wait()?, other_thread.join().unwrap()?), (3, 3));
        Ok(())
    })
}
