// A flat output of unknown length.
#pragma once

#include <gpumem/bump.cuh>

namespace gpumem {

// Rust's `Append<T>`. Any number of threads may push at once, and the order among them is arbitrary.
template <class T>
class Append {
public:
    // False if the buffer has overflowed, which the host learns too.
    __device__ bool push(const T& value) const {
        u64 offset = bump_.take(sizeof(T), 1);
        if (offset) *reinterpret_cast<T*>(bump_.base + offset) = value;
        return offset;
    }

private:
    detail::Bump bump_;
    u64 unused_;
};

}  // namespace gpumem
