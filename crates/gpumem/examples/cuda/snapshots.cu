// Conway's Life. Each block has a world of its own, with a thread for each cell, so no block waits for
// another. A frame holds all the worlds at one generation.
#include <gpumem.cuh>

using namespace gpumem;

// A world's edges wrap around. A block is SIDE × SIDE threads.
constexpr u32 SIDE = 24;

extern "C" __global__ void life(In<u8> start, u32 generations, u32 pause_ms, Publisher<u8> frames) {
    if (thread_count() != frames.size()) __trap();

    __shared__ u8 world[SIDE][SIDE];
    u32 x = threadIdx.x, left = (x + SIDE - 1) % SIDE, right = (x + 1) % SIDE;
    u32 y = threadIdx.y, up = (y + SIDE - 1) % SIDE, down = (y + 1) % SIDE;
    u8 cell = start[thread_rank()];
    auto write = [&](InOut<u8> frame) { frame[thread_rank()] = cell; };

    for (u32 generation = 0; generation < generations; ++generation) {
        // This never waits for the host: if that is behind, the frame is skipped.
        frames.publish(generation, write);

        world[y][x] = cell;
        __syncthreads();
        u32 neighbours = world[up][left] + world[up][x] + world[up][right] + world[y][left] +
                         world[y][right] + world[down][left] + world[down][x] + world[down][right];
        cell = neighbours == 3 || (neighbours == 2 && cell);

        // Otherwise a card would be finished before anybody had seen a frame.
        if (x == 0 && y == 0) {
            for (u32 ms = 0; ms < pause_ms; ++ms) __nanosleep(1000000);
        }
        __syncthreads();
    }
    frames.publish_final(generations, write);
}
