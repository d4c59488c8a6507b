#include <gpumem.cuh>

using namespace gpumem;

struct Frame {
    float left, right;
};

struct Vertex {
    float x, y, z;
};

extern "C" __global__ void apply_gain(InOut<Frame> block, float gain) {
    for (size_t i : grid_stride(block.size())) block[i] = {gain * block[i].left, gain * block[i].right};
}

// A ribbon, with the left channel as one edge and the right as the other.
extern "C" __global__ void make_mesh(In<Frame> block, InOut<Vertex> mesh) {
    for (size_t i : grid_stride(block.size())) {
        mesh[2 * i] = {float(i), block[i].left, -1};
        mesh[2 * i + 1] = {float(i), block[i].right, 1};
    }
}
