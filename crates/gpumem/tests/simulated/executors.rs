//! A future's `poll` never waits for the GPU, however the driver blocks meanwhile.

use std::pin::pin;
use std::task::{Context, Waker};
use std::thread;
use std::time::Duration;

use gpumem::sim::Profile;

use crate::support::*;

fn rig() -> Result<Rig> {
    Rig::simulated(Profile::default().deadlock_after(Duration::from_secs(3)))
}

#[test]
fn a_host_view_frees_no_pinned_memory_on_its_executor() -> Result<()> {
    let rig @ Rig { a, b, .. } = &rig()?;
    // More than the budget of the staging cache, so that the next new block makes room first.
    drop(DeviceArray::<u8>::unfilled(a, 513 * MIB)?.host()?);
    let array = DeviceArray::filled(a, 10_000, 7_u8)?;
    a.synchronize()?;
    let (hold, mut view) = (rig.simulator().hold(b)?, pin!(array.host_async()));
    let first = view.as_mut().poll(&mut Context::from_waker(Waker::noop()));
    drop(hold);
    let view = if let std::task::Poll::Ready(view) = first { view } else { pollster::block_on(view) };
    assert_eq!(view?[..], [7; 10_000]);
    Ok(())
}

#[test]
fn futures_do_not_wait_for_a_launch_whose_stream_is_full() -> Result<()> {
    let rig @ Rig { a, .. } = &rig()?;
    let (source, mut target) = (MappedArray::<u8>::ones(a, 2)?, DeviceArray::<u8>::zeros(a, 2)?);
    a.synchronize()?;
    let hold = rig.simulator().hold(a)?;
    thread::scope(|scope| {
        let copy = |turn: usize| target.slice_mut(turn % 2..=turn % 2).copy_from(a, &source.slice(..1));
        let filler = scope.spawn(|| (0..1100).try_for_each(copy));
        let mut calls = 0;
        while std::mem::replace(&mut calls, rig.simulator().call_count()) != calls {
            thread::sleep(Duration::from_millis(200));
        }
        let (mut view, mut end) = (pin!(source.host_async()), pin!(a.synchronize_async()));
        let task = &mut Context::from_waker(Waker::noop());
        // The copies only read the source, so a view of it has nothing to wait for.
        assert!(matches!(view.as_mut().poll(task), std::task::Poll::Ready(Ok(view)) if *view == [1; 2]));
        assert!(end.as_mut().poll(task).is_pending());
        drop(hold);
        pollster::block_on(end).and(filler.join().unwrap())
    })
}
