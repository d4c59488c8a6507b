// Launched with no values, to make the driver set up `printf` and `assert`.
#include <gpumem/span.cuh>

extern "C" __global__ void print_and_assert(gpumem::In<int> values) {
    for (int value : values) {
        printf("%d\n", value);
        assert(value);
    }
}
