//! The slices that snapshots and finished ranges hand out, which no host lock guards.

use super::*;

type Squares = (Output<u32>, Live<u32>, u32);

#[test]
fn a_frame_stays_as_it_is_while_its_kernel_goes_on_and_ends() -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::new()?;
    let paint = kernel::<(Publisher<u32>, u64)>(gpu, LIVE_PTX, "paint")?;
    let (publisher, mut frames) = snapshots(a, 20)?;
    let running = paint.spawn(Shape::grid(2).block(4), (publisher, 500))?;
    let frame = frames.latest()?.unwrap();
    running.join()?;
    drop(paint);
    gpu.trim()?;
    let _same_size = MappedArray::<u32>::zeros(a, 4 * 20)?;
    a.synchronize()?;
    let first = frame.number() as u32 * 31;
    assert!(frame.iter().copied().eq(first..first + 20));
    Ok(())
}

#[test]
fn frames_that_nobody_wants_are_not_reused_under_their_kernel() -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::new()?;
    let paint = kernel::<(Publisher<u32>, u64)>(gpu, LIVE_PTX, "paint")?;
    let (publisher, frames) = snapshots(a, 64)?;
    drop(frames);
    let running = paint.spawn(Shape::grid(2).block(4), (publisher, 100))?;
    let same_size = MappedArray::<u32>::filled(a, 4 * 64, 7)?;
    running.join()?;
    assert_eq!(*same_size.host()?, [7; 4 * 64]);
    Ok(())
}

#[test]
fn an_output_that_is_taken_before_its_launch_is_locked_like_any_array() -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::new()?;
    let squares = kernel::<Squares>(gpu, LIVE_PTX, "squares")?;
    let ((output, ranges), go) = (finished_ranges(a, 4, 2)?, LiveArray::from_slice(a, &[1])?);
    let mut array = ranges.into_array();
    let mut view = array.host_mut()?;
    view.fill(7);
    fails!(squares.spawn(one_thread(), (output, &go, 4)), ErrorKind::Locked);
    assert_eq!(*view, [7; 4]);
    Ok(())
}

#[test]
fn an_output_that_is_taken_during_its_launch_cannot_be_viewed_until_the_end() -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::new()?;
    let squares = kernel::<Squares>(gpu, LIVE_PTX, "squares")?;
    let ((output, ranges), go) = (finished_ranges(a, 4, 2)?, LiveArray::zeros(a, 1)?);
    let running = squares.spawn(one_thread(), (output, &go, 4))?;
    let array = ranges.into_array();
    fails!(array.host(), ErrorKind::Busy { .. });
    go.store(0, 1).and(running.join())?;
    assert_eq!(*array.host()?, [1, 2, 5, 10]);
    Ok(())
}
