//! No call deadlocks a kernel that waits for the host, and peeks pass it by.

use std::time::Duration;

use super::*;

for_each_kind!(peeks_and_pokes_reach_a_running_kernel, a_peek_follows_the_first_fill_and_nothing_later);

/// Runs `test` while a kernel that has a device array waits for the host, and checks that it still is.
pub fn beside_a_waiter(rig: &Rig, test: impl FnOnce(&mut DeviceArray<u32>) -> Result<()>) -> Result<()> {
    let flag = LiveArray::zeros(&rig.a, 1)?.with_wait_limit(Duration::from_secs(20));
    let mut outcome = DeviceArray::filled(&rig.a, 1, 7)?;
    let running =
        kernel::<WaitForFlag>(&rig.gpu, "wait_for_flag")?.spawn(one_thread(), (&flag, &mut outcome))?;
    test(&mut outcome)?;
    flag.store(0, 1).and(running.join())?;
    assert_eq!(outcome.to_vec()?, [1], "a call waited until the kernel's deadline");
    Ok(())
}

#[test]
fn arrays_come_and_go_and_frees_are_put_off() -> Result<()> {
    let rig @ Rig { a, gpu, .. } = &Rig::new()?;
    beside_a_waiter(rig, |_| {
        gpu.set_cache_budget(MemoryKind::Mapped, 0);
        for len in [100, MIB, 2 * MIB] {
            let arrays = (
                DeviceArray::<u8>::ones(a, len)?,
                MappedArray::<u8>::ones(a, len)?,
                UnifiedArray::<u8>::ones(a, len)?,
            );
            assert_eq!(arrays.0.to_vec()?, *arrays.1.host()?);
            drop((arrays, MappedArray::pin(gpu, vec![0_u8; len])?));
            gpu.trim()?;
        }
        gpu.set_cache_budget(MemoryKind::Mapped, 1024 * MIB);
        fails!(gpu.trim_all(), ErrorKind::NotFreed { .. });
        assert!(gpu.memory_stats()?.mapped.pending >= 100);
        Ok(())
    })?;
    gpu.trim()?;
    assert_eq!(gpu.memory_stats()?.mapped.cached, 0);
    Ok(())
}

/// Makes streams and works on each, until that is refused.
fn all_spare_streams(Rig { gpu, add, .. }: &Rig) -> Result<Vec<Stream>> {
    let (mut streams, mut sum) = (Vec::new(), MappedArray::<u32>::zeros(&gpu.stream()?, 2)?);
    loop {
        let stream = match gpu.stream() {
            Ok(stream) => stream,
            refusal => {
                assert!(fails!(refusal, ErrorKind::NoSpareStream { .. }).contains("`wait_for_flag`"));
                return Ok(streams);
            }
        };
        let (from, mut to) = sum.split_at_mut(1)?;
        add.launch(&stream, 1, (&from, &mut to, streams.len() as u32))?;
        assert_eq!(to.host()?[0], streams.len() as u32);
        streams.push(stream);
    }
}

#[test]
fn streams_are_made_until_none_is_spare_and_dropped_ones_are_used_again() -> Result<()> {
    let rig @ Rig { gpu, .. } = &Rig::new()?;
    // However many there are already, the next spawn finds the spare ones made up.
    let _earlier = (0..100).map(|_| gpu.stream()).collect::<Result<Vec<_>>>()?;
    beside_a_waiter(rig, |_| {
        let mut streams = all_spare_streams(rig)?;
        assert!(streams.len() >= 64, "{}", streams.len());
        streams.pop();
        // Each array remembers its stream, and that must not keep the stream from being used again.
        let mut arrays = Vec::new();
        for value in 0..300 {
            let stream = gpu.stream()?;
            arrays.push(MappedArray::filled(&stream, 1, value)?);
            stream.synchronize()?;
        }
        (0..).zip(&arrays).try_for_each(|(value, array)| array.host().map(|host| assert_eq!(*host, [value])))
    })
}

