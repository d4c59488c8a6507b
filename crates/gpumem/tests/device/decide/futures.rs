//! Under tokio, and under pollster, which only parks its thread.

use std::pin::pin;
use std::task::{Context, Waker};

use pollster::block_on;

use super::*;

/// Polls it once, and drops it.
fn is_pending(future: impl Future) -> bool {
    pin!(future).poll(&mut Context::from_waker(Waker::noop())).is_pending()
}

fn views_and_streams_can_be_awaited<K: Kind>() -> Result<()> {
    let rig = Rig::new()?;
    let mut array = Array::<u32, K>::zeros(&rig.a, 1000)?;
    block_on(async {
        rig.stall(&rig.a).and(array.fill(&rig.a, 1))?;
        assert_eq!(*array.host_async().await?, [1; 1000]);
        rig.stall(&rig.a)?;
        let copy = MappedArray::from_array(&rig.a, &array)?;
        array.host_mut_async().await?.fill(2);
        assert_eq!((copy.to_vec()?, array.to_vec()?), (vec![1; 1000], vec![2; 1000]));
        assert!(array.slice(..0).host_async().await?.is_empty());

        rig.stall(&rig.b)?;
        rig.b.synchronize_async().await?;
        assert!(rig.b.is_idle()?);
        Ok(())
    })
}

fn a_view_that_is_dropped_half_way_leaves_its_array_as_it_was<K: Kind>() -> Result<()> {
    let (rig, values) = (Rig::new()?, random::<u32>(MIB));
    let mut array = Array::<u32, K>::from_slice(&rig.a, &values)?;
    for _ in 0..3 {
        // A device array's copy is under way by now.
        is_pending(array.host_mut_async());
    }
    array.slice_mut(..1).fill(&rig.b, values[0])?;
    assert!(array.to_vec()? == values);
    Ok(())
}

for_each_kind!(views_and_streams_can_be_awaited, a_view_that_is_dropped_half_way_leaves_its_array_as_it_was);

#[test]
fn a_reply_wakes_its_task_with_the_value_or_the_error() -> Result<()> {
    let rig = Rig::new()?;
    let (echo, silent) = (kernel(&rig.gpu, "echo_u32")?, kernel::<(ReplyTo<u32>,)>(&rig.gpu, "stay_silent")?);
    rig.stall(&rig.a)?;
    assert_eq!(block_on(ask(&echo, &rig.a, 3_u32)?)?, 3);
    let (reply_to, reply) = reply(&rig.a)?;
    rig.stall(&rig.a).and(silent.launch(&rig.a, 1, (reply_to,)))?;
    fails!(block_on(reply), ErrorKind::KernelEnded);
    Ok(())
}

#[test]
fn a_spawned_kernel_can_be_awaited_but_what_depends_on_it_is_busy() -> Result<()> {
    let rig = Rig::new()?;
    let stay = kernel::<(ReplyTo<u32>, Live<u32>)>(&rig.gpu, "stay_and_reply")?;
    let sum_range = kernel::<(Requests<[u64; 2], u32>, In<u32>, InOut<u32>)>(&rig.gpu, "sum_range")?;
    let (flag, (reply_to, mut reply)) = (LiveArray::zeros(&rig.a, 1)?, reply(&rig.a)?);
    let running = stay.spawn(single_threads(1), (reply_to, &flag))?;
    let mut joined = pin!(running.join_async());
    assert!(is_pending(&mut reply) && is_pending(&mut joined));
    flag.store(0, 1)?;
    assert_eq!((block_on(reply)?, block_on(joined)?), (2, ()));

    let (values, mut served) = (DeviceArray::zeros(&rig.a, 1)?, DeviceArray::zeros(&rig.a, 1)?);
    let service = Service::start(&sum_range, single_threads(1), IDLE_LIMIT, |requests| {
        (requests, &values, &mut served)
    })?;
    fails!(block_on(served.host_async()), ErrorKind::Busy { .. });
    service.shutdown()
}

#[test]
fn a_response_survives_a_dropped_future() -> Result<()> {
    let rig = Rig::new()?;
    let (mut service, flags) = flagged_service(&rig, 1, IDLE_LIMIT)?;
    service.send(2)?;
    assert!(is_pending(service.recv_async()));
    let set_flag = async { flags.store(2, 1) };
    let (response, ()) = block_on(async { tokio::try_join!(service.recv_async(), set_flag) })?;
    assert_eq!((response, block_on(service.recv_async())?), (Some((0, 2)), None));
    service.shutdown()
}

#[test]
fn a_forgotten_future_does_no_harm() -> Result<()> {
    let rig = Rig::new()?;
    rig.allow_leaks();
    let mut array = MappedArray::<u32>::zeros(&rig.a, 10)?;
    rig.stall(&rig.a).and(array.fill(&rig.a, 1))?;
    let mut future = Box::pin(array.host_async());
    is_pending(&mut future);
    std::mem::forget(future);
    drop(array);
    assert_eq!(*block_on(MappedArray::<u32>::filled(&rig.a, 10, 2)?.host_async())?, [2; 10]);
    Ok(())
}

#[test]
fn many_tasks_on_several_threads_each_get_their_own_results() -> Result<()> {
    let rig = Rig::new()?;
    let echo: Echo<u32> = kernel(&rig.gpu, "echo_u32")?;
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(3).build().unwrap();
    let tasks = (0..16).map(|task| {
        let (gpu, echo) = (rig.gpu.clone(), echo.clone());
        runtime.spawn(async move {
            let stream = gpu.stream()?;
            for value in 100 * task..100 * task + 10 {
                let array = DeviceArray::filled(&stream, 3, ask(&echo, &stream, value)?.await?)?;
                assert_eq!(*array.host_async().await?, [value; 3]);
            }
            stream.synchronize_async().await
        })
    });
    tasks.collect::<Vec<_>>().into_iter().try_for_each(|task| runtime.block_on(task).unwrap())
}
