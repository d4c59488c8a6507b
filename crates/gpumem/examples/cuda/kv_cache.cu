#include <gpumem.cuh>

using namespace gpumem;

// Writes a token's key at the start of its row.
extern "C" __global__ void embed(In<u8> embeddings, In<u32> gains, u32 token, InOut<u32> row) {
    for (size_t i : grid_stride(gains.size())) row[i] = embeddings[token * gains.size() + i] * gains[i];
}

// Adds up the products of the last row's key with every row's.
extern "C" __global__ void attend(In<u32> cache, u32 row_len, u32 key_len, InOut<u32> score) {
    size_t last = cache.size() - row_len;
    for (size_t row : grid_stride(cache.size() / row_len)) {
        u32 sum = 0;
        for (u32 i = 0; i < key_len; i++) sum += cache[row * row_len + i] * cache[last + i];
        atomicAdd(&score[0], sum);
    }
}
