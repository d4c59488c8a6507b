// Whole frames from a kernel of many blocks, which never waits for the host.
//
// The host owns a slot from the message that announces it until the message that returns it. The first
// block to reach a frame takes a returned slot for it, or decides to skip it, and the others follow that
// decision. The last block to end the frame announces it. One more slot is kept for the final frame.
#pragma once

#include <gpumem/channel.cuh>
#include <gpumem/span.cuh>

namespace gpumem {

// Rust's `Publisher<T>`. Every thread of the grid calls `publish` with the same rising numbers.
template <class T>
class Publisher {
public:
    __device__ size_t size() const { return size_; }

    // Calls `write(InOut<T> frame)` in every thread, or in none if the host has no slot free. The
    // threads together write the whole frame. It synchronises the block, but not the grid.
    template <class Write>
    __device__ void publish(u64 number, Write write) const {
        __shared__ u32 slot;
        __syncthreads();
        if (is_leader()) slot = slot_for(number);
        __syncthreads();
        if (slot != SKIPPED) fill(slot, number, write);
    }

    // The same for the last frame, which is never skipped. Call it at most once.
    template <class Write>
    __device__ void publish_final(u64 number, Write write) const {
        fill(FINAL, number, write);
    }

    __device__ bool cancelled() const { return frames_.cancelled(); }

private:
    static constexpr u32 FINAL = 3, SKIPPED = 4;

    struct Announcement {
        u64 number, slot;
    };

    struct State {
        // Twice the number of the frame after the last decided, less one while that is being decided.
        u64 decided;
        // For each slot, the number of its frame plus one, and how many blocks have ended that.
        u64 frame[FINAL + 1], ended[FINAL + 1];
    };

    __device__ static bool is_leader() { return (threadIdx.x | threadIdx.y | threadIdx.z) == 0; }

    __device__ u32 slot_for(u64 number) const {
        volatile State& state = *state_;
        for (u64 goal = 2 * (number + 1), seen; (seen = state.decided) < goal;) {
            if (seen % 2 == 0 && atomicCAS(&state_->decided, seen, goal - 1) == seen) {
                if (u32 slot; returned_.try_recv(slot)) state.frame[slot] = number + 1;
                // The host's reads of the slot must be over before anybody writes it.
                detail::system_fence();
                state.decided = goal;
            }
        }
        __threadfence();
        for (u32 slot = 0; slot < FINAL; ++slot) {
            if (state.frame[slot] == number + 1) return slot;
        }
        return SKIPPED;
    }

    template <class Write>
    __device__ void fill(u32 slot, u64 number, Write write) const {
        write(InOut<T>(data_ + slot * size_, size_));
        __syncthreads();
        if (!is_leader()) return;
        detail::system_fence();
        if (atomicAdd(&state_->ended[slot], 1ull) + 1 == u64(gridDim.x) * gridDim.y * gridDim.z) {
            atomicExch(&state_->ended[slot], 0ull);
            // This passes on what the other blocks released with their counts.
            detail::system_fence();
            frames_.send({number, slot});
        }
    }

    ToHost<Announcement> frames_;  // has room for every slot's
    FromHost<u32> returned_;
    State* state_;
    T* data_;
    size_t size_;
};

}  // namespace gpumem
