#include <gpumem.cuh>

using namespace gpumem;

// One Jacobi sweep for -x[i-1] + 4 x[i] - x[i+1] = b[i], with zeros beyond both ends. It raises
// `change[0]` to the largest move of any element. Floats that are not negative order as their bits do.
extern "C" __global__ void sweep(In<float> b, In<float> x, InOut<float> next, InOut<float> change) {
    for (size_t i : grid_stride(next.size())) {
        float left = i > 0 ? x[i - 1] : 0, right = i + 1 < x.size() ? x[i + 1] : 0;
        next[i] = (b[i] + left + right) / 4;
        atomicMax(reinterpret_cast<u32*>(&change[0]), __float_as_uint(fabsf(next[i] - x[i])));
    }
}

extern "C" __global__ void decide(In<float> change, float tolerance, InOut<u32> turns, u32 most, Condition again) {
    if (thread_rank() == 0) again.set(++turns[0] < most && change[0] > tolerance);
}
