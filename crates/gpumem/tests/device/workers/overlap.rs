//! Workers beside everything else.

mod loops;

use gpumem::live::{Live, LiveArray, Requests};
use gpumem_sys::*;

use super::*;

type Write<'a, K> = &'a dyn Fn(&mut Array<u32, K>, u32) -> Result<()>;

/// Every way to write an array, each followed at once by a call that must see the value.
fn a_call_sees_every_change_to_its_arrays<K: Kind>() -> Result<()> {
    let rig = Rig::new()?;
    let (mut factor, zero) = (Array::<u32, K>::zeros(&rig.a, 1)?, DeviceArray::zeros(&rig.a, 1)?);
    let (mut counter, handled) = Counter::start(&rig, small(), &factor)?;
    let graph = Graph::record(&rig.gpu, |g| g.fill(&mut factor, 1000))?;
    for round in 0..10 {
        let writes: [Write<K>; 6] = [
            &|factor, value| factor.fill(&rig.a, value),
            &|factor, value| factor.copy_from_slice(&rig.b, &[value]),
            &|factor, value| rig.add.launch(&rig.c, 1, (&zero, factor, value)),
            &|factor, value| factor.host_mut().map(|mut view| view[0] = value),
            &|factor, value| pollster::block_on(factor.host_mut_async()).map(|mut view| view[0] = value),
            &|factor, value| eventually(|| Ok(factor.try_host_mut().map(|mut view| view[0] = value).is_ok())),
        ];
        for (value, write) in (10 * round..).zip(writes) {
            write(&mut factor, value)?;
            assert_eq!(counter.call(2)?, 2 * value);
        }
        graph.replay(&rig.a)?;
        assert_eq!((counter.call(2)?, handled.to_vec()?), (2000, vec![counter.sent]));
    }
    Ok(())
}
for_each_kind!(a_call_sees_every_change_to_its_arrays);

#[test]
fn a_call_follows_a_change_that_is_still_queued() -> Result<()> {
    let rig = Rig::new()?;
    let mut factor = DeviceArray::from_slice(&rig.a, &[1])?;
    let (mut counter, _) = Counter::start(&rig, small(), &factor)?;
    assert_eq!(counter.call(1)?, 1);
    let gate = rig.hold(&rig.a)?;
    // Each dismisses a turn, and more of them than may be queued.
    for value in 0..=50 {
        factor.fill(&rig.a, value)?;
        thread::sleep(MOMENT / 10);
    }
    fails!(counter.worker.call_timeout(&2, A_WHILE), ErrorKind::TimedOut);
    gate.open()?;
    assert_eq!(*counter.worker.recv()?, [100, 2]);
    Ok(())
}

#[test]
fn a_change_that_is_still_queued_holds_up_nothing_else_of_an_idle_worker() -> Result<()> {
    let rig = Rig::new()?;
    let mut factor = DeviceArray::from_slice(&rig.a, &[1])?;
    let (mut counter, handled) = Counter::start(&rig, small().stay_warm(Duration::MAX), &factor)?;
    assert_eq!(counter.call(1)?, 1);
    let gate = rig.hold(&rig.a)?;
    factor.fill(&rig.a, 2)?;
    thread::sleep(A_WHILE);
    assert_eq!(handled.to_vec()?, [1]);
    counter.worker.shutdown()?;
    assert!(!rig.a.is_idle()?, "they waited for the change");
    gate.open()
}

#[test]
fn calls_and_work_on_their_arrays_do_not_starve_each_other() -> Result<()> {
    let rig = Rig::new()?;
    let mut factor = DeviceArray::from_slice(&rig.a, &[3])?;
    let (mut counter, handled) = Counter::start(&rig, small(), &factor)?;
    let mut call = || counter.call(7).map(|product| assert_eq!(product, 21));
    while_repeating(
        || factor.fill(&rig.b, 3).and(rig.b.synchronize()),
        || (0..100).try_for_each(|_| call()),
    )?;
    while_repeating(|| handled.to_vec().map(drop), || (0..100).try_for_each(|_| call()))?;
    while_repeating(&mut call, || (0..100).try_for_each(|_| factor.host_mut().map(|mut view| view[0] = 3)))
}

