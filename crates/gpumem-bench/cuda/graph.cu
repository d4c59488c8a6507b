#include <gpumem.cuh>

using namespace gpumem;

// Each is one thread's turn of a loop that ends at every `turns`-th count.
extern "C" __global__ void count(InOut<u32> total, u32 turns, Condition again) {
    again.set(++total[0] % turns != 0);
}

extern "C" __global__ void count_to_flag(InOut<u32> total, u32 turns, InOut<u32> again) {
    again[0] = ++total[0] % turns != 0;
}

extern "C" __global__ void count_bare(u32* total, u32 turns, u64 again) {
    cudaGraphSetConditional(again, ++*total % turns != 0);
}
