// The threads of a warp that reach one call together with equal arguments, so that a single atomic can
// serve them all. This stands in for `cooperative_groups::coalesced_group`, whose header NVRTC lacks
// without a toolkit.
#pragma once

#include <gpumem/types.cuh>

namespace gpumem::detail {

struct CoalescedGroup {
    // The members' lanes, this thread's index among the members, and their number.
    u32 mask, rank, size;

    // The active threads of this warp that pass this `counter`.
    __device__ static CoalescedGroup at(const u64* counter) { return CoalescedGroup(__match_any_sync(__activemask(), u64(counter))); }

    // The members that pass a `key` equal to this thread's. Every member must call this.
    __device__ CoalescedGroup alike(u64 key) const { return CoalescedGroup(__match_any_sync(mask, key)); }

    // Gives every member the `value` of the member with rank 0. Every member must call this.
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

// Acts as `atomicAdd(counter, 1)` in each calling thread, with one atomic for each coalesced group.
__device__ inline u64 draw(u64* counter) {
    CoalescedGroup group = CoalescedGroup::at(counter);
    return group.share(group.rank ? 0 : atomicAdd(counter, u64(group.size))) + group.rank;
}

}  // namespace gpumem::detail
