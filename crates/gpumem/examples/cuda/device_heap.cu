__device__ int* numbers;

extern "C" __global__ void make_numbers() {
    numbers = new int[6];
    for (int i = 0; numbers && i < 6; ++i) numbers[i] = i;
}
