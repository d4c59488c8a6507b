#include <gpumem.cuh>

using namespace gpumem;

struct Odd {
    u8 bytes[7];
};

struct Largest {
    u32 words[64];
};

template <class T>
__device__ void echo(T value, ReplyTo<T> reply_to) {
    if (thread_rank() == 0) reply_to.send(value);
}

extern "C" __global__ void echo_u32(u32 value, ReplyTo<u32> reply_to) { echo(value, reply_to); }
extern "C" __global__ void echo_odd(Odd value, ReplyTo<Odd> reply_to) { echo(value, reply_to); }
extern "C" __global__ void echo_largest(Largest value, ReplyTo<Largest> reply_to) { echo(value, reply_to); }

extern "C" __global__ void stay_silent(ReplyTo<u32>) {}
extern "C" __global__ void trap_instead(ReplyTo<u32>) { __trap(); }

// Replies, and then stays until the host sets the flag. One thread.
extern "C" __global__ void reply_and_stay(ReplyTo<u32> reply_to, Live<u32> flag) {
    reply_to.send(1);
    (void)flag.wait_until(0, [](u32 value) { return value; });
}

// The same the other way round.
extern "C" __global__ void stay_and_reply(ReplyTo<u32> reply_to, Live<u32> flag) {
    if (flag.wait_until(0, [](u32 value) { return value; })) reply_to.send(2);
}

extern "C" __global__ void triple(Requests<u32, u32> requests) {
    requests.serve([](u32 value) { return 3 * value; });
}

extern "C" __global__ void mirror(Requests<Largest, Largest> requests) {
    requests.serve([](Largest message) { return message; });
}

struct Range {
    u64 first, end;
};

// The whole block sums a range, and the worker counts its requests.
extern "C" __global__ void sum_range(Requests<Range, u32> requests, In<u32> values, InOut<u32> served) {
    __shared__ u32 sum;
    requests.serve([&](Range range) {
        if (threadIdx.x == 0) sum = 0, ++served[blockIdx.x];
        __syncthreads();
        for (u64 i = range.first + threadIdx.x; i < range.end; i += blockDim.x) atomicAdd(&sum, values[i]);
        __syncthreads();
        return sum;
    });
}

// Request `i` is answered once flag `i` is set. One thread in each block.
extern "C" __global__ void when_flagged(Requests<u32, u32> requests, Live<u32> flags) {
    requests.serve([&](u32 index) { return flags.wait_until(index, [](u32 value) { return value; }) ? index : ~0u; });
}

extern "C" __global__ void never_serve(Requests<u32, u32>) {}
