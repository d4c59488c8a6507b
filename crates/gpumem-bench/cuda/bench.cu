#include <gpumem.cuh>

using namespace gpumem;

// Both kernels accumulate, so the result shows that every launch ran.
extern "C" __global__ void accumulate(In<u32> a, In<u32> b, InOut<u32> sum) {
    for (size_t i : grid_stride(sum.size())) sum[i] += a[i] ^ b[i];
}

extern "C" __global__ void accumulate_bare(const u32* a, const u32* b, u32* sum, u32 len) {
    u32 i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < len) sum[i] += a[i] ^ b[i];
}

// As little as a kernel can do and still show that it ran: it does not even wait for a load.
extern "C" __global__ void tick(InOut<u32> total, u32 amount) { atomicAdd(&total[0], amount); }
extern "C" __global__ void tick_bare(u32* total, u32 amount) { atomicAdd(total, amount); }
