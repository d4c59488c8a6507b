#include <gpumem.cuh>

using namespace gpumem;

// How many times each number must be halved if even, or tripled and incremented if odd, to reach 1.
extern "C" __global__ void collatz(In<u32> numbers, InOut<u16> steps) {
    for (size_t i : grid_stride(steps.size())) {
        u16 count = 0;
        for (u64 n = numbers[i]; n > 1; n = n % 2 ? 3 * n + 1 : n / 2) count++;
        steps[i] = count;
    }
}
