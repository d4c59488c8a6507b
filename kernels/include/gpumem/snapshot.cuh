// Whole frames from a kernel of many blocks, which never waits for the host. gpumem's `live/snapshot.rs` is
// the host's half.
//
// There are four frame-sized *slots* in mapped memory. Slots 0 to 2 are reused, and slot 3 is kept for the
// final frame. One channel returns free slots to the kernel, and starts with slots 0 to 2 in it. Another
// channel announces finished frames to the host.
//
// Invariant: the host owns a slot from the message that announces the slot until the message that returns
// it. The kernel owns the slot at all other times. Neither side touches a slot that the other owns.
//
//   1. The first block to reach a frame takes a returned slot for the frame, or skips the frame if none has
//      been returned (`slot_for`). The other blocks follow that decision.
//   2. Each block writes its part of the frame, fences, and counts itself in `State::ended` (`fill`).
//   3. The last block to count itself fences again, and announces the frame's number and slot.
//   4. The host reads the frame, and returns the slot when it asks for a newer frame.
//
// Blocks may be many frames apart. A slot keeps its frame's number until every block has ended that frame,
// so a block that comes late still finds the decision.
#pragma once

#include <gpumem/channel.cuh>
#include <gpumem/span.cuh>

namespace gpumem {

// Rust's `Publisher<T>`. Every thread of the grid must call `publish` with one sequence of rising numbers.
template <class T>
class Publisher {
public:
    __device__ size_t size() const { return size_; }

    // Calls `write(InOut<T> frame)` in every thread of the grid, or in none if the host has no slot free. The
    // threads together must write the whole frame. The call synchronises the block, but not the grid.
    template <class Write>
    __device__ void publish(u64 number, Write write) const {
        __shared__ u32 slot;
        __syncthreads();
        if (is_leader()) slot = slot_for(number);
        __syncthreads();
        if (slot != SKIPPED) fill(slot, number, write);
    }

    // Publishes the last frame, which has a slot of its own and so is never skipped. Every thread of the grid
    // must call this or none, and at most once. The call synchronises the block after `write`.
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

    // The blocks share this state, in device memory. It starts as zeros.
    struct State {
        // `2 * (n + 1)` once frame `n` has a slot or has been skipped, and one less while a block is deciding
        // that. An odd value is thus a lock.
        u64 decided;
        // For each slot, the number of its frame plus one, and how many blocks have written their part of that frame.
        u64 frame[FINAL + 1], ended[FINAL + 1];
    };

    __device__ static bool is_leader() { return (threadIdx.x | threadIdx.y | threadIdx.z) == 0; }

    // Gives the slot of frame `number`, or SKIPPED. If no block has decided yet, the calling thread decides.
    __device__ u32 slot_for(u64 number) const {
        volatile State& state = *state_;
        for (u64 goal = 2 * (number + 1), seen; (seen = state.decided) < goal;) {
            if (seen % 2 == 0 && atomicCAS(&state_->decided, seen, goal - 1) == seen) {
                if (u32 slot; returned_.try_recv(slot)) state.frame[slot] = number + 1;
                // The fence orders the host's reads of the slot, and the store to `frame`, before other
                // blocks learn of the decision.
                detail::system_fence();
                state.decided = goal;
            }
        }
        // This fence makes `frame` at least as new as the value of `decided` that ended the loop.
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
            // Each block released its writes before it counted itself. This fence acquires them all, and
            // releases them to the host ahead of the announcement.
            detail::system_fence();
            frames_.send({number, slot});
        }
    }

    ToHost<Announcement> frames_;  // has room for every slot's announcement, so `send` never waits for the host
    FromHost<u32> returned_;
    State* state_;
    T* data_;
    size_t size_;
};

}  // namespace gpumem
