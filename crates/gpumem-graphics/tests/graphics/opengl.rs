use gpumem::nd::DeviceNdArray;
use gpumem::{ErrorKind, MappedArray, bytemuck};
use gpumem_graphics::OpenGl;
use gpumem_graphics::glow::{self, HasContext};

use super::*;

fn copy(gl: &OpenGl, from: (glow::Buffer, usize), to: (glow::Buffer, usize), bytes: usize) {
    // SAFETY: the context is current, and OpenGL checks the ranges.
    unsafe {
        gl.bind_buffer(glow::COPY_READ_BUFFER, Some(from.0));
        gl.bind_buffer(glow::COPY_WRITE_BUFFER, Some(to.0));
        gl.copy_buffer_sub_data(
            glow::COPY_READ_BUFFER,
            glow::COPY_WRITE_BUFFER,
            from.1 as i32,
            to.1 as i32,
            bytes as i32,
        );
    }
}

fn words(gl: &OpenGl, buffer: glow::Buffer, len: usize) -> Result<Vec<u32>> {
    let mut words = vec![0; len];
    // SAFETY: the context is current, and OpenGL checks the range.
    unsafe {
        gl.bind_buffer(glow::COPY_READ_BUFFER, Some(buffer));
        gl.get_buffer_sub_data(glow::COPY_READ_BUFFER, 0, bytemuck::cast_slice_mut(&mut words));
    }
    gl.check().map(|()| words)
}

#[test]
fn a_slow_writer_on_either_side_never_gives_the_other_stale_data() -> Result<()> {
    let mut cuda = Player::new(Device::open(0)?)?;
    let (gl, answers) = (OpenGl::new(&cuda.gpu)?, Vec::from_iter((1..=FRAMES as u32).map(|frame| 2 * frame)));
    let (shared, found, answers) =
        (gl.buffer(&[0; 4096])?, gl.buffer(&[0; 4 * FRAMES])?, gl.buffer(bytemuck::cast_slice(&answers))?);
    let detour = [gl.buffer(&vec![0; DETOUR])?, gl.buffer(&vec![0; DETOUR])?];
    // SAFETY: OpenGL uses it only between mappings.
    let mut buffer = unsafe { gl.interop.register_buffer::<u32>(shared.0.get()) }?;
    for frame in 0..FRAMES {
        let mut mapped = buffer.map(&cuda.streams[0])?;
        cuda.play(frame, &mut mapped)?;
        if frame % 2 == 0 {
            mapped.unmap()?
        } else {
            drop(mapped)
        }
        copy(&gl, (shared, 0), (found, 4 * frame), 4);
        copy(&gl, (answers, 4 * frame), (detour[0], DETOUR - 4), 4);
        copy(&gl, (detour[0], 0), (detour[1], 0), DETOUR);
        copy(&gl, (detour[1], DETOUR - 4), (shared, 0), 4);
    }
    cuda.check(&words(&gl, found, FRAMES)?)
}

#[test]
fn a_texture_is_copied_to_and_from_views_with_any_strides() -> Result<()> {
    let gpu = Device::open(0)?;
    let (gl, a, b) = (OpenGl::new(&gpu)?, &gpu.stream()?, &gpu.stream()?);
    // SAFETY: it is never resized.
    let mut texture = unsafe { gl.interop.register_texture::<u32>(gl.target(300, 200)?.0.get()) }?;
    let image = DeviceArray::arange(a, 0..301 * 301_u32, 1)?.into_nd([301, 301])?;
    let pinned = MappedArray::arange(a, 7..7 + 200 * 300_u32, 1)?.into_nd([200, 300])?;
    for view in [image.slice((..200, 1..)), image.slice((1.., ..200)).reversed_axes(), pinned.view()] {
        texture.copy_from(b, &view)?;
        assert!(bytemuck::cast_slice::<_, u8>(&view.to_vec()?) == gl.pixels(300, 200)?.as_flattened());
    }
    // SAFETY: the context is current.
    unsafe {
        gl.clear_color(1.0, 0.0, 1.0, 0.0);
        gl.clear(glow::COLOR_BUFFER_BIT);
    }
    let mut back = DeviceNdArray::padded(a, [200, 300], 0)?;
    texture.copy_to(b, &mut back)?;
    assert!(back.to_vec()? == vec![0x00ff_00ff; 200 * 300]);
    // NVIDIA promises this copy only for a pitch from `cuMemAllocPitch`.
    for is_transposed in [false, true] {
        let mut odd = DeviceArray::zeros(a, 301 * 301)?.into_nd([301, 301])?;
        let mut view = if is_transposed {
            odd.slice_mut((1.., ..200)).reversed_axes()
        } else {
            odd.slice_mut((..200, 1..))
        };
        texture.copy_to(b, &mut view)?;
        assert!(view.to_vec()? == vec![0x00ff_00ff; 200 * 300]);
    }
    assert!(matches!(texture.copy_from(a, &image).unwrap_err().kind(), ErrorKind::ShapeMismatch { .. }));
    // SAFETY: there is no such object.
    let missing = unsafe { gl.interop.register_buffer::<u8>(12345) };
    assert!(matches!(missing.unwrap_err().kind(), ErrorKind::InvalidInput { .. }));
    Ok(())
}

#[test]
fn anything_may_be_dropped_on_another_thread_or_after_its_context() -> Result<()> {
    let gpu = Device::open(0)?;
    let (gl, stream) = (OpenGl::new(&gpu)?, &gpu.stream()?);
    let names = [gl.buffer(&[0; 16])?, gl.buffer(&[0; 16])?];
    // SAFETY: OpenGL uses them only between mappings.
    let [first, second] = names.map(|name| unsafe { gl.interop.register_buffer::<u32>(name.0.get()) });
    let (mut first, mut second) = (first?, second?);

    let mut mapped = first.map(stream)?;
    std::thread::scope(|scope| scope.spawn(move || mapped.fill(stream, 1)).join().unwrap())?;
    gl.interop.flush()?;
    assert_eq!(words(&gl, names[0], 4)?, [1; 4]);
    std::thread::spawn(move || drop(first)).join().unwrap();
    gl.interop.flush()?;

    let mut mapped = second.map(stream)?;
    mapped.fill(stream, 2)?;
    assert_eq!(mapped.slice(..4).to_vec()?, [2; 4]);
    drop(gl);
    drop(mapped);
    assert!(matches!(second.map(stream).unwrap_err().kind(), ErrorKind::NotCurrent));
    drop(second);
    assert_eq!(DeviceArray::<u8>::ones(stream, 1)?.to_vec()?, [1]);
    Ok(gpu.trim()?)
}
