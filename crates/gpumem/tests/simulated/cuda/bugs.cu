// Kernels that do what they are told, right or wrong.
#include <gpumem.cuh>

using namespace gpumem;

extern "C" __global__ void store(u32* at, i64 byte_offset) {
    *reinterpret_cast<u32*>(reinterpret_cast<char*>(at) + byte_offset) = 1;
}

extern "C" __global__ void count(u32* at) { atomicAdd(at, 1); }

// `fence` is 0 for none, 1 for the card's scope and 2 for the system's.
extern "C" __global__ void publish(u64* payload, volatile u64* flag, u32 fence) {
    *payload = 42;
    if (fence == 1) __threadfence();
    if (fence == 2) __threadfence_system();
    *flag = 1;
}

extern "C" __global__ void use_after_free() {
    volatile u32* block = static_cast<u32*>(malloc(4));
    free(const_cast<u32*>(block));
    *block = 1;
}

extern "C" __global__ void wait_for(volatile u32* flag) {
    while (!*flag) __nanosleep(1000);
}
