#include <gpumem.cuh>

// Needs more local memory than a context starts with.
extern "C" __global__ void roomy(gpumem::InOut<gpumem::u32> x) {
    volatile gpumem::u32 table[512];
    for (int i = 0; i < 512; ++i) table[i] = 3 * i;
    x[0] = table[x[0] % 512];
}
