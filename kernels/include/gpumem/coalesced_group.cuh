// The threads of a warp that want the same thing at the same call, so that one atomic can serve them all.
#pragma once

#include <gpumem/types.cuh>

namespace gpumem::detail {

struct CoalescedGroup {
    u32 mask, rank, size;

    // `counter` is what they would all add to.
    __device__ static CoalescedGroup at(const u64* counter) { return CoalescedGroup(__match_any_sync(__activemask(), u64(counter))); }

    // Those of us who have the same key.
    __device__ CoalescedGroup alike(u64 key) const { return CoalescedGroup(__match_any_sync(mask, key)); }

    // The first one's value.
    __device__ u64 share(u64 value) const { return __shfl_sync(mask, value, __ffs(mask) - 1); }

private:
    __device__ explicit CoalescedGroup(u32 members) : mask(members) {
        u32 below;
        asm("mov.u32 %0, %%lanemask_lt;" : "=r"(below));
        rank = __popc(mask & below);
        size = __popc(mask);
    }
};

using Crew = CoalescedGroup;  // deprecated

// Adds one for each calling thread, and gives each its own old value.
__device__ inline u64 draw(u64* counter) {
    CoalescedGroup group = CoalescedGroup::at(counter);
    return group.share(group.rank ? 0 : atomicAdd(counter, u64(group.size))) + group.rank;
}

}  // namespace gpumem::detail
