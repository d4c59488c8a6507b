// The ring in mapped memory that carries every message between a kernel and the host: records, frame
// numbers, finished chunks, requests and replies. gpumem's `live/ring.rs` is the host's half.
//
// Layout. Each record has a 64-bit *position*, its number in the ring's sequence, which may wrap. The record
// at position `p` uses slot `p % capacity`, and its *tag* is the low 32 bits of its lap, `p / capacity`.
// Each 4 bytes of a record travel in the low half of an 8-byte word, with the tag in the high half. Word `w`
// of slot `s` is the control block's own word `w * capacity + s`, so a warp's stores are adjacent.
//
// Invariant. A word holds the tag of its slot's current record or of the slot's previous record, and a slot
// is rewritten only after its reader has finished. Aligned 8-byte accesses are atomic across the bus, so a
// record is whole once all its words have the expected tag. A record therefore needs no fence, and
// publishes no memory but its own words.
//
// From the kernel to the host, the count in the status is the position of the first record not yet taken:
//
//   1. A thread draws a position, by an atomic add to the control block's own state word 0 (`draw`).
//   2. The thread waits until `position - count < capacity`, when the host has emptied the slot.
//   3. The thread stores the tagged words (`put`).
//   4. The host polls the next slot until every tag matches, copies the record, and adds to the count.
//
// From the host to the kernel, the count is the position of the first record not yet sent. Threads finish
// reading in any order, so each slot has one more word, its *receipt*:
//
//   1. The host waits until the slot's receipt has the tag of the previous lap.
//   2. The host stores the tagged words, and adds to the count.
//   3. A thread draws a position, and waits until `position < count`.
//   4. The thread loads the words until every tag matches, and stores the tag as the receipt (`take`).
//
// Replies and services know their positions beforehand, so they draw none and use no count.
#pragma once

#include <gpumem/coalesced_group.cuh>
#include <gpumem/control_block.cuh>

namespace gpumem::detail {

// The words of a ring, with no rule for who may use a slot when.
template <class T>
struct Slots {
    static constexpr int WORDS = (sizeof(T) + 3) / 4;

    volatile u64* words;
    u64 log_capacity;

    // Stores a record. The reader must have finished with the slot's previous record.
    __device__ void put(u64 position, const T& record) const {
        u32 halves[WORDS] = {};
        memcpy(halves, &record, sizeof(T));
#pragma unroll
        for (int w = 0; w < WORDS; ++w) word(position, w) = tag(position) | halves[w];
    }

    // Loads the record at `position`. Returns false, with `record` left arbitrary, unless every word has arrived.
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

    // Tells the host that the slot of `position` may be rewritten.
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

    // Gives `position - count`, which is negative for a position that the status has counted. The count has
    // only 62 bits, so the subtraction is made in the top 62 bits, where both numbers wrap together.
    __device__ static i64 beyond(u64 position, u64 status) { return i64((position << 2) - (status & ~3ull)) >> 2; }

    // Draws one position for each calling thread. A position cannot be given back.
    __device__ u64 draw() const { return detail::draw(control.own_state()); }

    // Draws a position only if `position - count < lead`, so that the thread can use its slot without waiting.
    // The first thread of each coalesced group draws for the group, by compare-and-swap, as many positions as
    // there is room for. Returns false in the threads that get none, and in all if the status has STOPPED.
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

    // Loads a record that the status has counted, and stores its receipt. The host stores a record's words
    // before it counts the record, so the loop ends even if this thread sees the count first.
    __device__ void take(u64 position, T& record) const {
        while (!slots().try_take(position, record)) {}
        slots().put_receipt(position);
    }
};

}  // namespace gpumem::detail
