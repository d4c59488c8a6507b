#include <gpumem.cuh>

using namespace gpumem;

// Every word depends on the record's number, so that a torn one shows.
template <int N>
struct Record {
    u32 words[N];

    __device__ static Record numbered(u32 number) {
        Record record;
        for (u32 w = 0; w < N; ++w) record.words[w] = number * (2 * w + 1) + w;
        return record;
    }
};

template <int N>
__device__ void send_numbers(ToHost<Record<N>> out, u32 count) {
    for (size_t i : grid_stride(count)) {
        if (!out.send(Record<N>::numbered(i))) return;
    }
}

extern "C" __global__ void send_1(ToHost<Record<1>> out, u32 count) { send_numbers(out, count); }
extern "C" __global__ void send_2(ToHost<Record<2>> out, u32 count) { send_numbers(out, count); }
extern "C" __global__ void send_6(ToHost<Record<6>> out, u32 count) { send_numbers(out, count); }
extern "C" __global__ void send_64(ToHost<Record<64>> out, u32 count) { send_numbers(out, count); }

extern "C" __global__ void offer(ToHost<u32> out, InOut<u32> accepted) {
    for (size_t i : grid_stride(accepted.size())) accepted[i] = out.try_send(i);
}

// The third send gives up on a full ring of two. The fourth goes behind its hole, once the host says so.
extern "C" __global__ void leave_a_hole(ToHost<u32> out, Live<u32> step) {
    for (u32 i = 0; i < 3; ++i) out.send(i);
    step.store(0, 1);
    if (step.wait_until(1, [](u32 go) { return go; })) out.send(3);
}

struct Odd {
    u8 bytes[7];
};

extern "C" __global__ void echo(FromHost<Odd> in, ToHost<Odd> out) {
    for (Odd record; in.recv(record) && out.send(record);) {}
}

extern "C" __global__ void take_what_is_there(FromHost<u32> in, InOut<u32> sum) {
    for (u32 record; in.try_recv(record);) atomicAdd(&sum[0], record);
}

extern "C" __global__ void receive_then_trap(FromHost<u32> in, ToHost<u32>, Live<u32>) {
    if (u32 record; in.recv(record)) __trap();
}

// Elements 0 and 1 are the host's flag and payload, and 2 and 3 ours.
extern "C" __global__ void ping_pong(Live<u64> words, u64 rounds) {
    for (u64 round = 1; round <= rounds; ++round) {
        if (!words.wait_until(0, [&](u64 flag) { return flag == round; })) return;
        words.store(3, words.load(1) + 1);
        words.store(2, round);
    }
}

extern "C" __global__ void count_threads(Live<u32> total) { total.add(0, 1); }

// `outcome` becomes 1 if the host set the flag, and 2 if not.
extern "C" __global__ void wait_for_flag(Live<u32> flag, InOut<u32> outcome) {
    outcome[0] = flag.wait_until(0, [](u32 value) { return value; }) ? 1 : 2;
}

__device__ bool is_past(u64 start, u64 seconds) { return detail::nanoseconds() - start > seconds * 1000000000; }

// Knows nothing of gpumem: copies word 0 to word 1, until that is 9.
extern "C" __global__ void mirror(volatile u32* words) {
    for (u64 start = detail::nanoseconds(); !is_past(start, 5); __nanosleep(1000)) {
        if ((words[1] = words[0]) == 9) return;
    }
}

// Blocks drift apart, as nothing synchronises them.
extern "C" __global__ void paint(Publisher<u32> frames, u64 count) {
    u64 number = 0;
    auto write = [&](InOut<u32> frame) {
        for (size_t i : grid_stride(frame.size())) frame[i] = number * 31 + i;
    };
    for (; number < count; ++number) frames.publish(number, write);
    frames.publish_final(number, write);
}

// One block for each `span` elements. The first waits for the host before it starts.
extern "C" __global__ void squares(Output<u32> out, Live<u32> go, u32 span) {
    size_t first = size_t(blockIdx.x) * span, count = min(size_t(span), out.size() - first);
    if (blockIdx.x == 0 && !go.wait_until(0, [](u32 value) { return value; })) return;
    for (size_t i = first + threadIdx.x; i < first + count; i += blockDim.x) out[i] = i * i + 1;
    __syncthreads();
    if (threadIdx.x == 0) out.finish(first, count);
}