#[test]
fn a_view_that_waits_for_another_kernel_leaves_the_worker_serving() -> Result<()> {
    let rig = Rig::new()?;
    let (mut factor, mut copy) = (MappedArray::from_slice(&rig.a, &[3])?, DeviceArray::zeros(&rig.a, 1)?);
    let (mut counter, _) = Counter::start(&rig, small(), &factor)?;
    let gate = rig.hold(&rig.a)?;
    rig.add.launch(&rig.a, 1, (&factor, &mut copy, 0))?;
    thread::scope(|scope| {
        let viewer = scope.spawn(|| factor.host_mut().map(|mut view| view[0] = 4));
        let end = Instant::now() + A_WHILE;
        while Instant::now() < end {
            assert_eq!(counter.call(1)?, 3);
        }
        gate.open().and(viewer.join().unwrap())
    })?;
    assert_eq!(counter.call(1)?, 4);
    Ok(())
}

#[test]
fn a_call_under_its_own_threads_view_fails_and_is_answered_later() -> Result<()> {
    let rig = Rig::new()?;
    let mut factor = MappedArray::from_slice(&rig.a, &[1])?.with_label("gain");
    let (mut counter, _) = Counter::start(&rig, small(), &factor)?;
    let mut view = factor.host_mut()?;
    assert!(fails!(counter.worker.call(&2), ErrorKind::Locked).contains("`gain`"));
    view[0] = 6;
    drop(view);
    assert_eq!(*counter.worker.recv()?, [12, 1]);
    Ok(())
}

#[test]
fn a_call_beside_a_views_future_that_nobody_polls_fails_and_is_answered_later() -> Result<()> {
    let rig = Rig::new()?;
    let mut factor = MappedArray::from_slice(&rig.a, &[3])?;
    let (mut counter, _) = Counter::start(&rig, small(), &factor)?;
    assert_eq!(counter.call(1)?, 3);
    let mut view = Box::pin(factor.host_mut_async());
    let pending_or_view = view.as_mut().poll(&mut std::task::Context::from_waker(std::task::Waker::noop()));
    fails!(counter.worker.call_timeout(&2, Duration::from_secs(20)), ErrorKind::Locked);
    drop((pending_or_view, view));
    assert_eq!(*counter.worker.recv()?, [6, 2]);
    Ok(())
}

#[test]
fn a_constant_can_be_bound_and_changed_while_its_worker_serves() -> Result<()> {
    let rig = Rig::new()?;
    let module = rig.gpu.load(WORKERS_PTX)?;
    // SAFETY: it has this signature.
    let weight = unsafe { module.kernel::<(Calls<u32, u32>,)>("weight") }?;
    let mut worker = Worker::<u32, u32>::start(&weight, small(), |calls| (calls,))?;
    assert_eq!(*worker.call(&2)?, 0);
    // SAFETY: it has this type, no kernel writes it, and only the worker launches from the module.
    let mut weights = unsafe { module.constant::<u32>("weights") }?;
    for value in 1..20 {
        weights.copy_from_slice(&rig.a, &[0, 0, value, 0])?;
        assert_eq!(*worker.call(&2)?, value);
    }
    Ok(())
}

#[test]
fn loading_recording_streams_and_trims_all_work_beside_a_busy_worker() -> Result<()> {
    let rig = Rig::new()?;
    beside_a_busy_worker(&rig, || {
        let streams = (0..200).map(|_| rig.gpu.stream()).collect::<Result<Vec<_>>>()?;
        for stream in &streams[..3] {
            let mut other = plain(&rig.gpu, "triple", small())?;
            assert_eq!(*other.call(&2)?, 6);
            let mut array = UnifiedArray::<u32>::zeros(stream, 1000)?;
            Graph::record(&rig.gpu, |g| g.fill(&mut array, 4))?.replay(stream)?;
            assert_eq!(array.to_vec()?, [4; 1000]);
            drop((other, array));
            rig.gpu.trim_all()?;
        }
        Ok(())
    })
}

