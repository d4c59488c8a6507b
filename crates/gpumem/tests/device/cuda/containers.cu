// Kernels that move an array into a container, and out of it again with `k` added.
#include <gpumem.cuh>

using namespace gpumem;

// An item has its index in its high half, since a level's order is arbitrary.
extern "C" __global__ void into_queue(In<u32> x, WorkQueue<u64> queue) {
    for (size_t i : grid_stride(x.size())) queue.push(i << 32 | x[i]);
}

extern "C" __global__ void out_of_queue(WorkQueue<u64> queue, InOut<u32> y, u32 k) {
    for (size_t i : grid_stride(queue.size())) y[queue[i] >> 32] = u32(queue[i]) + k;
}

extern "C" __global__ void into_pool(In<u32> x, NodePool<u32> pool) {
    for (size_t i : grid_stride(x.size())) pool.roots()[i] = pool.alloc(x[i]);
}

extern "C" __global__ void out_of_pool(NodePool<u32> pool, InOut<u32> y, u32 k) {
    for (size_t i : grid_stride(y.size())) {
        y[i] = pool[pool.roots()[i]] + k;
        pool.free(pool.roots()[i]);
    }
}
