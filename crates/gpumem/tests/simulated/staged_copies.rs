//! The driver calls of copies that pass through pinned buffers.

use std::io::{self, Read};

use gpumem::sim::Profile;

use crate::support::*;

/// Nests `depth` transfers, each inside the reader of the one before, so that each holds a side stream.
struct Nested<'a> {
    stream: &'a Stream,
    depth: usize,
}

impl Read for Nested<'_> {
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        let mut array = DeviceArray::<u8>::unfilled(self.stream, to.len()).unwrap();
        match self.depth.checked_sub(1) {
            Some(depth) => array.read_from(Self { depth, ..*self }).unwrap(),
            None => array.copy_from_slice(self.stream, &vec![7; to.len()]).unwrap(),
        }
        array.host_mut().unwrap()[0] += 1;
        array.copy_to_slice(to).unwrap();
        Ok(to.len())
    }
}

#[test]
fn copies_share_streams_when_none_is_spare() -> Result<()> {
    let rig @ Rig { a, gpu, .. } = &Rig::simulated(Profile::default())?;
    gpu.set_spare_streams(0)?;
    let mut taken = Vec::new();
    while !rig.simulator().calls_during(|| taken.push(gpu.stream())).1.contains(&"cuStreamCreate") {}
    let mut bytes = [0; 2];
    let (_, calls) = rig.simulator().calls_during(|| Nested { stream: a, depth: 8 }.read(&mut bytes));
    assert!(bytes == [16, 7] && !calls.contains(&"cuStreamCreate"), "{bytes:?}");
    Ok(())
}

#[test]
fn any_one_call_may_fail_without_wrong_data_or_a_race() -> Result<()> {
    let (rig, mut errors) = (&Rig::simulated(Profile::default())?, 0);
    rig.allow_leaks();
    let (mut array, mut back) = (DeviceArray::<u8>::zeros(&rig.a, 9 * MIB)?, vec![0; 9 * MIB]);
    let data = [random::<u8>(9 * MIB), random(9 * MIB)];
    for (n, data) in (0..150).zip(data.iter().cycle()) {
        rig.simulator().fail_call(n);
        let outcome = if n % 4 < 2 {
            array.copy_from_slice(&rig.a, data).and_then(|()| array.write_to(&mut back[..]))
        } else {
            array.read_from(&data[..]).and_then(|()| array.copy_to_slice(&mut back))
        };
        if outcome.is_ok() {
            assert!(back == *data, "{n}");
        } else {
            fails!(outcome, ErrorKind::Driver { .. });
            errors += 1;
        }
    }
    assert!(errors > 30);
    Ok(())
}

#[test]
fn the_driver_makes_a_copy_for_which_nothing_can_be_pinned() -> Result<()> {
    for virtual_memory in [true, false] {
        // With virtual memory, there is room for one segment of staging memory and one for mapped arrays.
        let room = if virtual_memory { 4 * MIB } else { 0 } + MIB / 4;
        let profile = Profile::default().virtual_memory(virtual_memory).host_memory(room);
        let rig @ Rig { a, .. } = &Rig::simulated(profile)?;
        let _keeps_its_segment = MappedArray::<u8>::unfilled(a, 1)?;
        for len in [MIB / 2, 2 * MIB, 6 * MIB, 9 * MIB] {
            let (mut array, data) = (DeviceArray::<u8>::unfilled(a, len)?, [random(len), random(len)]);
            array.copy_from_slice(a, &data[0])?;
            assert!(array.to_vec()? == data[0]);
            // An upload to a range that is in use.
            rig.stall(a).and(array.fill(a, 0))?;
            array.copy_from_slice(a, &data[1])?;
            assert!(array.to_vec()? == data[1]);
        }
    }
    Ok(())
}

#[test]
fn later_copies_bring_staging_back_to_its_budget_after_a_burst() -> Result<()> {
    let rig @ Rig { a, gpu, .. } = &Rig::simulated(Profile::default())?;
    let (data, mut array) = (vec![1_u8; 8 * MIB], DeviceArray::<u8>::unfilled(a, 8 * MIB)?);
    let hold = rig.simulator().hold(a)?;
    array.fill(a, 0)?;
    for _ in 0..17 {
        let stream = gpu.stream()?;
        (0..4).try_for_each(|_| array.copy_from_slice(&stream, &data))?;
    }
    drop(hold);
    array.read_element(0)?;
    assert!(gpu.memory_stats()?.staging.held >= 544 * MIB);
    for _ in 0..8 {
        let _hold = rig.simulator().hold(a)?;
        array.fill(a, 0).and_then(|()| array.copy_from_slice(a, &data))?;
    }
    let cached = gpu.memory_stats()?.staging.cached;
    assert!((256 * MIB..=520 * MIB).contains(&cached), "{cached} bytes are cached");
    Ok(())
}

#[test]
fn a_loop_with_copies_and_a_host_view_over_the_budget_pins_memory_once() -> Result<()> {
    let rig @ Rig { a, .. } = &Rig::simulated(Profile::default())?;
    let (large, mut small) =
        (DeviceArray::<u8>::unfilled(a, 513 * MIB)?, DeviceArray::<u8>::unfilled(a, MIB)?);
    let mut round = || {
        drop(large.host()?);
        let _hold = rig.simulator().hold(a)?;
        small.fill(a, 0).and_then(|()| small.copy_from_slice(a, &vec![1; MIB]))
    };
    round()?;
    let (outcome, calls) = rig.simulator().calls_during(round);
    assert!(!calls.contains(&"cuMemUnmap"), "{calls:?}");
    outcome
}
