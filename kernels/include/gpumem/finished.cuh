// A mapped output that the host reads chunk by chunk, while the rest is being computed.
//
// Each chunk has a counter of finished elements. Whoever completes it sends its number.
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

    // Gives up `count` elements from `first`, which this thread has written, or its block before a
    // `__syncthreads()`. Each element is given up at most once, and never written afterwards. It does
    // not wait, but it takes a fence, so call it for many elements at a time.
    __device__ void finish(size_t first, size_t count) const {
        if (first > size_ || count > size_ - first) detail::out_of_bounds(first + count - 1, size_);
        detail::system_fence();
        for (size_t at = first, end = first + count; at < end;) {
            size_t chunk = at / chunk_len_, start = chunk * chunk_len_;
            size_t size = lesser(chunk_len_, size_ - start), own = lesser(start + size, end) - at;
            if (atomicAdd(counters_ + chunk, u64(own)) + own == size) {
                // This passes on what the other threads released with their counts.
                detail::system_fence();
                chunks_.send(chunk);
            }
            at += own;
        }
    }

    __device__ bool cancelled() const { return chunks_.cancelled(); }

private:
    __device__ static size_t lesser(size_t a, size_t b) { return a < b ? a : b; }

    ToHost<u64> chunks_;  // has room for them all
    u64* counters_;
    T* data_;
    size_t size_, chunk_len_;
};

}  // namespace gpumem
