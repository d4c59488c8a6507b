#include <gpumem.cuh>

extern "C" __global__ void add(gpumem::InOut<int> values, int amount) {
    for (size_t i : gpumem::grid_stride(values.size())) values[i] += amount;
}
