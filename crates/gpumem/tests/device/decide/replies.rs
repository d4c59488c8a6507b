use super::*;

#[test]
fn values_of_any_small_size_arrive_whole() -> Result<()> {
    fn check<T: Element + PartialEq + std::fmt::Debug>(rig: &Rig, name: &str) -> Result<()> {
        let echo = kernel(&rig.gpu, name)?;
        for value in random::<T>(50) {
            assert_eq!(ask(&echo, &rig.a, value)?.wait()?, value);
        }
        Ok(())
    }
    let rig = Rig::new()?;
    check::<[u32; 64]>(&rig, "echo_largest")?;
    check::<[u8; 7]>(&rig, "echo_odd")?;
    check::<u32>(&rig, "echo_u32")
}

#[test]
fn a_value_can_be_read_again_and_after_its_stream_is_gone() -> Result<()> {
    let rig = Rig::new()?;
    let reply = ask(&kernel(&rig.gpu, "echo_u32")?, &rig.gpu.stream()?, 7_u32)?;
    assert_eq!([reply.wait()?, reply.try_wait()?, reply.wait_timeout(Duration::ZERO)?], [7; 3]);
    Ok(())
}

#[test]
fn a_raw_kernel_can_reply() -> Result<()> {
    let rig = Rig::new()?;
    let (reply_to, reply) = reply::<u32>(&rig.a)?;
    // SAFETY: these are its parameters.
    unsafe { rig.gpu.load(DECIDE_PTX)?.raw_kernel("echo_u32")?.launch(&rig.a, 1, (9_u32, reply_to)) }?;
    assert_eq!(reply.wait()?, 9);
    Ok(())
}

#[test]
fn a_kernel_that_ends_without_replying_is_an_error() -> Result<()> {
    let rig = Rig::new()?;
    let (echo, silent) = (kernel(&rig.gpu, "echo_u32")?, kernel::<(ReplyTo<u32>,)>(&rig.gpu, "stay_silent")?);
    // This leaves a value in the slot that comes next.
    assert_eq!(ask(&echo, &rig.a, 5_u32)?.wait()?, 5);
    let (reply_to, reply) = reply(&rig.a)?;
    silent.launch(&rig.a, 1, (reply_to,))?;
    fails!(reply.wait(), ErrorKind::KernelEnded);
    fails!(reply.try_wait(), ErrorKind::KernelEnded);
    fails!(reply.wait_timeout(Duration::ZERO), ErrorKind::KernelEnded);
    Ok(())
}

#[test]
fn a_reply_that_is_never_launched_is_an_error() -> Result<()> {
    let rig = Rig::new()?;
    let echo: Echo<u32> = kernel(&rig.gpu, "echo_u32")?;
    let (reply_to, refused) = reply(&rig.a)?;
    fails!(refused.try_wait(), ErrorKind::NotReady);
    fails!(echo.launch(&rig.a, Shape::grid(0), (1, reply_to)), ErrorKind::InvalidShape { .. });
    fails!(refused.wait(), ErrorKind::KernelEnded);
    let (_, unused) = reply::<u32>(&rig.a)?;
    fails!(unused.wait(), ErrorKind::KernelEnded);
    Ok(())
}

#[test]
fn another_thread_can_wait_before_the_launch() -> Result<()> {
    let rig = Rig::new()?;
    let (echo, (reply_to, reply)): (Echo<u32>, _) = (kernel(&rig.gpu, "echo_u32")?, reply(&rig.a)?);
    let waiter = std::thread::spawn(move || reply.wait());
    echo.launch(&rig.b, 1, (4, reply_to))?;
    assert_eq!(waiter.join().unwrap()?, 4);
    Ok(())
}

#[test]
fn a_late_write_never_shows_up_in_a_reused_slot() -> Result<()> {
    let rig = Rig::new()?;
    let echo: Echo<u32> = kernel(&rig.gpu, "echo_u32")?;
    for late_on in [&rig.a, &rig.b] {
        rig.stall(late_on)?;
        let (reply_to, abandoned) = reply(&rig.a)?;
        echo.launch(late_on, 1, (1, reply_to))?;
        drop(abandoned);

        let (reply_to, next) = reply(&rig.a)?;
        let other = ask(&echo, &rig.a, 3)?;
        assert_eq!(other.wait()?, 3);
        late_on.synchronize()?;
        fails!(next.try_wait(), ErrorKind::NotReady);
        echo.launch(&rig.a, 1, (2, reply_to))?;
        assert_eq!([next.wait()?, other.wait()?], [2, 3]);
    }
    Ok(())
}

