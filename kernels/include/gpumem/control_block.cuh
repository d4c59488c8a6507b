// What every live object has: a header in mapped memory, and a little state in device memory.
//
// Each word of the header has one writing side, because read-modify-write is not atomic across the
// bus. gpumem's `kernel/control_block.rs` is the other half of this layout.
//
//   host[0]   host     the status: a count << 2, CLOSED and STOPPED
//   host[8]   kernel   1 once a wait has been abandoned
//   host[9]   kernel   1 once that was because of its deadline
//   host[16..]         the object's own words
//
//   state[0]           a copy of the status, so that waiting threads need not cross the bus
//   state[1]           held by the one thread that is refreshing that copy
//   state[16..]        the object's own words
#pragma once

#include <gpumem/types.cuh>

namespace gpumem::detail {

__device__ inline u64 nanoseconds() {
    u64 now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

// Before a store, releases all that this thread has written or seen. After a load, acquires.
__device__ inline void system_fence() { asm volatile("fence.acq_rel.sys;" ::: "memory"); }

struct ControlBlock {
    static constexpr u64 STOPPED = 1, CLOSED = 2;
    static constexpr int OWN_WORDS = 16;

    volatile u64* host;
    volatile u64* state;
    union {
        u64 deadline;  // of each wait, in nanoseconds from its start
        u64 patience;  // deprecated
    };

    __device__ u64* own_state() const { return const_cast<u64*>(state) + OWN_WORDS; }
    __device__ u64 known_status() const { return state[0]; }

    // Reads the host's status, unless another thread is doing so: then it gives the last one known.
    __device__ u64 status() const {
        u64* turn = const_cast<u64*>(state) + 1;
        if (state[1] || atomicExch(turn, 1ull)) return known_status();
        u64 fresh = host[0];
        state[0] = fresh;
        __threadfence();
        state[1] = 0;
        return fresh;
    }

    // Whether a wait that began at `start` must end, given a fresh status. If so, tells the host.
    __device__ bool abandons(u64 now, u64 start) const {
        if (!(now & STOPPED) && nanoseconds() - start <= deadline) return false;
        host[8] = 1;
        if (!(now & STOPPED)) host[9] = 1;
        return true;
    }

    // Waits until `distance(status)` is not positive. That is a guess of the nanoseconds still to go,
    // so that threads far back in a queue leave the memory system to those at its front.
    template <class Distance>
    __device__ bool await(Distance distance) const {
        if (distance(known_status()) <= 0) return true;
        for (u64 start = nanoseconds();;) {
            u64 now = status();
            i64 to_go = distance(now);
            if (to_go <= 0) return true;
            if (abandons(now, start)) return false;
            __nanosleep(200 + u32(to_go < 200000 ? to_go : 200000));
        }
    }

    __device__ bool cancelled() const { return status() & STOPPED; }
};

// The old names have no `[[deprecated]]`, which would break builds that make errors of warnings.
using Port = ControlBlock;  // deprecated

}  // namespace gpumem::detail
