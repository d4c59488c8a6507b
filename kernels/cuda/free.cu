// In a module of its own, because a launch that could use the `malloc` heap fixes its size.
#include <gpumem/grid.cuh>
#include <gpumem/span.cuh>

extern "C" __global__ void free_nodes(gpumem::In<void*> nodes) {
    for (size_t i : gpumem::grid_stride(nodes.size())) free(nodes[i]);
}