#[test]
fn slots_are_reused() -> Result<()> {
    let rig = Rig::new()?;
    let echo = kernel(&rig.gpu, "echo_u32")?;
    ask(&echo, &rig.a, 0)?.wait()?;
    let before = rig.gpu.memory_stats()?.staging;
    for value in 0..300_u32 {
        drop(ask(&echo, &rig.a, value)?);
        assert_eq!(ask(&echo, &rig.a, !value)?.wait()?, !value);
    }
    assert_eq!(rig.gpu.memory_stats()?.staging, before);
    Ok(())
}

#[test]
fn waiting_for_any_gives_the_oldest_arrival_and_then_the_failures() -> Result<()> {
    let rig = Rig::new()?;
    let echo = kernel(&rig.gpu, "echo_u32")?;
    let mut replies = (0..5_u32).map(|value| ask(&echo, &rig.a, value)).collect::<Result<Vec<_>>>()?;
    replies.push(reply(&rig.a)?.1);
    fastrand::shuffle(&mut replies);
    rig.a.synchronize()?;
    for value in 0..5 {
        assert_eq!(replies.swap_remove(Reply::wait_any(&replies)?).try_wait()?, value);
    }
    let (_unlaunched, pending) = reply(&rig.a)?;
    replies.insert(0, pending);
    assert_eq!(Reply::wait_any(&replies)?, 1);
    fails!(Reply::wait_any_timeout(&replies[..1], MOMENT), ErrorKind::TimedOut);
    fails!(Reply::wait_any(&replies[..0]), ErrorKind::InvalidInput { .. });
    Ok(())
}

#[test]
fn a_failure_is_not_starved_by_younger_arrivals() -> Result<()> {
    let rig = Rig::new()?;
    let (_, failed) = reply::<u32>(&rig.a)?;
    let arrived = ask(&kernel(&rig.gpu, "echo_u32")?, &rig.a, 1)?;
    rig.stall(&rig.a).and(rig.a.synchronize())?;
    assert_eq!(Reply::wait_any([&arrived, &failed])?, 1);
    Ok(())
}

#[test]
fn a_value_that_is_empty_or_large_is_refused() -> Result<()> {
    let rig = Rig::new()?;
    fails!(reply::<[u8; 257]>(&rig.a), ErrorKind::InvalidInput { .. });
    fails!(reply::<()>(&rig.a), ErrorKind::InvalidInput { .. });
    let array = DeviceArray::<u64>::zeros(&rig.a, 40)?;
    fails!(array.fetch::<33>(&rig.a, 0), ErrorKind::InvalidInput { .. });
    fails!(array.fetch::<0>(&rig.a, 0), ErrorKind::InvalidInput { .. });
    fails!(array.fetch::<2>(&rig.a, 39), ErrorKind::OutOfRange { .. });
    fails!(array.fetch::<2>(&rig.a, usize::MAX), ErrorKind::OutOfRange { .. });
    Ok(())
}

fn a_fetch_follows_its_writers_and_precedes_later_ones<K: Kind>() -> Result<()> {
    let (rig, values) = (Rig::new()?, random::<u32>(100));
    let (x, mut y) = (DeviceArray::from_slice(&rig.a, &values)?, Array::<u32, K>::zeros(&rig.a, 100)?);
    rig.stall(&rig.a)?;
    rig.add.launch(&rig.a, 100, (&x, &mut y, 0))?;
    let (words, bytes) = (y.fetch::<64>(&rig.b, 36)?, y.cast::<u8>()?.fetch::<5>(&rig.b, 395)?);
    y.fill(&rig.c, 0)?;
    drop(y);
    assert_eq!(words.wait()?, values[36..]);
    assert_eq!(bytes.wait()?, bytemuck::cast_slice::<_, u8>(&values)[395..]);
    Ok(())
}

for_each_kind!(a_fetch_follows_its_writers_and_precedes_later_ones);
