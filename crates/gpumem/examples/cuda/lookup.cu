#include <gpumem.cuh>

using namespace gpumem;

extern "C" __global__ void look_up(Requests<u32, float> requests, In<float> table) {
    requests.serve([&](u32 index) { return table[index]; });
}

extern "C" __global__ void look_up_once(u32 index, In<float> table, ReplyTo<float> reply_to) {
    if (thread_rank() == 0) reply_to.send(table[index]);
}
