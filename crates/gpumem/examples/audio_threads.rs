//! An audio thread applies gain to stereo blocks. A render thread, which has a context of its own current,
//! turns the same device memory into a mesh. Two blocks go round between them, and neither thread sets
//! anything up, waits for the other's kernels, or has to know who frees them.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use gpumem::{Device, DeviceArray, In, InOut, Kernel, MappedArray};
use gpumem_sys::{CUDA_SUCCESS, CUcontext};

const FRAMES: usize = 256;
const BLOCKS: usize = 100;
const GAIN: f32 = 0.5;

type Frame = [f32; 2];
type Vertex = [f32; 3];
type Block = DeviceArray<Frame>;
type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn main() -> Result<()> {
    #[cfg(feature = "sim")]
    gpumem::sim::use_if_no_card();
    let gpu = Device::open(0)?;
    println!("Running on {}", gpu.info().name);

    let module = gpu.load(include_str!("cuda/audio_threads.ptx"))?;
    // SAFETY: they have the signatures that the threads take, and check every index.
    let (apply_gain, make_mesh) = unsafe { (module.kernel("apply_gain")?, module.kernel("make_mesh")?) };

    let ((to_audio, empty), (to_render, full)) = (channel(), channel());
    for label in ["front", "back"] {
        to_audio.send(Block::unfilled(&gpu.stream()?, FRAMES)?.with_label(label))?;
    }
    gpu.live_allocations()?.iter().for_each(|allocation| println!("{allocation}"));

    thread::scope(|scope| {
        let audio = scope.spawn(|| audio(&gpu, &apply_gain, empty, to_render));
        let render = scope.spawn(|| in_own_context(&gpu, || render(&gpu, &make_mesh, full, to_audio)));
        [audio, render].into_iter().try_for_each(|thread| thread.join().expect("it does not panic"))
    })?;
    println!("{BLOCKS} blocks became meshes, and {} arrays are left", gpu.live_allocations()?.len());
    Ok(())
}

fn sound(block: usize) -> Vec<Frame> {
    let phases = (block * FRAMES..).take(FRAMES).map(|frame| frame as f32 * 0.01);
    phases.map(|phase| [phase.sin(), phase.cos()]).collect()
}

fn audio(
    gpu: &Device,
    apply_gain: &Kernel<(InOut<Frame>, f32)>,
    empty: Receiver<Block>,
    full: Sender<Block>,
) -> Result<()> {
    let stream = gpu.stream()?;
    for (number, mut block) in (0..BLOCKS).zip(empty) {
        block.copy_from_slice(&stream, &sound(number))?;
        apply_gain.launch(&stream, FRAMES, (&mut block, GAIN))?;
        full.send(block)?; // while that kernel may still be running
    }
    Ok(())
}

fn render(
    gpu: &Device,
    make_mesh: &Kernel<(In<Frame>, InOut<Vertex>)>,
    full: Receiver<Block>,
    empty: Sender<Block>,
) -> Result<()> {
    let stream = gpu.stream()?;
    let mut mesh = MappedArray::unfilled(&stream, 2 * FRAMES)?;
    for (number, block) in full.into_iter().enumerate() {
        make_mesh.launch(&stream, FRAMES, (&block, &mut mesh))?;
        // If the audio thread has finished, this drops the block. Its memory outlasts the kernel.
        let _ = empty.send(block);

        let heights = sound(number).into_iter().flatten().map(|sample| GAIN * sample);
        assert!(mesh.host()?.iter().map(|vertex| vertex[1]).eq(heights));
    }
    Ok(())
}

/// Stands for a host application, which calls its plugin with a context of its own current.
fn in_own_context(gpu: &Device, plugin: impl FnOnce() -> Result<()>) -> Result<()> {
    let (driver, mut own, mut afterwards) = (gpu.driver_api(), CUcontext::default(), CUcontext::default());
    // SAFETY: the pointers are valid, and nothing uses the context once it is destroyed.
    unsafe {
        assert_eq!(driver.cuCtxCreate_v2(&mut own, 0, 0), CUDA_SUCCESS);
        plugin()?;
        assert_eq!((driver.cuCtxGetCurrent(&mut afterwards), afterwards), (CUDA_SUCCESS, own));
        assert_eq!(driver.cuCtxDestroy_v2(own), CUDA_SUCCESS);
    }
    Ok(())
}
