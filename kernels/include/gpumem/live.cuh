// Numbers in mapped memory that the host and a kernel load and store at the same time. gpumem's
// `live/array.rs` is the host's half.
//
// The elements are the control block's own words. Each has 4 or 8 aligned bytes, so it crosses the bus in
// one piece. The kernel puts a system fence before each store and after each load, and the host uses
// release stores and acquire loads.
#pragma once

#include <gpumem/control_block.cuh>
#include <gpumem/span.cuh>

namespace gpumem {

// Rust's `Live<T>`. Stores release and loads acquire, so a flag publishes what was stored before the flag.
// Every access crosses the bus, so let only one thread of a block make each access.
template <class T>
class Live {
public:
    __device__ size_t size() const { return size_; }

    __device__ T load(size_t index) const {
        T value = at(index);
        detail::system_fence();
        return value;
    }

    __device__ void store(size_t index, T value) const {
        detail::system_fence();
        at(index) = value;
    }

    // Adds to an element and gives its old value. The add is atomic among the kernel's threads, and releases
    // like a store. The host must not store to the element meanwhile.
    __device__ T add(size_t index, T amount) const {
        detail::system_fence();
        return add_to(const_cast<T*>(&at(index)), amount);
    }

    // Polls an element until `condition(value)` holds, and then acquires. Returns false if the launch is
    // cancelled, the array is dropped, or the deadline passes first.
    template <class Condition>
    [[nodiscard]] __device__ bool wait_until(size_t index, Condition condition) const {
        bool is_met = control_.await([&](u64) { return i64(!condition(T(at(index)))); });
        detail::system_fence();
        return is_met;
    }

    __device__ bool cancelled() const { return control_.cancelled(); }

private:
    // This atomic has device scope although the host reads the result. `atomicAdd_system` is illegal on
    // host memory unless the bus has native atomics, and compute-sanitizer rejects it there. Device scope
    // is enough for two reasons. The host never writes the element meanwhile, so the add has to be atomic
    // only among the kernel's threads. And the card does not keep the sum to itself: on an H100 the host
    // sees it within microseconds with no later fence, exactly as with `atomicAdd_system`. NVIDIA's memory
    // model does not promise that, so a test in gpumem's `tests/device/live/arrays.rs` pins it.
    template <class U>
    __device__ static U add_to(U* place, U amount) { return atomicAdd(place, amount); }
    __device__ static i64 add_to(i64* place, i64 amount) { return add_to(reinterpret_cast<u64*>(place), u64(amount)); }

    __device__ volatile T& at(size_t index) const {
        return Span<volatile T>(reinterpret_cast<volatile T*>(control_.host + control_.OWN_WORDS), size_)[index];
    }

    detail::ControlBlock control_;
    size_t size_;
};

}  // namespace gpumem
