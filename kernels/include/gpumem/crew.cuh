// The threads of a warp that want the same thing at the same call, so that one atomic can serve them all.
#pragma once

#include <gpumem/types.cuh>

namespace gpumem::detail {

struct Crew {
    u32 mask, rank, size;

    // `counter` is what they would all add to.
    __device__ static Crew at(const u64* counter) { return Crew(__match_any_sync(__activemask(), u64(counter))); }

    // Those of us who have the same key.
    __device__ Crew alike(u64 key) const { return Crew(__match_any_sync(mask, key)); }

    // The first one's value.
    __device__ u64 share(u64 value) const { return __shfl_sync(mask, value, __ffs(mask) - 1); }

private:
    __device__ explicit Crew(u32 members) : mask(members) {
        u32 below;
        asm("mov.u32 %0, %%lanemask_lt;" : "=r"(below));
        rank = __popc(mask & below);
        size = __popc(mask);
    }
};

// Adds one for each calling thread, and gives each its own old value.
__device__ inline u64 draw(u64* counter) {
    Crew crew = Crew::at(counter);
    return crew.share(crew.rank ? 0 : atomicAdd(counter, u64(crew.size))) + crew.rank;
}

}  // namespace gpumem::detail
