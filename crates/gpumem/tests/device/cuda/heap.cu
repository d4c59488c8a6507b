#include <gpumem.cuh>

using namespace gpumem;

// Block `i` has bytes that count up from `i`, and its pointer is `skip` bytes into it. A length of 7 gets none.
extern "C" __global__ void make_blocks(In<i32> lengths, u32 skip, InOut<u8*> pointers) {
    for (size_t i : grid_stride(lengths.size())) {
        u8* block = lengths[i] == 7 ? nullptr : new u8[skip + lengths[i] + 1];
        for (i32 n = 0; block && n < lengths[i]; ++n) block[skip + n] = i + n;
        pointers[i] = block ? block + skip : nullptr;
    }
}

struct Fork {
    Fork* left;
    u64 id;
    Fork* right;
};

extern "C" __global__ void make_forks(InOut<Fork*> forks) {
    for (size_t i : grid_stride(forks.size())) forks[i] = new Fork{nullptr, i, nullptr};
}

// Fork `i` gets the children `edges[2 * i]` and `edges[2 * i + 1]`. One that does not exist is null.
extern "C" __global__ void join_forks(In<u32> edges, In<Fork*> forks, In<u32> root_ids, InOut<Fork*> roots) {
    auto fork = [&](u32 id) { return id < forks.size() ? forks[id] : nullptr; };
    for (size_t i : grid_stride(forks.size())) forks[i]->left = fork(edges[2 * i]), forks[i]->right = fork(edges[2 * i + 1]);
    for (size_t i : grid_stride(roots.size())) roots[i] = fork(root_ids[i]);
}

extern "C" __global__ void reserve(u64 bytes, InOut<u8*> pointers) {
    for (size_t i : grid_stride(pointers.size())) pointers[i] = static_cast<u8*>(malloc(bytes));
}

extern "C" __global__ void complain_unless(u32 is_content) {
    if (!is_content) printf("not content\n");
}

extern "C" __global__ void insist_on(u32 is_content) { assert(is_content); }
