#include <gpumem.cuh>

using namespace gpumem;

struct Digit {
    u64 value;
    Link<Digit> next;
};

extern "C" __global__ void list_digits(In<u32> numbers, Arena<Link<Digit>> arena) {
    for (size_t i : grid_stride(numbers.size())) {
        Link<Digit>& head = arena.roots()[i];
        for (u32 rest = numbers[i]; rest; rest /= 10) head = arena.alloc(Digit{rest % 10, head});
    }
}

extern "C" __global__ void keep_even(In<u32> numbers, Append<u32> even) {
    for (size_t i : grid_stride(numbers.size())) {
        if (numbers[i] % 2 == 0) even.push(numbers[i]);
    }
}
