//! Whether an operation gets slower as arrays, operations or one array's ranges pile up.

use anyhow::{Result, ensure};
use gpumem::DeviceArray;

use crate::launch::accumulate;
use crate::measure::{compare, time};
use crate::report::{Row, Unit};
use crate::rig::Rig;

const MANY: usize = 100_000;
const BATCH: usize = 250;

pub fn rows(rig: &Rig) -> Result<Vec<Row>> {
    let (stream, kernel) = (&rig.stream, accumulate(rig)?);
    let (one, zero) = (DeviceArray::<u32>::ones(stream, 1)?, DeviceArray::<u32>::zeros(stream, 1)?);
    let measure = |name: &str, samples, operation: &mut dyn FnMut() -> Result<()>| -> Result<Row> {
        let mut sample =
            || time(BATCH, &mut *operation).and_then(|sample| Ok(stream.synchronize().map(|()| sample)?));
        Ok(compare(Unit::Microseconds, samples, [Some(&mut sample), None, None])?.named(format!("/{name}")))
    };
    let mut rows = Vec::new();

    // One operation: allocate, launch, drop.
    let mut churn = || Ok(kernel.launch(stream, 1, (&one, &zero, &mut DeviceArray::unfilled(stream, 1)?))?);
    rows.push(measure("at_first", 100, &mut churn)?);
    let live = (0..MANY).map(|_| DeviceArray::<u32>::zeros(stream, 1)).collect::<Result<Vec<_>, _>>()?;
    rows.push(measure("100k_arrays", 100, &mut churn)?);
    drop(live);
    time(10_000_000, &mut churn)?;
    rows.push(measure("10m_operations", 100, &mut churn)?);

    // One operation: a launch on the next element of one array, which the host never looks at.
    for (name, len) in [("16_ranges", 16), ("100k_ranges", MANY)] {
        let (mut sums, mut launches) = (DeviceArray::<u32>::zeros(stream, len)?, 0);
        rows.push(measure(name, 2 * MANY / BATCH, &mut || {
            let at = launches * 7919 % len;
            launches += 1;
            Ok(kernel.launch(stream, 1, (&one, &zero, sums.slice_mut(at..=at)))?)
        })?);
        ensure!(sums.host()?.iter().sum::<u32>() as usize == launches, "a launch was lost");
    }
    Ok(rows)
}
