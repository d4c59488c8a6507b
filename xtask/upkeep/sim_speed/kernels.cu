extern "C" __global__ void saxpy(const float* x, const float* y, float* out, unsigned len) {
    unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index < len) out[index] = 2 * x[index] + y[index];
}

extern "C" __global__ void product(const float* a, const float* b, float* out, unsigned side) {
    __shared__ float left[16][16], right[16][16];
    unsigned x = threadIdx.x % 16, y = threadIdx.x / 16;
    unsigned row = blockIdx.x / (side / 16) * 16 + y, column = blockIdx.x % (side / 16) * 16 + x;
    float sum = 0;
    for (unsigned start = 0; start < side; start += 16) {
        left[y][x] = a[row * side + start + x];
        right[y][x] = b[(start + y) * side + column];
        __syncthreads();
        for (unsigned step = 0; step < 16; step++) sum += left[y][step] * right[step][x];
        __syncthreads();
    }
    out[row * side + column] = sum;
}