#[test]
fn copies_go_on_when_no_stream_is_spare() -> Result<()> {
    let rig @ Rig { a, .. } = &Rig::new()?;
    let (values, mut small) = (random::<u8>(9 * MIB), DeviceArray::<u8>::zeros(a, 8)?);
    beside_a_waiter(rig, |_| {
        let _all = all_spare_streams(rig)?;
        let round_trip = || DeviceArray::from_slice(a, &values)?.to_vec().map(|back| assert!(back == values));
        std::thread::scope(|scope| {
            [scope.spawn(round_trip), scope.spawn(round_trip)].map(|t| t.join().unwrap())
        })
        .into_iter()
        .collect::<Result<()>>()?;
        let mut views = small.chunks_mut(1)?.map(ViewMut::into_host_mut).collect::<Result<Vec<_>>>()?;
        views.iter_mut().for_each(|view| view[0] = 5);
        drop(views);
        small.to_vec().map(|all| assert_eq!(all, [5; 8]))
    })
}

#[test]
fn more_spare_streams_can_be_asked_for() -> Result<()> {
    let rig = &Rig::new()?;
    fails!(rig.gpu.set_spare_streams(usize::MAX), ErrorKind::InvalidInput { .. });
    rig.gpu.set_spare_streams(300)?;
    let outcome = beside_a_waiter(rig, |_| {
        fails!(rig.gpu.set_spare_streams(1000), ErrorKind::Busy { .. });
        all_spare_streams(rig).map(|streams| assert!(streams.len() >= 300, "{}", streams.len()))
    });
    // A card is shared with later tests.
    rig.gpu.set_spare_streams(64).and(outcome)
}

#[test]
fn ten_thousand_events_are_made_without_a_wait() -> Result<()> {
    let rig @ Rig { a, .. } = &Rig::new()?;
    beside_a_waiter(rig, |_| {
        let moments = (0..10_000).map(|_| a.timestamp()).collect::<Result<Vec<_>>>()?;
        moments[moments.len() - 1].duration_since(&moments[0]).map(drop)
    })
}

#[test]
fn other_kernels_run_for_the_first_time() -> Result<()> {
    let rig @ Rig { a, gpu, .. } = &Rig::new()?;
    // SAFETY: it has this signature, and checks every index.
    let roomy = unsafe { gpu.load(include_str!("../cuda/roomy.ptx"))?.kernel::<(InOut<u32>,)>("roomy") }?;
    beside_a_waiter(rig, |_| {
        let mut x = MappedArray::filled(a, 2, [5_u32, 6, 7])?.try_clone(a)?.into_cast::<u32>()?;
        roomy.launch(a, one_thread(), (&mut x,))?;
        assert_eq!(*x.host()?, [15, 6, 7, 5, 6, 7]);
        Ok(())
    })
}

#[test]
fn what_cannot_be_put_off_fails_at_once() -> Result<()> {
    let rig @ Rig { gpu, module, .. } = &Rig::new()?;
    beside_a_waiter(rig, |_| {
        fails!(gpu.load(SAMPLE_PTX), ErrorKind::Busy { .. });
        // SAFETY: no kernel depends on its value.
        fails!(unsafe { module.global::<u32>("total") }, ErrorKind::Busy { .. });
        Ok(())
    })?;
    gpu.load(SAMPLE_PTX).map(drop)
}