#[test]
#[ignore = "it needs NVRTC"]
fn compiling_works_beside_a_busy_worker() -> Result<()> {
    let rig = Rig::new()?;
    beside_a_busy_worker(&rig, || {
        let module = rig.gpu.compile(include_str!("../cuda/workers.cu"))?;
        // SAFETY: it has this signature.
        let triple = unsafe { module.kernel::<(Calls<u32, u32>,)>("triple") }?;
        assert_eq!(*Worker::<u32, u32>::start(&triple, small(), |calls| (calls,))?.call(&4)?, 12);
        Ok(())
    })
}

#[test]
fn another_librarys_frees_loads_and_synchronisation_end_beside_a_busy_worker() -> Result<()> {
    let rig = Rig::new()?;
    let (driver, ptx) = (rig.gpu.driver_api(), std::ffi::CString::new(SAMPLE_PTX).unwrap());
    beside_a_busy_worker(&rig, || {
        let (mut address, mut module, null) = (0, CUmodule::default(), std::ptr::null_mut());
        for _ in 0..5 {
            // SAFETY: the pointers are valid, and each object is destroyed once.
            let results = unsafe {
                [
                    driver.cuCtxPushCurrent_v2(CUcontext(rig.gpu.as_raw())),
                    driver.cuMemAlloc_v2(&mut address, 4 * MIB),
                    driver.cuMemFree_v2(address),
                    driver.cuModuleLoadDataEx(&mut module, ptx.as_ptr().cast(), 0, null, null.cast()),
                    driver.cuModuleUnload(module),
                    driver.cuCtxSynchronize(),
                    driver.cuCtxPopCurrent_v2(&mut CUcontext::default()),
                ]
            };
            assert_eq!(results, [CUDA_SUCCESS; 7]);
        }
        Ok(())
    })
}

#[test]
fn hundreds_of_workers_are_served_and_leave_room_for_any_launch() -> Result<()> {
    let rig = Rig::new()?;
    let triple = kernel::<(Calls<u32, u32>,)>(&rig.gpu, "triple")?;
    let start = |_| Worker::<u32, u32>::start(&triple, small().stay_warm(Duration::MAX), |calls| (calls,));
    let mut workers = (0..300).map(start).collect::<Result<Vec<_>>>()?;
    for round in 0..3 {
        (round..).zip(&mut workers).try_for_each(|(request, worker)| worker.try_send(&request))?;
        for (request, worker) in (round..).zip(&mut workers) {
            assert_eq!(*worker.recv()?, 3 * request);
        }
    }
    // SAFETY: it has this signature, and gets one block with shared memory for every element.
    let reverse = unsafe { rig.module.kernel::<(InOut<u32>,)>("reverse") }?;
    let mut array = DeviceArray::<u32>::arange(&rig.a, 0..1024, 1)?;
    let largest = Shape::grid(1).block(1024).shared_bytes(rig.gpu.info().max_shared_bytes);
    reverse.launch(&rig.a, largest, (&mut array,))?;
    assert!(array.to_vec()?.into_iter().eq((0..1024).rev()));
    workers.into_iter().try_for_each(Worker::shutdown)
}

#[test]
fn two_workers_can_write_one_array() -> Result<()> {
    let rig = Rig::new()?;
    let count = kernel::<(Calls<u32, [u32; 2]>, In<u32>, InOut<u32>)>(&rig.gpu, "count")?;
    let (factor, mut handled) = (DeviceArray::zeros(&rig.a, 1)?, DeviceArray::zeros(&rig.a, 1)?);
    let mut start =
        || Worker::<u32, [u32; 2]>::start(&count, small(), |calls| (calls, &factor, &mut handled));
    let mut workers = [start()?, start()?];
    for sent in 1..50 {
        assert_eq!(workers[fastrand::usize(..2)].call(&0)?[1], sent);
        assert_eq!(handled.host()?[0], sent);
    }
    Ok(())
}

