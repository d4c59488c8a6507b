// Combines one value from each thread of a grid, at the end of the kernel that made them. gpumem's
// `handle/reduce.rs` makes the memory for it.
//
//   bytes 0..4    the number of blocks that have finished, which is 0 between launches
//   bytes 8..     each block's result
//
//   1. Each block combines its threads' values, by shuffles and then through shared memory.
//   2. Its first thread stores that result, fences, and counts the block as finished.
//   3. The block that finishes last combines the stored results, and its count wraps the counter to 0.
//
// Invariant: the tree of combinations depends only on the launch's shape, and not on which block finishes last.
#pragma once

#include <gpumem/bounds.cuh>
#include <gpumem/grid.cuh>

namespace gpumem::detail {

// A value as whole words, in which form it is shuffled and stored.
template <class T>
struct Words {
    static constexpr u32 kCount = (sizeof(T) + 3) / 4;
    u32 at[kCount];

    __device__ static void store(volatile u32* to, const T& value) {
        Words words = {};
        memcpy(words.at, &value, sizeof(T));
        for (u32 w = 0; w < kCount; ++w) to[w] = words.at[w];
    }

    __device__ static void load(T& value, const volatile u32* from) {
        Words words;
        for (u32 w = 0; w < kCount; ++w) words.at[w] = from[w];
        memcpy(&value, words.at, sizeof(T));
    }

    __device__ static T shuffle_down(u32 mask, T value, u32 lanes) {
        Words words = {};
        memcpy(words.at, &value, sizeof(T));
        for (u32 w = 0; w < kCount; ++w) words.at[w] = __shfl_down_sync(mask, words.at[w], lanes);
        memcpy(&value, words.at, sizeof(T));
        return value;
    }
};

// Gives lane 0 the combination of the first `count` lanes' values. Every thread of the warp calls it.
template <class T, class Combine>
__device__ void reduce_warp(T& value, u32 count, Combine combine) {
    u32 rank = rank_in_block(), lanes = blockDim.x * blockDim.y * blockDim.z - rank / 32 * 32;
    u32 mask = lanes < 32 ? (1u << lanes) - 1 : ~0u;
    // This unrolls only if the compiler knows the block's shape.
#pragma unroll
    for (u32 step = 1; step < count; step *= 2) {
        T other = Words<T>::shuffle_down(mask, value, step);
        if (rank % 32 + step < count) value = combine(value, other);
    }
}

// Gives thread 0 the combination of the first `count` threads' values. Every thread of the block calls it.
template <class T, class Combine>
__device__ void reduce_block(T& value, u32 count, Combine combine) {
    __shared__ Words<T> of_warp[32];
    u32 rank = rank_in_block(), first = rank / 32 * 32, warps = (count + 31) / 32;
    if (first < count) reduce_warp(value, count - first < 32 ? count - first : 32, combine);
    if (warps == 1) return;
    // The first warp may still be reading an earlier call's results.
    __syncthreads();
    if (rank == first) Words<T>::store(of_warp[rank / 32].at, value);
    __syncthreads();
    if (rank < warps) Words<T>::load(value, of_warp[rank].at);
    if (rank < 32) reduce_warp(value, warps, combine);
}

template <class T>
__device__ bool has_minus_sign(const T&) { return false; }
__device__ inline bool has_minus_sign(float value) { return __float_as_int(value) < 0; }
__device__ inline bool has_minus_sign(double value) { return __double_as_longlong(value) < 0; }

// Whether `a` is strictly the better maximum, or the better minimum.
template <bool Greatest, class T>
__device__ bool beats(const T& a, const T& b) {
    if (!(a == a) || !(b == b)) return b == b;
    const T &low = Greatest ? b : a, &high = Greatest ? a : b;
    return low < high || (low == high && has_minus_sign(low) && !has_minus_sign(high));
}

}  // namespace gpumem::detail

namespace gpumem {

// Rust's `GridReducer<T>`, for a `T` that is trivially copyable.
//
// Every thread of the grid makes ONE call on it in a launch, at the same place, as for `__syncthreads()`. The call
// returns true in one thread, whose `value` is then the result. Other threads' values are left arbitrary.
//
//     float total = 0;
//     for (size_t i : grid_stride(x.size())) total += x[i] * y[i];
//     if (reducer.sum(total)) reply_to.send(total);
//
// The same values in the same shape give the same bits on every run.
template <class T>
class GridReducer {
public:
    // The `index` of a thread that has no value for `argmin` or `argmax`. It is the result if no thread has one.
    static constexpr u64 kNowhere = ~0ull;

    // `combine(a, b)` must be associative and commutative, up to rounding.
    template <class Combine>
    __device__ bool reduce(T& value, Combine combine) const { return reduce_grid(value, combine); }

    __device__ bool sum(T& value) const {
        return reduce_grid(value, [](const T& a, const T& b) { return T(a + b); });
    }

    // A NaN beats every number, and a `float` or a `double` of -0 is below +0.
    __device__ bool min(T& value) const { return extreme<false>(value); }
    __device__ bool max(T& value) const { return extreme<true>(value); }

    // Like `min` and `max`, and `index` becomes the lowest of those that came with the result.
    __device__ bool argmin(T& value, u64& index) const { return extreme_at<false>(value, index); }
    __device__ bool argmax(T& value, u64& index) const { return extreme_at<true>(value, index); }

private:
    struct Indexed {
        T value;
        u64 index;
    };

    template <bool Greatest>
    __device__ bool extreme(T& value) const {
        return reduce_grid(value, [](const T& a, const T& b) { return detail::beats<Greatest>(b, a) ? b : a; });
    }

    template <bool Greatest>
    __device__ bool extreme_at(T& value, u64& index) const {
        Indexed best = {value, index};
        bool has_result = reduce_grid(best, [](Indexed a, Indexed b) {
            Indexed first = a.index < b.index ? a : b, second = a.index < b.index ? b : a;
            return second.index != kNowhere && detail::beats<Greatest>(second.value, first.value) ? second : first;
        });
        value = best.value, index = best.index;
        return has_result;
    }

    template <class Value, class Combine>
    __device__ bool reduce_grid(Value& value, Combine combine) const {
        using Words = detail::Words<Value>;
        u32 rank = detail::rank_in_block(), threads = blockDim.x * blockDim.y * blockDim.z;
        u64 blocks = u64(gridDim.x) * gridDim.y * gridDim.z;
        detail::reduce_block(value, threads, combine);
        if (blocks == 1) return rank == 0;

        u32* results = words_ + 2;
        bool is_last = false;
        if (rank == 0) {
            // gpumem refuses such a launch, but another loader would not.
            if (blocks > most_blocks_) detail::out_of_bounds(blocks - 1, most_blocks_);
            Words::store(results + detail::block_rank() * Words::kCount, value);
            detail::device_fence();
            is_last = atomicInc(words_, u32(blocks - 1)) == blocks - 1;
            if (is_last) detail::device_fence();
        }
        if (!__syncthreads_or(is_last)) return false;

#pragma unroll 1
        for (u64 block = rank; block < blocks; block += threads) {
            Value other = value;
            Words::load(other, results + block * Words::kCount);
            value = block == rank ? other : Value(combine(value, other));
        }
        detail::reduce_block(value, blocks < threads ? u32(blocks) : threads, combine);
        return rank == 0;
    }

    u32* words_;
    u64 most_blocks_;
};

}  // namespace gpumem
