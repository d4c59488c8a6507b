#include <gpumem.cuh>

using namespace gpumem;

extern "C" __global__ void add(InOut<i32> values, i32 amount) {
    for (size_t i : grid_stride(values.size())) values[i] += amount;
}

extern "C" __global__ void stall(u64 nanoseconds) {
    for (u64 start = detail::nanoseconds(); detail::nanoseconds() - start < nanoseconds;) __nanosleep(1000);
}
