//! 1 GiB up, through a light kernel, and down. The rates count the bytes of both directions.

use anyhow::{Result, ensure};
use cudarc::driver::{LaunchConfig, PushKernelArg};
use gpumem::{In, InOut, Kernel, MappedArray, PipelineInput, PipelineOutput};
use gpumem_sys::{CU_STREAM_NON_BLOCKING, CUstream};

use crate::measure::{compare, time};
use crate::raw::call;
use crate::report::{Row, Unit};
use crate::rig::{Rig, random_bytes};

const PTX: &str = include_str!("../cuda/pipeline.ptx");
const BYTES: usize = 1 << 30;
const LEN: usize = BYTES / size_of::<u32>();
const CHUNK_LEN: usize = (32 << 20) / size_of::<u32>();
const RATE: Unit = Unit::GigabytesPerSecond(2 * BYTES);

type Mix = Kernel<(In<u32>, InOut<u32>, u32)>;

/// Between mapped arrays. Raw is one pinned copy in each direction at once, with no kernel.
pub fn mapped(rig: &Rig) -> Result<Vec<Row>> {
    let (Rig { stream, raw, .. }, mix, data) = (rig, load(rig)?, random_words());
    let (input, mut output) = (MappedArray::from_slice(stream, &data)?, MappedArray::zeros(stream, LEN)?);
    let bytes: &[u8] = bytemuck::cast_slice(&data);
    let (up_from, up_to) = (raw.pinned(BYTES)?, raw.device(BYTES)?);
    let (down_from, down_to) = (raw.device(BYTES)?, raw.pinned(BYTES)?);
    up_from.write(bytes)?;
    down_from.write(bytes)?;
    let mut down = CUstream::default();
    // SAFETY: the pointer is valid.
    unsafe { call!(raw, cuStreamCreate(&mut down, CU_STREAM_NON_BLOCKING)) }?;
    let both_ways = || {
        // SAFETY: all four have that length, the streams are ours, and we wait for both.
        unsafe {
            call!(raw, cuMemcpyAsync(up_to.address, up_from.address, BYTES, raw.stream))?;
            call!(raw, cuMemcpyAsync(down_to.address, down_from.address, BYTES, down))?;
            call!(raw, cuStreamSynchronize(down))?;
        }
        raw.synchronize()
    };
    let row = compare(
        RATE,
        11,
        [
            Some(&mut || time(1, || run(rig, &mix, (&input).into(), (&mut output).into()))),
            Some(&mut || time(1, both_ways)),
            None,
        ],
    );
    // SAFETY: the stream is ours, and is not used again.
    unsafe { call!(raw, cuStreamDestroy_v2(down)) }?;
    let row = row?;
    check(&data, &output.host()?)?;
    ensure!(up_to.to_vec()? == bytes && down_to.to_vec()? == bytes, "a copy gave wrong data");
    Ok(vec![row])
}

/// Between `Vec`s that have been touched. cudarc does the three steps in turn, on the whole.
pub fn vecs(rig: &Rig) -> Result<Vec<Row>> {
    let (Rig { cudarc, .. }, mix, data) = (rig, load(rig)?, random_words());
    let (mut ours, mut theirs) = (vec![1_u32; LEN], vec![1_u32; LEN]);
    let mix_bare = cudarc.context().load_module(PTX.into())?.load_function("mix_bare")?;
    let (mut x, mut y, len) = (cudarc.alloc_zeros::<u32>(LEN)?, cudarc.alloc_zeros::<u32>(LEN)?, LEN as u32);
    let mut in_turn = || {
        cudarc.memcpy_htod(&data, &mut x)?;
        let mut launch = cudarc.launch_builder(&mix_bare);
        // SAFETY: it has this signature, and both arrays have that length.
        unsafe { launch.arg(&x).arg(&mut y).arg(&len).launch(LaunchConfig::for_num_elems(len)) }?;
        cudarc.memcpy_dtoh(&y, &mut theirs)?;
        Ok(cudarc.synchronize()?)
    };
    let row = compare(
        RATE,
        7,
        [
            Some(&mut || time(1, || run(rig, &mix, (&data).into(), (&mut ours).into()))),
            None,
            Some(&mut || time(1, &mut in_turn)),
        ],
    )?;
    check(&data, &ours).and(check(&data, &theirs))?;
    Ok(vec![row])
}

fn load(rig: &Rig) -> Result<Mix> {
    // SAFETY: it has this signature, and checks every index.
    Ok(unsafe { rig.gpu.load(PTX)?.kernel("mix") }?)
}

fn run<'a>(
    rig: &Rig,
    mix: &Mix,
    input: PipelineInput<'a, u32>,
    output: PipelineOutput<'a, u32>,
) -> Result<()> {
    Ok(gpumem::pipeline(&rig.gpu, input, output, CHUNK_LEN, |stream, x, y, start| {
        mix.launch(stream, x.len(), (x, y, start as u32))
    })?)
}

fn random_words() -> Vec<u32> {
    bytemuck::pod_collect_to_vec(&random_bytes(BYTES))
}

fn check(input: &[u32], output: &[u32]) -> Result<()> {
    ensure!(
        input.iter().zip(0..).map(|(x, i)| x ^ i).eq(output.iter().copied()),
        "a pipeline gave wrong data"
    );
    Ok(())
}