#[test]
fn an_arena_can_be_downloaded_while_its_worker_keeps_allocating() -> Result<()> {
    use gpumem::collect::{Arena, Link};
    let rig = Rig::new()?;
    let keep = kernel::<(Calls<u32, u32>, Arena<Link<u32>>)>(&rig.gpu, "keep")?;
    let mut arena = Arena::<Link<u32>>::new(&rig.a, 1, 64 * MIB)?;
    let (mut worker, mut sent) = (Worker::<u32, u32>::start(&keep, small(), |calls| (calls, &mut arena))?, 1);
    worker.call(&1)?;
    let each = arena.used()?;
    let call = || {
        sent += 1;
        worker.call(&sent).map(drop)
    };
    while_repeating(call, || {
        (0..30).try_for_each(|_| {
            let host = arena.download()?;
            assert_eq!(host.get(host.roots()[0])?, Some(&((host.used() / each) as u32)));
            Ok(())
        })
    })
}

#[test]
fn a_late_response_is_never_taken_for_the_next() -> Result<()> {
    let rig = Rig::new()?;
    let (mut worker, gated) = Gated::start(&rig)?;
    fails!(worker.call_timeout(&1, MOMENT), ErrorKind::TimedOut);
    fails!(worker.try_recv(), ErrorKind::NotReady);
    fails!(worker.try_send(&9), ErrorKind::NotReady);
    fails!(worker.call_timeout(&9, MOMENT), ErrorKind::NotReady);
    gated.open(2);
    assert_eq!(*worker.call(&2)?, 2);
    assert_eq!(*gated.progress.host()?, [2, 2]);
    Ok(())
}

#[test]
fn a_handler_that_overruns_its_turn_only_makes_that_longer() -> Result<()> {
    let rig = Rig::new()?;
    let (mut worker, gated) = Gated::start(&rig)?;
    worker.try_send(&1).and(gated.wait_until_begun(1))?;
    fails!(worker.recv_timeout(A_WHILE), ErrorKind::TimedOut);
    fails!(gated.progress.try_host(), ErrorKind::NotReady);
    assert_eq!(DeviceArray::<u32>::ones(&rig.b, 3)?.to_vec()?, [1; 3]);
    gated.open(2);
    assert_eq!((*worker.recv()?, *worker.call(&2)?), (1, 2));
    worker.shutdown()
}

#[test]
fn a_drop_in_the_middle_of_a_request_lets_the_handler_end() -> Result<()> {
    let rig = Rig::new()?;
    let (mut worker, gated) = Gated::start(&rig)?;
    worker.try_send(&1).and(gated.wait_until_begun(1))?;
    drop(worker);
    assert_eq!(*gated.progress.host_timeout(Duration::from_secs(10))?, [1, 1]);
    Ok(())
}

#[test]
fn a_worker_and_a_service_serve_side_by_side() -> Result<()> {
    let rig = Rig::new()?;
    let decide = rig.gpu.load(include_str!("../cuda/decide.ptx"))?;
    // SAFETY: it has this signature, and each block is one thread.
    let flagged = unsafe { decide.kernel::<(Requests<u32, u32>, Live<u32>)>("when_flagged") }?;
    let (triple, flags) = (kernel::<(Calls<u32, u32>,)>(&rig.gpu, "triple")?, LiveArray::zeros(&rig.a, 4)?);
    beside_a_busy_worker(&rig, || {
        let one = Shape::grid(1).block(1);
        let mut service =
            Service::start(&flagged, one, Duration::from_secs(20), |requests| (requests, &flags))?;
        service.send(0)?;
        assert_eq!(*Worker::<u32, u32>::start(&triple, small(), |calls| (calls,))?.call(&1)?, 3);
        flags.store(0, 1)?;
        assert!(service.recv()?.is_some());
        service.shutdown()
    })
}
