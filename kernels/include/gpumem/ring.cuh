// The one message protocol. gpumem's `live/ring.rs` is its other half.
//
// Records are numbered by a position that wraps. Position `p` uses slot `p % capacity`, and its tag is
// the low half of `p / capacity`. Each 4 bytes of a record travel in an 8-byte word with that tag in
// its high half. Word `w` of slot `s` is own word `w * capacity + s`, so a warp's stores are adjacent.
//
// Invariant: a word holds the tag of its slot's current record or of the one before, and a slot is
// rewritten only after its reader has finished. Aligned 8-byte accesses are atomic across the bus, so a
// record is whole once all its tags match. It needs no fence, and publishes nothing but itself.
//
//   to the host     the status counts the records that the host has taken
//   to the kernel   the status counts those sent, and a further row of words takes the readers' receipts
//
// Threads draw positions from own state word 0. Replies and services know their positions beforehand,
// and need only `Slots`.
#pragma once

#include <gpumem/coalesced_group.cuh>
#include <gpumem/control_block.cuh>

namespace gpumem::detail {

template <class T>
struct Slots {
    static constexpr int WORDS = (sizeof(T) + 3) / 4;

    volatile u64* words;
    u64 log_capacity;

    __device__ void put(u64 position, const T& record) const {
        u32 halves[WORDS] = {};
        memcpy(halves, &record, sizeof(T));
#pragma unroll
        for (int w = 0; w < WORDS; ++w) word(position, w) = tag(position) | halves[w];
    }

    // False, with `record` left arbitrary, unless all of it has arrived.
    __device__ bool try_take(u64 position, T& record) const {
        u32 halves[WORDS];
        u64 stale = 0;
#pragma unroll
        for (int w = 0; w < WORDS; ++w) {
            u64 tagged = word(position, w);
            halves[w] = u32(tagged);
            stale |= (tagged ^ tag(position)) >> 32;
        }
        memcpy(&record, halves, sizeof(T));
        return !stale;
    }

    __device__ void put_receipt(u64 position) const { word(position, WORDS) = tag(position); }

private:
    __device__ u64 tag(u64 position) const { return position >> log_capacity << 32; }

    __device__ volatile u64& word(u64 position, int w) const {
        return words[(u64(w) << log_capacity) + (position & ((1ull << log_capacity) - 1))];
    }
};

template <class T>
struct Ring {
    ControlBlock control;
    u64 log_capacity;

    __device__ i64 capacity() const { return i64(1) << log_capacity; }

    // How far a position is beyond the status's count. The count has only 62 bits.
    __device__ static i64 beyond(u64 position, u64 status) { return i64((position << 2) - (status & ~3ull)) >> 2; }

    // Draws one position for each calling thread.
    __device__ u64 draw() const { return detail::draw(control.own_state()); }

    // The same, but only positions that are less than `lead` beyond the count.
    __device__ bool try_draw(i64 lead, u64& position) const {
        CoalescedGroup group = CoalescedGroup::at(control.own_state());
        u64 first = 0, granted = 0;
        if (group.rank == 0) {
            first = control.state[ControlBlock::OWN_WORDS];
            u64 status = control.known_status();
            if (lead - beyond(first, status) < group.size) status = control.status();
            for (i64 room; !granted && !(status & ControlBlock::STOPPED) && (room = lead - beyond(first, status)) > 0;) {
                u64 wanted = room < group.size ? room : group.size;
                u64 found = atomicCAS(control.own_state(), first, first + wanted);
                if (found == first) granted = wanted;
                first = found;
            }
        }
        position = group.share(first) + group.rank;
        return group.rank < group.share(granted);
    }

    __device__ Slots<T> slots() const { return {control.host + ControlBlock::OWN_WORDS, log_capacity}; }

    __device__ void put(u64 position, const T& record) const { slots().put(position, record); }

    // The host has counted the record, so its words are on their way even if we do not see them yet.
    __device__ void take(u64 position, T& record) const {
        while (!slots().try_take(position, record)) {}
        slots().put_receipt(position);
    }
};

}  // namespace gpumem::detail
