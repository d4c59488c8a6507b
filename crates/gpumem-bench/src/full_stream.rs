//! What others notice while one thread's launch is blocked, because its stream is full.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use gpumem::{Device, DeviceArray, In, InOut, MappedArray, Reply, Shape};

use crate::measure::{compare, time};
use crate::report::{Row, Unit};

/// For its kernel `gate`, which keeps a stream busy for a given time.
const PTX: &str = include_str!("../../gpumem/tests/device/cuda/tests.ptx");
const HOLD: Duration = Duration::from_secs(2);

/// Each row is measured with 30 replies pending on a held stream: first with room in that stream, and then with none.
pub fn rows(gpu: &Device) -> Result<Vec<Row>> {
    let (held, other) = (&gpu.stream()?, &gpu.stream()?);
    let module = gpu.load(PTX)?;
    // SAFETY: it has this signature, and gets the two flags that it uses.
    let gate = unsafe { module.kernel::<(InOut<u32>, u64)>("gate") }?;
    // SAFETY: it has this signature, and checks every index.
    let add = unsafe { module.kernel::<(In<u32>, InOut<u32>, u32)>("add") }?;
    let (source, mut target) = (DeviceArray::<u32>::ones(other, 1)?, DeviceArray::<u32>::zeros(other, 2)?);
    let (mut flags, (mut filled, mut viewed)) = (MappedArray::zeros(other, 2)?, target.split_at_mut(1)?);
    // The reply slots and the staging memory are pinned beforehand.
    drop((viewed.host()?, (0..30).map(|_| gpumem::reply::<u32>(held)).collect::<Vec<_>>()));
    gate.launch(held, Shape::grid(1).block(1), (&mut flags, HOLD.as_nanos() as u64))?;
    let replies = (0..30).map(|_| source.fetch::<1>(held, 0)).collect::<Result<Vec<_>, _>>()?;

    let mut measure = |state: &str| -> Result<Vec<Row>> {
        let operations: [(&str, &mut dyn FnMut() -> Result<()>); 4] = [
            ("any_1ms", &mut || {
                let outcome = Reply::wait_any_timeout(&replies, Duration::from_millis(1));
                ensure!(outcome.is_err(), "the stream is no longer held");
                Ok(())
            }),
            ("await", &mut || Ok(pollster::block_on(source.fetch::<1>(other, 0)?).map(drop)?)),
            ("alloc_20k", &mut || Ok(DeviceArray::<u8>::zeros(other, 20_000).map(drop)?)),
            ("view_mut", &mut || Ok(viewed.host_mut().map(drop)?)),
        ];
        let row = |(name, operation): (_, &mut dyn FnMut() -> Result<()>)| {
            let mut sample = || time(1, &mut *operation);
            Ok(compare(Unit::Microseconds, 30, [Some(&mut sample), None, None])?
                .named(format!("/{name}/{state}")))
        };
        operations.into_iter().map(row).collect()
    };
    let (mut rows, begun) = (measure("room")?, AtomicUsize::new(0));
    thread::scope(|scope| {
        let launch = |_| {
            begun.fetch_add(1, Relaxed);
            add.launch(held, 1, (&source, &mut filled, 1))
        };
        let filler = scope.spawn(|| (0..3000).try_for_each(launch));
        let mut seen = usize::MAX;
        while std::mem::replace(&mut seen, begun.load(Relaxed)) != seen {
            thread::sleep(Duration::from_millis(50));
        }
        rows.extend(measure("full")?);
        ensure!(!filler.is_finished(), "the stream was not full throughout");
        filler.join().expect("it does not panic")?;
        Ok(held.synchronize().map(|()| rows)?)
    })
}
