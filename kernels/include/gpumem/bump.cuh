// Device memory that threads take pieces of by adding to a counter. gpumem's `collect/bump.rs` is the
// other half of this layout.
//
//   word 0          the bytes asked for so far, which keeps counting past the end
//   word 1          0, or the highest such count at which a request failed
//   byte 256..      the owner's fixed part
//   byte first..    the pieces
//
// So all zeros are an empty one. No piece is at offset 0, which stands for none.
#pragma once

#include <gpumem/coalesced_group.cuh>

namespace gpumem::detail {

struct Bump {
    static constexpr u64 HEADER = 256;
    // Larger requests count as this, so that the sums below cannot wrap.
    static constexpr u64 LARGEST = 1ull << 48;

    u8* base;
    u64 first, end;

    // `bytes` is a multiple of `align`. Unless that is 1, all requests are multiples of 8.
    __device__ u64 take(u64 bytes, u64 align) const {
        u64* words = reinterpret_cast<u64*>(base);
        CoalescedGroup group = CoalescedGroup::at(words).alike(bytes << 9 | align);
        u64 total = group.size * bytes + (align - 1) / 8 * 8;
        u64 before = group.share(group.rank ? 0 : atomicAdd(words, total));
        if (before <= end - first && total <= end - first - before) {
            return (first + before + align - 1) / align * align + group.rank * bytes;
        }
        if (group.rank == 0) atomicMax(words + 1, before + total);
        return 0;
    }
};

}  // namespace gpumem::detail
