//! Launching a kernel, reading its `u32`, and launching the next with that.

use anyhow::Result;
use cudarc::driver::{LaunchConfig, PushKernelArg};
use gpumem::kind::Kind;
use gpumem::{Array, DeviceArray, InOut, Kernel, Reply, ReplyTo, Stream, kind};

use crate::chain::{Chain, LANES, LINE, PTX, drive, kernel};
use crate::measure::{compare, time};
use crate::raw::call;
use crate::report::{Row, Unit};
use crate::rig::Rig;

const BATCH: usize = 50;
const SAMPLES: usize = 400;

type ToReply = Kernel<(u32, ReplyTo<u32>)>;
type ToArray = Kernel<(u32, InOut<u32>)>;
type Step<'a> = Box<dyn FnMut(u32) -> Result<u32> + 'a>;

#[inline]
fn ask(kernel: &ToReply, stream: &Stream, value: u32) -> gpumem::Result<Reply<u32>> {
    let (reply_to, reply) = gpumem::reply(stream)?;
    kernel.launch(stream, 1, (value, reply_to)).map(|()| reply)
}

fn through_array<'a, K: Kind>(kernel: &'a ToArray, stream: &'a Stream) -> Result<Step<'a>> {
    let mut result = Array::<u32, K>::zeros(stream, 1)?;
    Ok(Box::new(move |value| {
        kernel.launch(stream, 1, (value, &mut result))?;
        Ok(result.host()?[0])
    }))
}

/// Raw polls a tagged word. The further rows are gpumem's other ways, each beside the same raw.
pub fn one(rig: &Rig) -> Result<Vec<Row>> {
    let Rig { stream, raw, cudarc, .. } = rig;
    let (function, answer, mut chain) = (raw.function(PTX, "to_word")?, raw.pinned(8)?, [Chain::new()]);
    answer.write(&[0; 8])?;
    // SAFETY: these are its parameters.
    let launch = |_, word| unsafe { raw.launch(function, 1, raw.stream, [word, answer.address]) };
    let mut with_raw = || time(BATCH, || drive(&mut chain, answer.words(), 1, launch));

    let function = cudarc.context().load_module(PTX.into())?.load_function("to_pointer")?;
    let (mut result, mut chain) = (cudarc.alloc_zeros::<u32>(1)?, Chain::new());
    let shape = LaunchConfig { grid_dim: (1, 1, 1), block_dim: (1, 1, 1), shared_mem_bytes: 0 };
    let mut with_cudarc = || {
        time(BATCH, || {
            let mut copy = [0];
            // SAFETY: these are its parameters.
            unsafe { cudarc.launch_builder(&function).arg(&chain.value).arg(&mut result).launch(shape) }?;
            cudarc.memcpy_dtoh(&result, &mut copy)?;
            chain.advance(copy[0])
        })
    };

    let (to_reply, to_array): (ToReply, ToArray) = (kernel(rig, "to_reply")?, kernel(rig, "to_array")?);
    let mut result = DeviceArray::zeros(stream, 1)?;
    let fetch = |value| {
        to_array.launch(stream, 1, (value, &mut result))?;
        Ok(result.fetch::<1>(stream, 0)?.wait()?[0])
    };
    let ways: [(&str, Step); 6] = [
        ("", Box::new(|value| Ok(ask(&to_reply, stream, value)?.wait()?))),
        ("/await", Box::new(|value| Ok(pollster::block_on(ask(&to_reply, stream, value)?)?))),
        ("/fetch", Box::new(fetch)),
        ("/mapped", through_array::<kind::Mapped>(&to_array, stream)?),
        ("/device", through_array::<kind::Device>(&to_array, stream)?),
        ("/unified", through_array::<kind::Unified>(&to_array, stream)?),
    ];
    let rows = ways.into_iter().map(|(suffix, mut step)| {
        let mut chain = Chain::new();
        let mut with_gpumem = || time(BATCH, || chain.advance(step(chain.value)?));
        let with_cudarc = suffix.is_empty().then_some(&mut with_cudarc as _);
        Ok(compare(Unit::Microseconds, SAMPLES, [Some(&mut with_gpumem), Some(&mut with_raw), with_cudarc])?
            .named(suffix.into()))
    });
    rows.collect()
}

/// One chain on each of 16 streams.
pub fn many(rig: &Rig) -> Result<Vec<Row>> {
    const COUNT: usize = 2000;
    let Rig { gpu, raw, .. } = rig;
    let (to_reply, mut chains): (ToReply, _) = (kernel(rig, "to_reply")?, [(); LANES].map(|()| Chain::new()));
    let streams = (0..LANES).map(|_| gpu.stream()).collect::<Result<Vec<_>, _>>()?;
    let mut run = || {
        let first = (0..LANES).map(|lane| Ok((lane, ask(&to_reply, &streams[lane], chains[lane].value)?)));
        let mut running = first.collect::<Result<Vec<_>>>()?;
        for made in 1..=COUNT {
            let (lane, reply) = running.swap_remove(Reply::wait_any(running.iter().map(|(_, reply)| reply))?);
            chains[lane].advance(reply.wait()?)?;
            drop(reply);
            if made + LANES <= COUNT {
                running.push((lane, ask(&to_reply, &streams[lane], chains[lane].value)?));
            }
        }
        Ok(())
    };

    let (function, answers) = (raw.function(PTX, "to_word")?, raw.pinned(8 * LINE * LANES)?);
    answers.write(&[0; 8 * LINE * LANES])?;
    let (streams, mut chains) =
        ((0..LANES).map(|_| raw.new_stream()).collect::<Result<Vec<_>>>()?, [Chain::new(); LANES]);
    // SAFETY: these are its parameters, and the lane's line is in the memory.
    let launch = |lane: usize, word| unsafe {
        raw.launch(function, 1, streams[lane], [word, answers.address + (8 * LINE * lane) as u64])
    };
    let mut with_raw = || time(1, || drive(&mut chains, answers.words(), COUNT, launch));
    let row = compare(
        Unit::MillionsPerSecond(COUNT),
        100,
        [Some(&mut || time(1, &mut run)), Some(&mut with_raw), None],
    )?;
    // SAFETY: the streams are ours.
    streams.into_iter().try_for_each(|stream| unsafe { call!(raw, cuStreamDestroy_v2(stream)) })?;
    Ok(vec![row])
}
