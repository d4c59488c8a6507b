// Channels between a running kernel and the host. Any number of threads may use an end at once.
//
// A wait fails when the launch is cancelled, the host's end is dropped, or its deadline passes.
#pragma once

#include <gpumem/ring.cuh>

namespace gpumem {

// Rust's `ToHost<T>`. A record carries only itself: it does not publish other stores.
template <class T>
class ToHost {
public:
    // Waits for room. On false the record was not sent.
    __device__ bool send(const T& record) const {
        u64 position = ring_.draw();
        auto distance = [&](u64 status) { return ring_.beyond(position, status) - ring_.capacity() + 1; };
        if (!ring_.control.await(distance)) return false;
        ring_.put(position, record);
        return true;
    }

    // False, and not sent, if the ring is full as far as the card has heard.
    [[nodiscard]] __device__ bool try_send(const T& record) const {
        u64 position;
        if (!ring_.try_draw(ring_.capacity(), position)) return false;
        ring_.put(position, record);
        return true;
    }

    __device__ bool cancelled() const { return ring_.control.cancelled(); }

private:
    detail::Ring<T> ring_;
};

// Rust's `FromHost<T>`. Each record goes to one thread.
template <class T>
class FromHost {
public:
    // Waits for a record. False also when the channel is closed and has none left.
    [[nodiscard]] __device__ bool recv(T& record) const {
        u64 position = ring_.draw();
        bool is_sent = false;
        ring_.control.await([&](u64 status) {
            i64 to_go = ring_.beyond(position, status) + 1;
            is_sent = to_go <= 0;
            return status & detail::ControlBlock::CLOSED ? 0 : to_go;
        });
        if (is_sent) ring_.take(position, record);
        return is_sent;
    }

    // False if there is no record as far as the card has heard.
    [[nodiscard]] __device__ bool try_recv(T& record) const {
        u64 position;
        if (!ring_.try_draw(0, position)) return false;
        ring_.take(position, record);
        return true;
    }

    __device__ bool cancelled() const { return ring_.control.cancelled(); }

private:
    detail::Ring<T> ring_;
};

}  // namespace gpumem
