// A flat output of unknown length. The elements are consecutive pieces of the allocator in `bump.cuh`, so
// that allocator's byte count also tells the host how many elements there are.
#pragma once

#include <gpumem/bump.cuh>

namespace gpumem {

// Rust's `Append<T>`. Any number of threads may push at once, and their values land in an arbitrary order.
template <class T>
class Append {
public:
    // Returns false, with the value not stored, if the buffer is full. The host learns of the overflow too.
    __device__ bool push(const T& value) const {
        u64 offset = bump_.take(sizeof(T), 1);
        if (offset) *reinterpret_cast<T*>(bump_.base + offset) = value;
        return offset;
    }

private:
    detail::Bump bump_;
    u64 unused_;  // where an arena has its number of roots, so that the host passes both alike
};

}  // namespace gpumem
