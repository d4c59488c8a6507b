// The built-in reductions. Every device loads them as it opens, so there are few kernels, and each takes the
// elements' type as an argument. gpumem's `handle/reduce.rs` is the host's half.
//
// A thread's elements, and their order, depend only on the array's length, and not on its address or on the card.
#include <gpumem/grid_reducer.cuh>
#include <gpumem/ring.cuh>

using namespace gpumem;

constexpr u32 BLOCK = 256;

struct Job {
    u64 len;
    u64 sign;         // the sign bit, or 0 for unsigned integers
    u64 infinity;     // the bits of +infinity, or 0 for integers
    u32 width;        // of an element, in bytes
    u32 variant;      // each kernel says what this means
    u32 result_size;  // in bytes
    u32 tag;          // of the reply that takes the result, or 0 for a plain store
};

// Every launch has this block shape. Knowing it, the compiler gives the shuffles constant masks and counts.
__device__ inline void assume_block_shape() {
    __builtin_assume(blockDim.x == BLOCK);
    __builtin_assume(blockDim.y == 1);
    __builtin_assume(blockDim.z == 1);
    __builtin_assume(threadIdx.x < BLOCK);
    __builtin_assume(threadIdx.y == 0);
    __builtin_assume(threadIdx.z == 0);
}

// Calls `visit(bits, index)` on this thread's elements, by rising index.
template <class Bits, class Visit>
__device__ void visit_as(const void* array, u64 len, Visit visit) {
    // Several loads are in flight at once, with at most 16 elements in them, which keeps the code short.
    constexpr u32 N = 16 / sizeof(Bits), LOADS = sizeof(Bits) < 4 ? sizeof(Bits) : 4;
    struct alignas(16) Group {
        Bits at[N];
    };
    const Bits* from = static_cast<const Bits*>(array);
    u64 groups = len / N;
    u32 rank = blockIdx.x * BLOCK + threadIdx.x, stride = gridDim.x * BLOCK;
    u64 next = rank;
    if (u64(array) % 16 == 0) {
#pragma unroll 1
        for (; next < groups; next += LOADS * stride) {
            uint4 loaded[LOADS];
#pragma unroll
            for (u32 load = 0; load < LOADS; ++load) {
                if (next + load * stride < groups) loaded[load] = __ldg(static_cast<const uint4*>(array) + next + load * stride);
            }
#pragma unroll
            for (u32 load = 0; load < LOADS; ++load) {
                if (next + load * stride >= groups) break;
                Group group;
                memcpy(&group, &loaded[load], 16);
#pragma unroll
                for (u32 i = 0; i < N; ++i) visit(group.at[i], (next + load * stride) * N + i);
            }
        }
    }
#pragma unroll 1
    for (; next < groups; next += stride) {
#pragma unroll 1
        for (u32 i = 0; i < N; ++i) visit(from[next * N + i], next * N + i);
    }
    if (rank < len % N) visit(from[groups * N + rank], groups * N + rank);
}

template <class Visit>
__device__ void visit_any(const void* from, const Job& job, Visit visit) {
    if (job.width == 4) visit_as<u32>(from, job.len, visit);
    else if (job.width == 8) visit_as<u64>(from, job.len, visit);
    else if (job.width == 2) visit_as<u16>(from, job.len, visit);
    else visit_as<u8>(from, job.len, visit);
}

__device__ void deliver(void* to, const Job& job, u64 bits) {
    if (job.tag && job.result_size == 8) detail::Slots<u64>{static_cast<u64*>(to), 0}.put(job.tag, bits);
    else if (job.tag) detail::Slots<u32>{static_cast<u64*>(to), 0}.put(job.tag, u32(bits));
    else if (job.result_size == 8) *static_cast<u64*>(to) = bits;
    else if (job.result_size == 4) *static_cast<u32*>(to) = bits;
    else if (job.result_size == 2) *static_cast<u16*>(to) = bits;
    else *static_cast<u8*>(to) = bits;
}

