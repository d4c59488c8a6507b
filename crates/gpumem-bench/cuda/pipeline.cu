#include <gpumem.cuh>

using namespace gpumem;

// Both kernels mix in each element's place in the whole, so the result shows a misplaced chunk.
extern "C" __global__ void mix(In<u32> x, InOut<u32> y, u32 start) {
    for (size_t i : grid_stride(y.size())) y[i] = x[i] ^ u32(start + i);
}

extern "C" __global__ void mix_bare(const u32* x, u32* y, u32 len) {
    u32 i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < len) y[i] = x[i] ^ i;
}
