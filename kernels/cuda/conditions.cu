// The kernels that steer a graph, one thread each. They are not in `builtin.cu`, because a driver
// before CUDA 12.3 cannot load them.
#include <gpumem/condition.cuh>

using namespace gpumem;

extern "C" __global__ void set_true(Condition condition) { condition.set(true); }

extern "C" __global__ void set_from(Condition condition, const u32* flag) { condition.set(*flag != 0); }
