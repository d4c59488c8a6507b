//! Any thread, with no set-up.

use std::thread;

use crate::support::*;

for_each_kind!(a_new_threads_first_act_can_be_anything);

fn a_new_threads_first_act_can_be_anything<K: Kind>() -> Result<()> {
    fn on_new_thread<T: Send>(act: impl FnOnce() -> T + Send) -> T {
        thread::scope(|scope| scope.spawn(act).join().unwrap())
    }
    let Rig { a, b, add, gpu, .. } = &Rig::new()?;
    let (x, mut y) =
        on_new_thread(|| Ok::<_, Error>((Array::<u32, K>::ones(a, 8)?, Array::<u32, K>::zeros(a, 8)?)))?;
    on_new_thread(|| add.launch(b, 8, (&x, &mut y, 1)))?;
    let copy = on_new_thread(|| y.try_clone(a))?;
    on_new_thread(|| drop((x, y)));
    on_new_thread(|| gpu.trim())?;
    assert_eq!(on_new_thread(|| copy.to_vec())?, [2; 8]);
    Ok(())
}

#[test]
fn threads_that_name_arrays_in_opposite_orders_do_not_deadlock() -> Result<()> {
    let Rig { a, b, add, .. } = &Rig::new()?;
    let shared = DeviceArray::<u32>::arange(a, 0..64, 1)?;
    let mut outputs = DeviceArray::<u32>::zeros(a, 4 * 64)?;
    thread::scope(|scope| {
        let workers = outputs.chunks_mut(64)?.zip([a, b, a, b]).map(|(mut own, stream)| {
            let shared = &shared;
            scope.spawn(move || -> Result<()> {
                let mut scratch = shared.try_clone(stream)?;
                for other in [a, b].into_iter().cycle().take(100) {
                    add.launch(stream, Shape::grid(1).block(32), (&scratch, &mut own, 1))?;
                    add.launch(other, Shape::grid(1).block(32), (&own, &mut scratch, 0))?;
                }
                Ok(())
            })
        });
        workers.collect::<Vec<_>>().into_iter().try_for_each(|worker| worker.join().unwrap())
    })?;
    assert_eq!(outputs.to_vec()?, Vec::from_iter(100..164).repeat(4));
    Ok(())
}

#[test]
#[ignore = "needs NVIDIA's driver"]
fn the_callers_context_is_left_as_it_was() -> Result<()> {
    use gpumem_sys::{CUDA_SUCCESS, CUcontext, DriverApi, Libcuda};

    let Rig { a, .. } = &Rig::new()?;
    let driver = Libcuda::load().unwrap();
    let current = || {
        let mut context = CUcontext::default();
        // SAFETY: the pointer is valid.
        assert_eq!(unsafe { driver.cuCtxGetCurrent(&mut context) }, CUDA_SUCCESS);
        context
    };
    assert_eq!(DeviceArray::<u8>::ones(a, 2)?.to_vec()?, [1, 1]);
    assert_eq!(current(), CUcontext::default());

    let mut primary = CUcontext::default();
    // SAFETY: the pointers are valid, and each step is undone.
    unsafe {
        assert_eq!(
            [driver.cuDevicePrimaryCtxRetain(&mut primary, 0), driver.cuCtxPushCurrent_v2(primary)],
            [CUDA_SUCCESS; 2]
        );
        assert_eq!(DeviceArray::<u8>::ones(a, 2)?.to_vec()?, [1, 1]);
        assert_eq!(current(), primary);
        assert_eq!(
            [driver.cuCtxPopCurrent_v2(&mut primary), driver.cuDevicePrimaryCtxRelease_v2(0)],
            [CUDA_SUCCESS; 2]
        );
    }
    Ok(())
}

const _: () = {
    const fn shareable<T: Send + Sync + std::panic::RefUnwindSafe>() {}
    shareable::<(Device, Stream, Timestamp, Module, Kernel<(In<u8>,)>, RawKernel, Error)>();
    shareable::<(DeviceArray<u8>, MappedArray<u8>, UnifiedArray<u8>, View<u8>, ViewMut<u8>)>();
    shareable::<(HostView<u8>, HostViewMut<u8>)>();
};
