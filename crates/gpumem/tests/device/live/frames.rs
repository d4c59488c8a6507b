//! Snapshots and finished ranges: messages that hand over other memory.

use super::*;

type Paint = (Publisher<u32>, u64);

fn assert_whole(frame: &Frame<u32>) {
    let first = (frame.number() as u32).wrapping_mul(31);
    assert!(
        frame.iter().zip(0..).all(|(&cell, i)| cell == first.wrapping_add(i)),
        "frame {} is torn",
        frame.number()
    );
}

/// Takes frames until the kernel ends, and says how many.
fn watch(rig: &Rig, len: usize, shape: Shape, count: u64) -> Result<usize> {
    let (publisher, mut frames) = snapshots(&rig.a, len)?;
    let running = kernel::<Paint>(&rig.gpu, "paint")?.spawn(shape, (publisher, count))?;
    let mut numbers = Vec::new();
    while let Some(frame) = frames.latest()? {
        assert_whole(&frame);
        assert_eq!(frame.len(), len);
        numbers.push(frame.number());
    }
    assert!(numbers.is_sorted_by(|a, b| a < b) && numbers.last() == Some(&count));
    running.join().map(|()| numbers.len())
}

#[test]
fn frames_are_whole_and_rising_and_end_with_the_final_one() -> Result<()> {
    let rig = &Rig::new()?;
    watch(rig, 100, Shape::grid(3).block(8), 1000)?;
    watch(rig, 0, one_thread(), 0).map(drop)
}

#[test]
#[ignore = "needs a card's speed"]
fn a_hundred_thousand_snapshots_are_whole() -> Result<()> {
    let (rig, mut seen) = (&Rig::new()?, 0);
    while seen < 100_000 {
        seen += watch(rig, 16 << 10, Shape::grid(64).block(128), 100_000)?;
    }
    Ok(())
}

#[test]
fn a_host_that_never_looks_does_not_stall_the_kernel() -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::new()?;
    let (publisher, mut frames) = snapshots(a, 50)?;
    fails!(frames.try_latest(), ErrorKind::NotReady);
    kernel::<Paint>(gpu, "paint")?.spawn(Shape::grid(2).block(8), (publisher, 300))?.join()?;
    let last = frames.latest()?.unwrap();
    assert_whole(&last);
    assert_eq!(last.number(), 300);
    assert!(frames.latest()?.is_none());
    Ok(())
}

#[test]
fn each_chunk_arrives_once_and_before_the_kernel_ends() -> Result<()> {
    // Blocks and chunks do not line up, and the last of each is short.
    const LEN: usize = 1003;
    let Rig { a, gpu, .. } = &Rig::new()?;
    let ((output, mut ranges), go) = (finished_ranges(a, LEN, 100)?, LiveArray::zeros(a, 1)?);
    let squares = kernel::<(Output<u32>, Live<u32>, u32)>(gpu, "squares")?;
    let running = squares.spawn(Shape::grid(LEN.div_ceil(70)).block(16), (output, &go, 70))?;
    let expected: Vec<u32> = (0..LEN as u32).map(|i| i * i + 1).collect();

    let mut starts = Vec::new();
    for chunk in ranges.iter().take(10) {
        let (start, chunk) = chunk?;
        assert_eq!(chunk, &expected[start..LEN.min(start + 100)]);
        starts.push(start);
    }
    starts.sort_unstable();
    assert!(starts.into_iter().eq((100..LEN).step_by(100)) && !running.is_finished()?);

    fails!(ranges.try_recv(), ErrorKind::NotReady);
    go.store(0, 1)?;
    assert_eq!(ranges.recv()?, Some((0, &expected[..100])));
    assert_eq!(ranges.recv()?, None);
    assert_eq!(ranges.into_array().to_vec()?, expected);
    fails!(finished_ranges::<u8>(a, 1, 0), ErrorKind::InvalidInput { .. });
    Ok(())
}
