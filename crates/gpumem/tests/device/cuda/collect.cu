#include <gpumem.cuh>

using namespace gpumem;

struct Node {
    u64 value;
    Link<Node> next;
};

// List `i` gets `lengths[i]` more nodes at its front, with the values `i << 32 | n`.
extern "C" __global__ void extend_lists(In<u32> lengths, Arena<Link<Node>> arena) {
    for (size_t i : grid_stride(lengths.size())) {
        for (u32 n = 0; n < lengths[i]; ++n) {
            Link<Node> node = arena.alloc(Node{i << 32 | n, arena.roots()[i]});
            if (!node) return;
            arena.roots()[i] = node;
        }
    }
}

extern "C" __global__ void sum_lists(ConstArena<Link<Node>> arena, InOut<u64> sums) {
    for (size_t i : grid_stride(sums.size())) {
        sums[i] = 0;
        for (Link<Node> at = arena.roots()[i]; at; at = arena[at].next) sums[i] += arena[at].value;
    }
}

struct alignas(128) Wide {
    u32 words[32];
};

struct Mixed {
    Run<u8> bytes;
    Link<Wide> wide;
    Link<u16> narrow;
};

// Every element of root `i` is `i`, and it has `i % 13` bytes.
extern "C" __global__ void mix(Arena<Mixed> arena) {
    for (size_t i : grid_stride(arena.roots().size())) {
        Mixed mixed = {arena.alloc_run<u8>(i % 13), arena.alloc<Wide>(), arena.alloc(u16(i))};
        for (u8& byte : arena[mixed.bytes]) byte = i;
        if (mixed.wide) {
            for (u32& word : arena[mixed.wide].words) word = i;
        }
        arena.roots()[i] = mixed;
    }
}

extern "C" __global__ void ask_for(u64 len, Arena<Run<u64>> arena) {
    for (size_t i : grid_stride(arena.roots().size())) arena.roots()[i] = arena.alloc_run<u64>(len);
}

struct Rgb {
    u8 channels[3];
};

// Thread `i` pushes `i % 4` copies of the low three bytes of `i`.
extern "C" __global__ void push_colours(u32 count, Append<Rgb> out) {
    for (size_t i : grid_stride(count)) {
        for (u32 n = 0; n < i % 4; ++n) out.push({u8(i), u8(i >> 8), u8(i >> 16)});
    }
}

// Two buffers at one call, so that the threads of a warp want different counters.
extern "C" __global__ void partition(In<u32> values, Append<u32> even, Append<u32> odd) {
    for (size_t i : grid_stride(values.size())) (values[i] % 2 ? odd : even).push(values[i]);
}

extern "C" __global__ void push_rank(Append<u32> ranks) { ranks.push(thread_rank()); }
