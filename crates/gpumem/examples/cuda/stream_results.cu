// Searches for amicable pairs: two numbers, each the sum of the other's proper divisors.
#include <gpumem.cuh>

using namespace gpumem;

struct Pair {
    u32 smaller, larger;
};

__device__ u32 divisor_sum(u32 n) {
    u32 sum = n > 1;
    for (u32 d = 2; u64(d) * d <= n; ++d) {
        if (n % d == 0) sum += d * d == n ? d : d + n / d;
    }
    return sum;
}

extern "C" __global__ void find_pairs(u32 limit, ToHost<Pair> hits) {
    for (u32 n : grid_stride(limit)) {
        u32 partner = divisor_sum(n);
        if (partner <= n || divisor_sum(partner) != n) continue;
        // This waits while the channel is full, and fails if the host has stopped listening.
        if (!hits.send({n, partner})) return;
    }
}