#[test]
fn waiting_for_work_that_a_full_grid_keeps_off_the_card_is_refused() -> Result<()> {
    let rig @ Rig { a, b, add, gpu, .. } = &Rig::new()?;
    let (x, mut y) = (MappedArray::from_slice(a, &[1])?, MappedArray::from_slice(a, &[0])?);
    let (send, (to_host, mut receiver)) =
        (kernel::<(ToHost<[u32; 1]>, u32)>(gpu, "send_1")?, channel_to_host(a, 1)?);
    // The simulator's kernels do not compete for room, so there a gate stands in for that.
    let gate = gpu.info().name.contains("simulated").then(|| rig.hold(b)).transpose()?;
    let full = Shape::grid(gpu.info().multiprocessors * 8).block(256);
    let running = send.spawn(full, (to_host, u32::MAX))?;
    receiver.recv()?;

    add.launch(b, 256, (&x, &mut y, 1))?;
    assert!(fails!(y.host(), ErrorKind::Busy { .. }).contains("`send_1`"));
    running.cancel();
    gate.map_or(Ok(()), |gate| gate.open())?;
    assert_eq!(*y.host()?, [2]);
    Ok(())
}

fn nothing_queues_behind_it(rig @ Rig { a, add, gpu, .. }: &Rig) -> Result<()> {
    let streams = (0..40).map(|_| gpu.stream()).collect::<Result<Vec<_>>>()?;
    let (mut mapped, mut other) = (MappedArray::zeros(a, 1)?, DeviceArray::zeros(a, 1)?);
    beside_a_waiter(rig, |held| {
        let others = [
            held.to_vec().map(drop),
            held.host().map(drop),
            mapped.copy_from(a, held),
            held.copy_from_slice(a, &[0]),
        ];
        let launches =
            streams.iter().cycle().take(2000).map(|stream| add.launch(stream, 1, (&*held, &mut other, 0)));
        for outcome in others.into_iter().chain(launches) {
            assert!(fails!(outcome, ErrorKind::Busy { .. }).contains("`wait_for_flag`"));
        }
        let mut seen = [0];
        held.peek(&mut seen).map(|()| assert_eq!(seen, [7]))
    })
}

#[test]
fn nothing_queues_behind_it_so_a_peek_completes() -> Result<()> {
    nothing_queues_behind_it(&Rig::new()?)?;
    nothing_queues_behind_it(&Rig::simulated(sim::Profile::default().shared_copy_queues(1))?)
}

fn peeks_and_pokes_reach_a_running_kernel<K: Kind>() -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::new()?;
    let (mut words, mut seen) = (Array::<u32, K>::zeros(a, 2)?, [0]);
    // SAFETY: it uses two words, whatever they hold, and the host has no view of them.
    unsafe {
        let running = gpu.load(LIVE_PTX)?.raw_kernel("mirror")?.spawn(one_thread(), (&mut words,))?;
        for value in 1..=9 {
            assert!(!running.is_finished()?);
            words.slice(..1).poke(&[value])?;
            while seen != [value] && !running.is_finished()? {
                words.slice(1..).peek(&mut seen)?;
            }
        }
        running.join()?;
    }
    assert_eq!(words.to_vec()?, [9, 9]);
    let mut all = vec![0; 5000];
    Array::<u32, K>::arange(a, 0..5000, 1)?.peek(&mut all)?;
    assert!(all.into_iter().eq(0..5000));
    fails!(words.peek(&mut seen), ErrorKind::LengthMismatch { from: 2, to: 1 });
    words.slice(..0).peek(&mut [])
}

fn a_peek_follows_the_first_fill_and_nothing_later<K: Kind>() -> Result<()> {
    let rig @ Rig { a, gpu, .. } = &Rig::new()?;
    let (mirror, mut seen) = (gpu.load(LIVE_PTX)?.raw_kernel("mirror")?, [0; 2]);
    rig.stall(a)?;
    let mut words = Array::<u32, K>::filled(a, 2, 4)?;
    // SAFETY: it uses two words, whatever they hold, and the host has no view of them.
    unsafe {
        mirror.launch(a, one_thread(), (&mut words,))?;
        words.peek(&mut seen)?;
        assert!(seen == [4, 4] && !a.is_idle()?);
        words.slice(..1).poke(&[9])?;
    }
    assert_eq!(words.to_vec()?, [9, 9]);
    Ok(())
}
