// Resident workers, each one block, that answer the host's requests. gpumem's `live/requests.rs` is the
// host's half.
//
// One ring carries the requests and another the responses, in the layout of `ring.cuh`. Worker `w` owns slot
// `w * SPACING` in both rings, so its position starts at `w * SPACING - capacity` and rises by `capacity`.
//
//   1. The host picks an idle worker, and stores a request at that worker's position.
//   2. The worker's first thread polls the request's own tags. A count would cost another trip across the bus.
//   3. That thread passes the request to its block through shared memory, and all threads call the handler.
//   4. The first thread stores the response at the worker's position in the second ring.
//   5. The host takes the response, and counts the worker as idle again.
//
// Invariant: a worker has at most one request at a time. A response therefore shows that the request's slot
// is free, and the next request shows that the response's slot is free, so neither ring needs receipts.
//
// The workers give up when none has had a request for the idle limit, which is the deadline of the request
// ring's control block. They learn of each other's work from the *activity*: that control block's own state
// word 0, less the first position, with which the word starts. The activity's high half counts the requests
// that have been begun, and its low half counts the requests that are being handled now.
#pragma once

#include <gpumem/grid.cuh>
#include <gpumem/ring.cuh>

namespace gpumem {

// Rust's `Requests<Request, Response>`.
template <class Request, class Response>
class Requests {
public:
    // Every thread of the grid must call this, once. For each request, all the threads of one block call
    // `handle(request)`, and the result in the block's first thread is the response. The block is synchronised
    // before and after the handler. The call returns once the service is stopped or has passed its idle limit.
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

    // True once the service is dropped or shut down. A handler that takes long should ask.
    __device__ bool cancelled() const { return requests_.control.cancelled(); }

private:
    // Workers are this many slots apart, which gives each worker its own cache line.
    static constexpr u64 SPACING = 8;
    // One in the activity's high half.
    static constexpr u64 BEGUN = 1ull << 32;
    // Reading the status can delay a request by a trip across the bus, so a worker seldom reads it.
    static constexpr int POLLS_PER_STATUS = 64;

    // Polls for the request at `position`. Returns false if the service is stopped, or passes its idle limit.
    __device__ bool receive(u64 position, Request& request) const {
        const detail::ControlBlock& control = requests_.control;
        for (u64 seen = ~0ull, idle_since = 0;;) {
#pragma unroll 1
            for (int poll = 0; poll < POLLS_PER_STATUS; ++poll) {
                if (requests_.slots().try_take(position, request)) return true;
            }
            u64 activity = control.state[control.OWN_WORDS] + requests_.capacity();
            // The idle time starts again whenever any worker has begun, is handling or has finished a request.
            if (activity != seen || activity % BEGUN) idle_since = detail::nanoseconds();
            seen = activity;
            if (control.abandons(control.status(), idle_since)) return false;
        }
    }

    detail::Ring<Request> requests_;
    detail::Ring<Response> responses_;
};

}  // namespace gpumem
