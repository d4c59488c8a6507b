// Resident workers, each one block, that answer the host's requests.
//
// There is a ring each way. Worker `w` has slot `w * SPACING` in both, and one request at a time, so its
// response is also its receipt. It polls the request itself, which saves the trip across the bus that a
// count would cost. gpumem's `live/requests.rs` is the other half.
//
// Own state word 0 of the requests, less the first position, counts those begun in its high half and
// those in hand in its low half.
#pragma once

#include <gpumem/grid.cuh>
#include <gpumem/ring.cuh>

namespace gpumem {

// Rust's `Requests<Request, Response>`.
template <class Request, class Response>
class Requests {
public:
    // Every thread of the grid calls it, once. For each request it calls `handle(request)` in all the
    // threads of one block, and the first one's result is the response. It synchronises the block before
    // and after that, and returns once the service is stopped or has been idle for too long.
    template <class Handler>
    __device__ void serve(Handler handle) const {
        __shared__ u32 copy[detail::Slots<Request>::WORDS];
        __shared__ bool has_request;
        bool leads = detail::rank_in_block() == 0;
        for (u64 position = detail::block_rank() * SPACING - requests_.capacity();; position += requests_.capacity()) {
            Request request;
            if (leads) {
                has_request = receive(position, request);
                memcpy(copy, &request, sizeof(Request));
            }
            __syncthreads();
            if (!has_request) return;
            memcpy(&request, copy, sizeof(Request));
            if (leads) atomicAdd(requests_.control.own_state(), BEGUN + 1);
            Response response = handle(request);
            __syncthreads();
            if (leads) {
                responses_.put(position, response);
                atomicAdd(requests_.control.own_state(), ~0ull);
            }
        }
    }

    // For a handler that takes long: true once the service is dropped.
    __device__ bool cancelled() const { return requests_.control.cancelled(); }

private:
    // A cache line for each worker.
    static constexpr u64 SPACING = 8;
    static constexpr u64 BEGUN = 1ull << 32;
    // Reading the status delays a request by a trip across the bus, so it is rare.
    static constexpr int POLLS_PER_STATUS = 64;

    __device__ bool receive(u64 position, Request& request) const {
        const detail::ControlBlock& control = requests_.control;
        for (u64 seen = ~0ull, idle_since = 0;;) {
#pragma unroll 1
            for (int poll = 0; poll < POLLS_PER_STATUS; ++poll) {
                if (requests_.slots().try_take(position, request)) return true;
            }
            u64 activity = control.state[control.OWN_WORDS] + requests_.capacity();
            if (activity != seen || activity % BEGUN) idle_since = detail::nanoseconds();
            seen = activity;
            if (control.abandons(control.status(), idle_since)) return false;
        }
    }

    detail::Ring<Request> requests_;
    detail::Ring<Response> responses_;
};

}  // namespace gpumem
