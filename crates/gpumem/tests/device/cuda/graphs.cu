// This module has no variables, so a graph orders its kernels by their arguments alone.
#include <gpumem.cuh>

using namespace gpumem;

extern "C" __global__ void add(In<u32> x, InOut<u32> y, u32 k) {
    for (size_t i : grid_stride(y.size())) y[i] = x[i] + k;
}

extern "C" __global__ void bump(InOut<u32> x, u32 k) {
    for (size_t i : grid_stride(x.size())) x[i] += k;
}

// Sets its own element, and waits for another. One thread.
extern "C" __global__ void meet(Live<u32> flags, u32 own, u32 other, InOut<u32> has_met) {
    flags.store(own, 1);
    has_met[0] = flags.wait_until(other, [](u32 flag) { return flag; });
}
