#include <gpumem.cuh>

using namespace gpumem;

// Each thread makes a plain store and then adds to the count. From there on the kernel has no fence, no
// store and no atomic: it only loads `stop`, until that is set or 20 seconds have passed.
extern "C" __global__ void add_then_spin(Live<u32> count, InOut<u32> payload, In<u32> stop) {
    payload[thread_rank()] = 3 * thread_rank() + 1;
    const volatile u32& is_stopped = stop[0];
    u64 start = detail::nanoseconds();
    count.add(0, 1);
    while (!is_stopped && detail::nanoseconds() - start < 20000000000) __nanosleep(1000);
}
