// Array parameters: an address and a length in elements, as gpumem's typed launches pass them.
#pragma once

#include <gpumem/bounds.cuh>

namespace gpumem {

template <class T>
class Span {
public:
    __device__ Span(T* data, size_t size) : data_(data), size_(size) {}

    // An `InOut` converts to an `In`.
    template <class U>
    __device__ Span(Span<U> other) : Span(other.data(), other.size()) {
        static_assert(sizeof(U) == sizeof(T), "the element types differ");
    }

    __device__ size_t size() const { return size_; }
    __device__ bool empty() const { return size_ == 0; }

    // An index out of bounds traps, and the host's error names the index and the length.
    __device__ T& operator[](size_t index) const {
        if (index >= size_) detail::out_of_bounds(index, size_);
        return data_[index];
    }

    // Unchecked access.
    __device__ T* data() const { return data_; }
    __device__ T* begin() const { return data_; }
    __device__ T* end() const { return data_ + size_; }

private:
    T* data_;
    size_t size_;
};

// Elements that the kernel only reads: Rust's `In<T>`.
template <class T>
using In = Span<const T>;

// Elements that the kernel may read and write: Rust's `InOut<T>`.
template <class T>
using InOut = Span<T>;

}  // namespace gpumem
