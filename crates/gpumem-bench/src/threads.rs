//! Launches from 8 threads at once, each with a stream and arrays of its own.

use std::sync::Barrier;
use std::thread;
use std::time::Instant;

use anyhow::{Result, ensure};
use gpumem::{DeviceArray, InOut, Kernel};

use crate::launch::PTX;
use crate::measure::compare;
use crate::raw::call;
use crate::report::{Row, Unit};
use crate::rig::Rig;

const THREADS: usize = 8;
/// Of each thread in a sample. It is under the driver's queue depth, so that no launch waits for the card.
const LAUNCHES: usize = 1000;
const SAMPLES: usize = 60;

/// Gives the time from the first thread's start to the last one's end. `work` gives when its launches
/// began and ended. Its argument waits for the other threads, and tells the time.
fn together(work: impl Fn(&dyn Fn() -> Instant) -> Result<(Instant, Instant)> + Sync) -> Result<f64> {
    let barrier = Barrier::new(THREADS);
    let start = || (barrier.wait(), Instant::now()).1;
    let spans: Vec<_> = thread::scope(|scope| {
        let threads = [(); THREADS].map(|()| scope.spawn(|| work(&start)));
        threads.into_iter().map(|thread| thread.join().expect("it does not panic")).collect::<Result<_>>()
    })?;
    let (first, last) = (spans.iter().map(|span| span.0).min(), spans.iter().map(|span| span.1).max());
    Ok(first.zip(last).map_or(0.0, |(first, last)| (last - first).as_secs_f64() * 1e6))
}

pub fn rows(Rig { gpu, raw, .. }: &Rig) -> Result<Vec<Row>> {
    let amount = fastrand::u32(..) | 1;
    let expected = amount.wrapping_mul(LAUNCHES as u32);
    // SAFETY: it has this signature, and checks its index.
    let tick: Kernel<(InOut<u32>, u32)> = unsafe { gpu.load(PTX)?.kernel("tick") }?.fix_block(1)?;
    let with_gpumem = |has_context| {
        together(|start| {
            raw.make_current(has_context)?;
            let stream = gpu.stream()?;
            let mut total = DeviceArray::from_slice(&stream, &[0])?;
            let started = start();
            (0..LAUNCHES).try_for_each(|_| tick.launch(&stream, 1, (&mut total, amount)))?;
            let span = (started, Instant::now());
            start();
            ensure!(total.to_vec()? == [expected], "a launch was lost");
            Ok(span)
        })
    };

    let function = raw.function(PTX, "tick_bare")?;
    let mut with_raw = || {
        together(|start| {
            raw.make_current(true)?;
            let (stream, total) = (raw.new_stream()?, raw.device(4)?);
            total.write(&[0; 4])?;
            let started = start();
            // SAFETY: these are its parameters. The driver reads the low half of the second.
            (0..LAUNCHES).try_for_each(|_| unsafe {
                raw.launch(function, 1, stream, [total.address, amount.into()])
            })?;
            let span = (started, Instant::now());
            start();
            // SAFETY: the stream is ours.
            unsafe { call!(raw, cuStreamSynchronize(stream)).and(call!(raw, cuStreamDestroy_v2(stream))) }?;
            ensure!(total.to_vec()? == expected.to_ne_bytes(), "a launch was lost");
            Ok(span)
        })
    };
    let unit = Unit::MillionsPerSecond(THREADS * LAUNCHES);
    let rows = [("", true), ("/no_context", false)].into_iter().map(|(suffix, has_context)| {
        Ok(compare(unit, SAMPLES, [Some(&mut || with_gpumem(has_context)), Some(&mut with_raw), None])?
            .named(suffix.into()))
    });
    rows.collect()
}
