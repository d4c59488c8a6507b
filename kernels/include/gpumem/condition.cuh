// How a kernel in the body of a graph's `repeat` says whether to go round again.
#pragma once

#include <gpumem/types.cuh>

// The driver supplies this function from CUDA 12.3 on. An older driver refuses any module that calls it, so
// keep kernels that use a `Condition` in a module apart from kernels that must load on older drivers.
extern "C" __device__ void cudaGraphSetConditional(unsigned long long handle, unsigned int value);

namespace gpumem {

// Rust's `Condition`. The condition is true when its loop starts, keeps its value until a kernel sets it,
// and is tested after each turn.
class Condition {
public:
    // At most one thread of the grid may call this.
    __device__ void set(bool again) const { cudaGraphSetConditional(handle_, again); }

private:
    u64 handle_;
};

}  // namespace gpumem
