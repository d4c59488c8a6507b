//! Streams that are made ahead, and used again.

use gpumem::sim::{Profile, Simulator};

use crate::support::*;

#[test]
fn as_many_as_would_fill_the_card_are_refused() -> Result<()> {
    let rig = Rig::simulated(Profile::default().memory(100 * MIB))?;
    fails!(rig.gpu.set_spare_streams(1000), ErrorKind::OutOfMemory { .. });
    Ok(())
}

#[test]
fn dropped_ones_count_only_once_they_are_idle() -> Result<()> {
    let simulator = Simulator::new(Profile::default());
    let gpu = simulator.open(0)?;
    gpu.set_spare_streams(2)?;
    let use_one = |_| MappedArray::<u32>::ones(&gpu.stream()?, 1)?.host().map(drop);
    let (outcome, calls) = simulator.calls_during(|| (0..20).try_for_each(use_one));
    assert!(outcome.is_ok() && !calls.contains(&"cuStreamCreate"));

    let hold = |_| simulator.hold(&gpu.stream()?);
    let (holds, calls) = simulator.calls_during(|| (0..3).map(hold).collect::<Result<Vec<_>>>());
    assert!(holds.is_ok() && calls.contains(&"cuStreamCreate"));
    Ok(())
}

#[test]
fn a_new_stream_does_not_inherit_a_dropped_ones_work() -> Result<()> {
    let simulator = Simulator::new(Profile::default());
    let gpu = simulator.open(0)?;
    gpu.set_spare_streams(2)?;
    let dropped = gpu.stream()?;
    let (hold, ones) = (simulator.hold(&dropped)?, MappedArray::<u32>::ones(&dropped, 1)?);
    drop(dropped);
    for _ in 0..20 {
        assert_eq!(*MappedArray::filled(&gpu.stream()?, 1, 7)?.host()?, [7]);
    }
    fails!(ones.try_host(), ErrorKind::NotReady);
    drop(hold);
    assert_eq!(*ones.host()?, [1]);
    Ok(())
}
