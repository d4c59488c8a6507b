#include <gpumem.cuh>

using namespace gpumem;

extern "C" __global__ void idle(Live<u32> stop, InOut<u64>) { (void)stop.wait_until(0, [](u32 value) { return value; }); }

extern "C" __global__ void produce(ToHost<u64> out, u64 count, u64 factor) {
    for (size_t i : grid_stride(count)) {
        if (!out.send(i * factor)) return;
    }
}

// By hand, with no cancellation: two tagged words in a slot of 16 bytes, slots drawn once for each warp,
// and the host's count copied to `state[1]` by one warp at a time. `count` is a multiple of the grid.
extern "C" __global__ void produce_bare(ulonglong2* ring, volatile u64* taken, u64* state, u32 log_capacity, u64 count, u64 factor) {
    volatile u64* known = state;
    u64 start = detail::nanoseconds(), capacity = 1ull << log_capacity;
    u32 lane = threadIdx.x % 32;
    for (size_t i : grid_stride(count)) {
        u64 first = 0;
        if (lane == 0) {
            first = atomicAdd(state, 32ull);
            while (first + 32 > known[1] + capacity) {
                if (detail::nanoseconds() - start > 20000000000) __trap();
                if (!known[2] && !atomicExch(state + 2, 1ull)) {
                    known[1] = *taken;
                    __threadfence();
                    known[2] = 0;
                } else {
                    __nanosleep(2000);
                }
            }
        }
        u64 position = __shfl_sync(~0u, first, 0) + lane, tag = ((position >> log_capacity) + 1) << 32, value = i * factor;
        ulonglong2* slot = ring + position % capacity;
        asm volatile("st.volatile.v2.u64 [%0], {%1, %2};" ::"l"(slot), "l"(tag | u32(value)), "l"(tag | value >> 32));
    }
}

extern "C" __global__ void consume(FromHost<u64> in, InOut<u64> sum) {
    u64 own = 0;
    for (u64 record; in.recv(record);) own += record;
    atomicAdd(&sum[0], own);
}
