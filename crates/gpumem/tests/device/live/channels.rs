//! Channels. Every ring wraps its positions and its tags after its first lap.

use std::time::Duration;

use super::*;

/// Sends the numbers below `count` as records of `N` words, and checks that each arrives once and whole.
fn cross<const N: usize>(
    rig: &Rig,
    count: u32,
    capacity: usize,
    threads: usize,
    pause_every: usize,
) -> Result<()> {
    let send = kernel::<(ToHost<[u32; N]>, u32)>(&rig.gpu, &format!("send_{N}"))?;
    let (to_host, mut receiver) = channel_to_host(&rig.a, capacity)?;
    let running = send.spawn(Shape::grid(threads / 32).block(32), (to_host, count))?;
    // One thread's records arrive in order, so each number must be the next that its thread owes.
    let mut owed: Vec<u32> = (0..threads as u32).collect();
    let (mut batch, mut received) = (vec![[0; N]; 1000], 0);
    while let taken @ 1.. = receiver.recv_many(&mut batch)? {
        for record in &batch[..taken] {
            let (number, owed) = (record[0], &mut owed[record[0] as usize & (threads - 1)]);
            let is_whole = record
                .iter()
                .zip(0..)
                .all(|(&word, w)| word == number.wrapping_mul(2 * w + 1).wrapping_add(w));
            assert!(is_whole && number == *owed, "{record:?} instead of number {owed}");
            *owed += threads as u32;
        }
        if (received + taken) / pause_every > received / pause_every {
            std::thread::sleep(Duration::from_millis(1));
        }
        received += taken;
    }
    assert_eq!(received, count as usize);
    running.join()
}

const NEVER: usize = usize::MAX;

#[test]
fn records_of_every_size_arrive_once_and_whole() -> Result<()> {
    let rig = &Rig::new()?;
    cross::<1>(rig, 0, 8, 32, NEVER)?;
    cross::<1>(rig, 300, 1, 32, NEVER)?;
    cross::<2>(rig, 5000, 100, 256, 500)?;
    cross::<6>(rig, 2000, 64, 64, NEVER)?;
    cross::<64>(rig, 300, 16, 64, NEVER)
}

#[test]
#[ignore = "needs a card's speed"]
fn a_billion_records_arrive_once_and_whole() -> Result<()> {
    let rig = &Rig::new()?;
    cross::<1>(rig, 500_000_000, 1 << 20, 1 << 16, NEVER)?;
    cross::<2>(rig, 400_000_000, 1 << 20, 1 << 18, NEVER)?;
    cross::<6>(rig, 100_000_000, 1 << 18, 1 << 16, NEVER)?;
    cross::<64>(rig, 5_000_000, 1 << 14, 1 << 14, NEVER)?;
    cross::<2>(rig, 200_000, 2, 1 << 10, NEVER)?;
    cross::<6>(rig, 2_000_000, 1 << 10, 1 << 18, 5000)
}

#[test]
fn try_send_says_exactly_which_records_were_sent() -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::new()?;
    let ((to_host, mut receiver), mut accepted) = (channel_to_host(a, 16)?, DeviceArray::zeros(a, 200)?);
    kernel::<(ToHost<u32>, InOut<u32>)>(gpu, "offer")?.spawn(200, (to_host, &mut accepted))?.join()?;
    let mut received = receiver.iter().collect::<Result<Vec<_>>>()?;
    received.sort_unstable();
    let accepted: Vec<u32> =
        (0..).zip(accepted.to_vec()?).filter(|&(_, yes)| yes == 1).map(|(number, _)| number).collect();
    assert_eq!((received.len(), received), (16, accepted));
    Ok(())
}

#[test]
fn a_send_that_gives_up_is_reported_and_hides_no_later_record() -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::new()?;
    let ((to_host, mut receiver), step) = (channel_to_host(a, 2)?, LiveArray::zeros(a, 2)?);
    let to_host = to_host.with_wait_limit(Duration::from_millis(5));
    kernel::<(ToHost<u32>, Live<u32>)>(gpu, "leave_a_hole")?.spawn(one_thread(), (to_host, &step))?;
    step.wait_until(0, |step| step == 1)?;
    assert_eq!([receiver.recv()?, receiver.recv()?], [Some(0), Some(1)]);
    fails!(receiver.try_recv(), ErrorKind::NotReady);
    step.store(1, 1)?;
    assert_eq!(receiver.recv()?, Some(3));
    fails!(receiver.recv(), ErrorKind::KernelGaveUp);
    assert_eq!(receiver.iter().count(), 1);
    Ok(())
}

#[test]
fn dropping_either_end_wakes_the_other() -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::new()?;
    let (to_host, receiver) = channel_to_host(a, 4)?;
    let running = kernel::<(ToHost<[u32; 1]>, u32)>(gpu, "send_1")?.spawn(64, (to_host, u32::MAX))?;
    drop(receiver);
    running.join_timeout(Duration::from_secs(5))?;

    let (to_host, mut receiver) = channel_to_host::<u8>(a, 4)?;
    fails!(receiver.recv_timeout(Duration::from_millis(1)), ErrorKind::TimedOut);
    drop(to_host);
    assert_eq!(receiver.recv()?, None);
    fails!(channel_to_host::<u8>(a, 0), ErrorKind::InvalidInput { .. });
    fails!(channel_to_device::<u8>(a, usize::MAX), ErrorKind::InvalidInput { .. });
    Ok(())
}

type Echo = (FromHost<[u8; 7]>, ToHost<[u8; 7]>);

#[test]
fn records_go_to_many_threads_and_back_until_the_close() -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::new()?;
    let ((mut sender, from_host), (to_host, mut receiver)) =
        (channel_to_device(a, 32)?, channel_to_host(a, 8)?);
    let mut records = random::<[u8; 7]>(1500);
    sender.send(records[0])?;
    let running = kernel::<Echo>(gpu, "echo")?.spawn(Shape::grid(2).block(48), (from_host, to_host))?;
    let mut back = std::thread::scope(|scope| {
        let sending = scope.spawn(|| sender.send_all(&records[1..]).and_then(|()| sender.close()));
        receiver.iter().collect::<Result<Vec<_>>>().and_then(|back| sending.join().unwrap().map(|()| back))
    })?;
    records.sort_unstable();
    back.sort_unstable();
    assert!(back == records);
    running.join()
}

#[test]
fn the_host_learns_when_records_will_not_be_taken() -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::new()?;
    let ((mut sender, from_host), mut sum) = (channel_to_device(a, 2)?, DeviceArray::zeros(a, 1)?);
    sender.send_all(&[10, 20])?;
    fails!(sender.try_send(30), ErrorKind::NotReady);
    fails!(sender.send_timeout(30, Duration::from_millis(1)), ErrorKind::TimedOut);
    kernel::<(FromHost<u32>, InOut<u32>)>(gpu, "take_what_is_there")?
        .spawn(one_thread(), (from_host, &mut sum))?
        .join()?;
    assert_eq!(sum.to_vec()?, [30]);
    fails!(sender.send_all(&[1, 2, 3]), ErrorKind::KernelEnded);
    fails!(sender.close(), ErrorKind::KernelEnded);

    let ((mut sender, from_host), (to_host, _receiver)) = (channel_to_device(a, 2)?, channel_to_host(a, 2)?);
    let from_host = from_host.with_wait_limit(Duration::from_millis(1));
    kernel::<Echo>(gpu, "echo")?.spawn(one_thread(), (from_host, to_host))?.join()?;
    fails!(sender.send([0; 7]), ErrorKind::KernelGaveUp);
    Ok(())
}
