//! CUDA source at run time.

use crate::support::*;

const SOURCE: &str = r#"
#include <gpumem.cuh>
extern "C" __global__ void offset(gpumem::InOut<int> x) {
    for (size_t i : gpumem::grid_stride(x.size())) x[i] += OFFSET;
}"#;

#[test]
#[ignore = "needs NVRTC"]
fn source_compiles_with_the_header_and_options() -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::new()?;
    let mut x = DeviceArray::from_slice(a, &[1, 2])?;
    for options in [&["-DOFFSET=10"][..], &["-DOFFSET=100", "-arch=compute_75"]] {
        // SAFETY: it has this signature, and checks every index.
        unsafe { gpu.compile_with(SOURCE, options)?.kernel::<(InOut<i32>,)>("offset") }?.launch(
            a,
            2,
            (&mut x,),
        )?;
    }
    assert_eq!(x.to_vec()?, [111, 112]);
    Ok(())
}

#[test]
#[ignore = "needs NVRTC"]
fn an_error_carries_the_compilers_log() -> Result<()> {
    let Rig { gpu, .. } = &Rig::new()?;
    let message = fails!(gpu.compile(SOURCE), ErrorKind::InvalidCode { .. });
    assert!(message.contains("source.cu(4)") && message.contains("OFFSET"), "{message}");
    Ok(())
}

#[test]
fn a_missing_compiler_is_named() {
    in_own_process(&[("GPUMEM_LIBNVRTC", "absent/libnvrtc.so")], || {
        let message = fails!(Rig::new()?.gpu.compile(SOURCE), ErrorKind::NoCompiler { .. });
        assert!(message.contains("absent/libnvrtc.so"), "{message}");
        Ok(())
    });
}
