// Reports a failed bounds check to the host, then traps.
//
// A trap makes device memory unreadable, so the report goes to mapped host memory. gpumem stores that
// address in `gpumem_bounds_link` when it loads the module. Of the threads that fail, the first to
// take `turn` writes the report. The others hold their traps until it is out, or one of them could
// end the kernel half-way through it.
#pragma once

#include <gpumem/types.cuh>

namespace gpumem::detail {

// `BoundsReport` in gpumem-core reads this.
struct BoundsReport {
    u64 index;
    u64 len;
    u64 complete;
};

struct BoundsLink {
    BoundsReport* report;
    u32 turn;
    u32 reported;
};

}  // namespace gpumem::detail

// Files that are linked into one module must share it, and nvcc allows `inline` only then.
extern "C" {
#ifdef __CUDACC_RDC__
inline
#endif
__device__ gpumem::detail::BoundsLink gpumem_bounds_link;
}

namespace gpumem::detail {

[[noreturn]] __device__ __forceinline__ void out_of_bounds(size_t index, size_t len) {
    volatile BoundsLink& link = gpumem_bounds_link;
    volatile BoundsReport* report = link.report;
    if (report && atomicExch(&gpumem_bounds_link.turn, 1u) == 0) {
        report->index = index;
        report->len = len;
        __threadfence_system();
        report->complete = 1;
        __threadfence_system();
        link.reported = 1;
    }
#pragma unroll 1
    for (int naps = 0; report && !link.reported && naps < 10000; ++naps) __nanosleep(1000);
    __trap();
    __builtin_unreachable();
}

}  // namespace gpumem::detail
