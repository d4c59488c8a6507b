// One small value for the host, which reads the value with no copy and need not wait for the kernel's end.
// gpumem's `live/reply.rs` is the host's half.
//
// A reply is a ring of one slot, in the layout of `ring.cuh`, with no control block. The host gives each use
// of a slot a higher position, and so a new tag. The kernel stores the tagged words, and the host polls until
// every word has that tag. An earlier kernel's value has an earlier tag, so the host cannot take it for this one.
#pragma once

#include <gpumem/ring.cuh>

namespace gpumem {

// Rust's `ReplyTo<T>`.
template <class T>
class ReplyTo {
public:
    // At most one thread may call this, and only once. The call never waits, and publishes no other stores.
    __device__ void send(const T& value) const { detail::Slots<T>{words_, 0}.put(position_, value); }

private:
    u64* words_;
    u64 position_;
};

}  // namespace gpumem
