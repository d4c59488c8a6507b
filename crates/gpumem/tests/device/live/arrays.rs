//! Live arrays, and a running kernel's handle.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use super::*;

#[test]
fn a_flag_publishes_its_payload_in_both_directions() -> Result<()> {
    const ROUNDS: u64 = 10_000;
    let Rig { a, gpu, .. } = &Rig::new()?;
    let ping_pong = kernel::<(Live<u64>, u64)>(gpu, "ping_pong")?;
    for _ in 0..2 {
        let words = LiveArray::zeros(a, 4)?;
        let running = ping_pong.spawn(one_thread(), (&words, ROUNDS))?;
        for round in 1..=ROUNDS {
            let payload = fastrand::u64(..u64::MAX);
            words.store(1, payload).and(words.store(0, round))?;
            words.wait_until(2, |flag| flag == round)?;
            assert_eq!(words.load(3)?, payload + 1);
        }
        running.join()?;
    }
    Ok(())
}

#[test]
fn an_add_reaches_the_host_with_earlier_stores_and_no_later_fence() -> Result<()> {
    const THREADS: u32 = 2 * 32;
    let Rig { a, gpu, .. } = &Rig::new()?;
    let module = gpu.load(include_str!("../cuda/live_add.ptx"))?;
    // SAFETY: it has this signature, checks every index, and bears a change of `stop`.
    let kernel = unsafe { module.kernel::<(Live<u32>, InOut<u32>, In<u32>)>("add_then_spin") }?;
    let (count, mut stop) = (LiveArray::zeros(a, 1)?, MappedArray::from_slice(a, &[0])?);
    let mut payload = MappedArray::<u32>::zeros(a, THREADS as usize)?;
    // Not `peek` and `poke`, whose driver calls might do a fence's work.
    // SAFETY: both arrays outlive these references, and the host uses them in no other way meanwhile.
    let (words, is_stopped) = unsafe {
        let words = &*payload.host_mut()?.as_mut_ptr().cast::<[AtomicU32; THREADS as usize]>();
        (words, AtomicU32::from_ptr(stop.host_mut()?.as_mut_ptr()))
    };

    let running = kernel.spawn(Shape::grid(2).block(32), (&count, &mut payload, &stop))?;
    let arrival = count.wait_until_timeout(0, Duration::from_secs(10), |count| count == THREADS);
    let seen = words.each_ref().map(|word| word.load(Ordering::Relaxed));
    let had_finished = running.is_finished()?;
    is_stopped.store(1, Ordering::Release);
    running.join().and(arrival)?;

    assert!(!had_finished, "the end of the kernel may have published the adds");
    assert_eq!(seen, std::array::from_fn(|rank| 3 * rank as u32 + 1));
    Ok(())
}

#[test]
fn a_wait_ends_with_its_kernel() -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::new()?;
    let total = LiveArray::from_slice(a, &[5])?;
    let running = kernel::<(Live<u32>,)>(gpu, "count_threads")?.spawn(Shape::grid(3).block(40), (&total,))?;
    fails!(total.wait_until(0, |total| total > 125), ErrorKind::KernelEnded);
    assert!(running.is_finished()? && total.load(0)? == 125);
    fails!(total.load(1), ErrorKind::OutOfRange { .. });
    fails!(total.store(usize::MAX, 0), ErrorKind::OutOfRange { .. });
    Ok(())
}

#[test]
fn a_kernels_wait_ends_by_cancelling_dropping_or_its_deadline() -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::new()?;
    let (wait, mut outcome) =
        (kernel::<WaitForFlag>(gpu, "wait_for_flag")?, MappedArray::from_slice(a, &[0])?);

    let flag = LiveArray::zeros(a, 1)?;
    let running = wait.spawn(one_thread(), (&flag, &mut outcome))?;
    fails!(running.join_timeout(Duration::from_millis(5)), ErrorKind::TimedOut);
    fails!(flag.wait_until_timeout(0, Duration::ZERO, |flag| flag != 0), ErrorKind::TimedOut);
    assert!(!running.is_finished()?);
    running.cancel();
    assert_eq!(std::mem::take(&mut outcome.host_mut()?[0]), 2);

    let running = wait.spawn(one_thread(), (&flag, &mut outcome))?;
    drop(flag);
    running.join_timeout(Duration::from_secs(5))?;
    assert_eq!(std::mem::take(&mut outcome.host_mut()?[0]), 2);

    let flag = LiveArray::zeros(a, 1)?.with_wait_limit(Duration::from_millis(5));
    wait.spawn(one_thread(), (&flag, &mut outcome))?;
    fails!(flag.wait_until(0, |flag| flag != 0), ErrorKind::KernelGaveUp);
    assert_eq!(outcome.host()?[0], 2);
    Ok(())
}

#[test]
fn an_array_serves_one_launch_at_a_time_and_forgets_the_last() -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::new()?;
    let (wait, flag) = (kernel::<WaitForFlag>(gpu, "wait_for_flag")?, LiveArray::zeros(a, 1)?);
    let (mut first, mut second) = (MappedArray::from_slice(a, &[0])?, MappedArray::from_slice(a, &[0])?);
    let earlier = wait.spawn(one_thread(), (&flag, &mut first))?;
    fails!(wait.spawn(one_thread(), (&flag, &mut second)), ErrorKind::Busy { .. });
    earlier.cancel();

    let later = wait.spawn(one_thread(), (&flag, &mut second))?;
    earlier.cancel();
    fails!(later.join_timeout(Duration::from_millis(20)), ErrorKind::TimedOut);
    flag.store(0, 1).and(later.join())?;
    assert_eq!((first.host()?[0], second.host()?[0]), (2, 1));
    Ok(())
}