struct AddInteger {
    u64 &total, sign;

    template <class Bits>
    __device__ void operator()(Bits bits, u64) const { total += u64(bits ^ Bits(sign)) - sign; }
};

extern "C" __global__ void __launch_bounds__(BLOCK) sum_integers(const void* from, void* to, GridReducer<u64> reducer, Job job) {
    assume_block_shape();
    u64 total = 0;
    visit_any(from, job, AddInteger{total, job.sign});
    if (reducer.sum(total)) deliver(to, job, total);
}

extern "C" __global__ void __launch_bounds__(BLOCK) sum_floats(const void* from, void* to, GridReducer<double> reducer, Job job) {
    assume_block_shape();
    constexpr u64 INFINITY_OF_HALF = 0x7c00;
    double total = 0;
    if (job.width == 4) {
        visit_as<float>(from, job.len, [&](float value, u64) { total += value; });
    } else if (job.width == 8) {
        visit_as<double>(from, job.len, [&](double value, u64) { total += value; });
    } else {
        visit_as<u16>(from, job.len, [&](u16 bits, u64) {
            float half;
            asm("cvt.f32.f16 %0, %1;" : "=f"(half) : "h"(bits));
            total += job.infinity == INFINITY_OF_HALF ? half : __uint_as_float(u32(bits) << 16);
        });
    }
    if (reducer.sum(total)) deliver(to, job, job.width == 8 ? __double_as_longlong(total) : __float_as_uint(float(total)));
}

struct CountNonzero {
    u64 &count, mask;

    template <class Bits>
    __device__ void operator()(Bits bits, u64) const { count += (bits & Bits(mask)) != 0; }
};

// The variant is 0 for the count, 1 for whether there is any, and 2 for whether that is all.
extern "C" __global__ void __launch_bounds__(BLOCK) count_nonzero(const void* from, void* to, GridReducer<u64> reducer, Job job) {
    assume_block_shape();
    u64 count = 0;
    visit_any(from, job, CountNonzero{count, job.infinity ? ~job.sign : ~0ull});
    if (reducer.sum(count)) deliver(to, job, job.variant == 0 ? count : job.variant == 1 ? count > 0 : count == job.len);
}

// Turns each element into an unsigned key that is greater for a better element, and keeps the first of the best.
struct KeepBest {
    u64 &best, &place;
    // What an element is XORed with if its top bit is set, and otherwise. A NaN's other bits are above `largest`.
    u64 with_top_bit, without, largest;

    template <class Bits>
    __device__ void operator()(Bits bits, u64 index) const {
        constexpr Bits TOP = Bits(1) << (8 * sizeof(Bits) - 1);
        Bits key = Bits(bits & ~TOP) > Bits(largest) ? Bits(~0ull) : Bits(bits ^ Bits(bits & TOP ? with_top_bit : without));
        if (key > Bits(best)) best = key, place = index;
    }
};

// The variant has bit 0 set for the least element, and bit 1 for its index instead of its value. The array is not empty.
extern "C" __global__ void __launch_bounds__(BLOCK) extreme(const void* from, void* to, GridReducer<u64> reducer, Job job) {
    assume_block_shape();
    // If no key is above 0, then all elements are equal and the first is the result.
    u64 best = 0, place = 0, flip = job.variant & 1 ? ~0ull : 0;
    visit_any(from, job, KeepBest{best, place, (job.infinity ? ~0ull : job.sign) ^ flip, job.sign ^ flip, job.infinity ? job.infinity : ~0ull});
    if (!reducer.argmax(best, place)) return;
    if (job.variant & 2) deliver(to, job, place);
    else if (job.width == 4) deliver(to, job, static_cast<const u32*>(from)[place]);
    else if (job.width == 8) deliver(to, job, static_cast<const u64*>(from)[place]);
    else if (job.width == 2) deliver(to, job, static_cast<const u16*>(from)[place]);
    else deliver(to, job, static_cast<const u8*>(from)[place]);
}
