// One small value for the host, which reads it with no copy and need not wait for the kernel's end.
#pragma once

#include <gpumem/ring.cuh>

namespace gpumem {

// Rust's `ReplyTo<T>`: a ring of one slot.
template <class T>
class ReplyTo {
public:
    // One thread calls it, at most once. It never waits, and publishes no other stores.
    __device__ void send(const T& value) const { detail::Slots<T>{words_, 0}.put(position_, value); }

private:
    u64* words_;
    u64 position_;
};

}  // namespace gpumem
