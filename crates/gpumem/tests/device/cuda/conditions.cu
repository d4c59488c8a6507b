// A driver before CUDA 12.3 cannot load these.
#include <gpumem.cuh>

using namespace gpumem;

extern "C" __global__ void count_to(InOut<u32> count, u32 most, Condition again) {
    if (thread_rank() == 0) again.set(++count[0] < most);
}

extern "C" __global__ void set_to(u32 value, Condition again) {
    if (thread_rank() == 0) again.set(value);
}

extern "C" __global__ void count_until_cancelled(Live<u32> count, Condition again) {
    if (thread_rank() != 0) return;
    count.store(0, count.load(0) + 1);
    again.set(!count.cancelled());
}
