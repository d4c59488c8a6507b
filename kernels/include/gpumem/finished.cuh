// A mapped output that the host reads chunk by chunk, while the rest is being computed. gpumem's
// `live/finished.rs` is the host's half.
//
// Each chunk has a counter in device memory, which starts at zero.
//
//   1. A thread that has written some elements fences, and adds their number to their chunk's counter.
//   2. The thread whose add completes the chunk fences again, and sends the chunk's index on a channel.
//   3. The host receives the index, and reads the chunk in place.
//
// Invariant: each element is counted at most once, and is never written after it is counted. So a chunk is
// sent at most once, and does not change while the host reads it.
#pragma once

#include <gpumem/channel.cuh>
#include <gpumem/span.cuh>

namespace gpumem {

// Rust's `Output<T>`.
template <class T>
class Output {
public:
    __device__ size_t size() const { return size_; }
    __device__ size_t chunk_len() const { return chunk_len_; }
    __device__ T& operator[](size_t index) const { return Span<T>(data_, size_)[index]; }

    // Marks `count` elements from `first` as finished. This thread must have written them, or its block must
    // have before a `__syncthreads()`. Finish each element at most once, and never write it afterwards. The
    // call does not wait, but costs a system fence, so finish many elements at a time.
    __device__ void finish(size_t first, size_t count) const {
        if (first > size_ || count > size_ - first) detail::out_of_bounds(first + count - 1, size_);
        detail::system_fence();
        for (size_t at = first, end = first + count; at < end;) {
            size_t chunk = at / chunk_len_, start = chunk * chunk_len_;
            size_t size = lesser(chunk_len_, size_ - start), own = lesser(start + size, end) - at;
            if (atomicAdd(counters_ + chunk, u64(own)) + own == size) {
                // Each thread released its writes before it added to the counter. This fence acquires them
                // all, and releases them to the host ahead of the chunk's index.
                detail::system_fence();
                chunks_.send(chunk);
            }
            at += own;
        }
    }

    __device__ bool cancelled() const { return chunks_.cancelled(); }

private:
    __device__ static size_t lesser(size_t a, size_t b) { return a < b ? a : b; }

    ToHost<u64> chunks_;  // has room for every chunk's index, so `send` never waits
    u64* counters_;
    T* data_;
    size_t size_, chunk_len_;
};

}  // namespace gpumem
