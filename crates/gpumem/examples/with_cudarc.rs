//! Mixes the two libraries with no copies: a gpumem kernel writes a cudarc slice, and cuBLAS multiplies that
//! into a gpumem array. It needs a card and cuBLAS, and gpumem's `cudarc` feature.

use cudarc::cublas::sys::cublasOperation_t::CUBLAS_OP_N;
use cudarc::cublas::{CudaBlas, Gemm, GemmConfig};
use cudarc::driver::CudaContext;
use gpumem::with_cudarc::{lend, lend_mut, with_view_mut};
use gpumem::{DeviceArray, In, InOut};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let context = CudaContext::new(0)?;
    let theirs = context.new_stream()?;
    let gpu = gpumem::with_cudarc::device(&context)?;
    println!("Running on {}", gpu.info().name);
    let ours = gpu.stream()?;

    let module = gpu.load(gpumem::SAMPLE_PTX)?;
    // SAFETY: `scale` has this signature and, for any shape, stays inside its arguments.
    let scale = unsafe { module.kernel::<(In<f32>, InOut<f32>, f32)>("scale")? };

    // Two by two, column by column.
    let a = DeviceArray::from_slice(&ours, &[1.0_f32, 3.0, 2.0, 4.0])?;
    let mut b = theirs.alloc_zeros::<f32>(4)?;
    with_view_mut(&mut b.as_view_mut(), |b| scale.launch(&ours, 4, (&a, b, 10.0)))?;

    let mut c = DeviceArray::<f32>::zeros(&ours, 4)?;
    let (transa, transb) = (CUBLAS_OP_N, CUBLAS_OP_N);
    let product =
        GemmConfig { transa, transb, m: 2, n: 2, k: 2, alpha: 1.0, lda: 2, ldb: 2, beta: 0.0, ldc: 2 };
    let blas = CudaBlas::new(theirs.clone())?;
    // SAFETY: all three have the sizes that `product` says.
    unsafe { blas.gemm(product, &lend(&a, &theirs)?, &b, &mut lend_mut(&mut c, &theirs)?)? };

    let c = c.host()?; // waits for cuBLAS
    println!("{c:?}");
    assert_eq!(*c, [70.0, 150.0, 100.0, 220.0]);
    Ok(())
}
