//! What it costs in driver calls when many things are pending.

use std::time::Duration;

use gpumem::sim::Profile;

use crate::support::*;

#[test]
fn a_wait_for_any_reply_asks_about_each_stream_once() -> Result<()> {
    let rig @ Rig { a, b, .. } = &Rig::simulated(Profile::default())?;
    let x = DeviceArray::<u32>::ones(a, 1)?;
    a.synchronize()?;
    let _holds = (rig.simulator().hold(a)?, rig.simulator().hold(b)?);
    let replies = (0..600).map(|at| x.fetch::<1>([a, b][at % 2], 0)).collect::<Result<Vec<_>>>()?;
    let (outcome, calls) = rig.simulator().calls_during(|| Reply::wait_any_timeout(&replies, Duration::ZERO));
    fails!(outcome, ErrorKind::TimedOut);
    assert_eq!(calls.iter().filter(|call| call.ends_with("Query")).count(), 2);
    Ok(())
}

#[test]
fn a_read_of_a_whole_array_follows_every_stream_that_is_writing_its_many_ranges() -> Result<()> {
    let rig @ Rig { a, b, c, .. } = &Rig::simulated(Profile::default())?;
    let (mut x, mut y) = (DeviceArray::<u32>::zeros(a, 200)?, DeviceArray::zeros(c, 200)?);
    a.synchronize()?;
    let holds = (rig.simulator().hold(a)?, rig.simulator().hold(b)?);
    for (stream, half, value) in [(a, 0..100, 1), (b, 100..200, 2)] {
        half.into_iter().try_for_each(|at| x.slice_mut(at..=at).fill(stream, value))?;
        y.copy_from(c, &x)?;
    }
    drop(holds.0);
    a.synchronize()?;
    fails!(y.try_host(), ErrorKind::NotReady);
    drop(holds.1);
    assert_eq!(y.to_vec()?, [[1; 100], [2; 100]].concat());
    Ok(())
}
