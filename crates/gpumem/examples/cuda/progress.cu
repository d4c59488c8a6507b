// Throws darts at a square, in batches, and counts those that land in its quarter circle.
#include <gpumem.cuh>

using namespace gpumem;

// The places in the live array. The host stores GOAL, and the kernel adds to the others.
enum { GOAL, STARTED, DONE, HITS };

constexpr u64 DARTS_IN_BATCH = 4096, MOST_BATCHES = 1 << 24;

// SplitMix64 of the dart's number, so that it lands in the same place whichever thread throws it.
__device__ bool is_hit(u64 dart) {
    u64 bits = (dart + 1) * 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    bits ^= bits >> 31;
    u64 x = bits >> 33, y = bits & 0x7fffffff;
    return x * x + y * y < 1ull << 62;
}

extern "C" __global__ void throw_darts(Live<u64> live) {
    __shared__ u64 batch;
    __shared__ u32 hits;
    __shared__ bool is_wanted;
    // Each use of `live` crosses the bus, so one thread speaks for the block.
    bool is_leader = threadIdx.x == 0;
    for (;;) {
        if (is_leader) {
            // Blocks draw their batches, so none depends on a block that has not started.
            batch = live.add(STARTED, 1);
            hits = 0;
            is_wanted = batch < MOST_BATCHES && live.wait_until(GOAL, [](u64 goal) { return batch < goal; });
        }
        __syncthreads();
        if (!is_wanted) return;

        u32 own = 0;
        for (u32 i = threadIdx.x; i < DARTS_IN_BATCH; i += blockDim.x) {
            own += is_hit(batch * DARTS_IN_BATCH + i);
        }
        atomicAdd(&hits, own);
        __syncthreads();

        if (is_leader) {
            live.add(HITS, hits);
            // This comes last: a host that sees the batch done also sees its hits.
            live.add(DONE, 1);
        }
    }
}
