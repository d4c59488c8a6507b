// Ordinary kernels that between them use most of PTX, for the tests in `../conformance`.
//
// Each runs in blocks of `BLOCK` threads, with one `Input` and one zeroed row of `ROW` words for each
// thread. Results that the CPU cannot compute simply come last in a row.
#include <gpumem.cuh>

using namespace gpumem;

constexpr u32 BLOCK = 64, ROW = 64, WHOLE_WARP = ~0u;

// `conformance/input.rs` says what the fields hold.
struct alignas(16) Input {
    u32 a, b, c, d;
    u64 p, q;
    double u, v, w;
    float x, y, z, angle, scale;
    u32 key;
};

#define KERNEL(name) extern "C" __global__ void name(In<Input> inputs, InOut<u32> rows)

static __device__ u32 rank() { return blockIdx.x * BLOCK + threadIdx.x; }
static __device__ const Input& own(In<Input> inputs) { return inputs.data()[rank()]; }
static __device__ u32* first_row_of(InOut<u32> rows, u32 block) { return rows.data() + block * BLOCK * ROW; }

static __device__ void put(u32*& out, u32 value) { *out++ = value; }
static __device__ void put(u32*& out, i32 value) { put(out, u32(value)); }
static __device__ void put(u32*& out, u64 value) { put(out, u32(value)), put(out, u32(value >> 32)); }
static __device__ void put(u32*& out, i64 value) { put(out, u64(value)); }
// A NaN's payload is unspecified, so every NaN is written as all ones.
static __device__ void put(u32*& out, float x) { put(out, x != x ? -1 : __float_as_int(x)); }
static __device__ void put(u32*& out, double x) { put(out, x != x ? -1ll : __double_as_longlong(x)); }

// Writes this thread's row: two words for a 64-bit value, low first, and one for any other.
template <class... T>
static __device__ void emit(InOut<u32> rows, T... values) {
    static_assert((((sizeof(T) + 3) / 4) + ...) <= ROW, "the row is too short");
    u32* out = rows.data() + rank() * ROW;
    (put(out, values), ...);
}

KERNEL(integers_32) {
    u32 a = own(inputs).a, b = own(inputs).b, c = own(inputs).c, divisor = b ? b : 1;
    i32 s = a, t = b, signed_divisor = t == 0 || t == -1 ? 3 : t;
    emit(rows, a + b, a - b, a * b + c, __umulhi(a, b), __mulhi(s, t), u64(a) * b, i64(s) * t, a / divisor,
         c % divisor, s / signed_divisor, i32(c) % signed_divisor, a / 7, s / 10, a << (b & 31),
         a >> (b & 31), s >> (b & 31), min(a, b), max(s, t), abs(s | 1), (a & b) ^ (~a | c), a < b, s < t,
         __usad(a, b, c), __umul24(a, b), __mul24(s, t));
}

KERNEL(integers_64) {
    u64 p = own(inputs).p, q = own(inputs).q, divisor = q ? q : 1, low, high;
    i64 s = p, t = q, signed_divisor = t == 0 || t == -1 ? 3 : t;
    u32 n = own(inputs).a & 63;
    asm("add.cc.u64 %0, %2, %3; addc.u64 %1, %3, %2;" : "=l"(low), "=l"(high) : "l"(p), "l"(q));
    u64 sum_low = low, sum_high = high;
    asm("sub.cc.u64 %0, %2, %3; subc.u64 %1, %3, %2;" : "=l"(low), "=l"(high) : "l"(p), "l"(q));
    emit(rows, p + q, p - q, p * q, __umul64hi(p, q), __mul64hi(s, t), p / divisor, ~p % divisor,
         s / signed_divisor, ~s % signed_divisor, p << n, p >> n, s >> n, p << 13 | p >> 51,
         p << n | p >> (-n & 63), min(s, t), max(p, q), p < q, s < t, sum_low, sum_high, low, high);
}

KERNEL(bits) {
    u32 a = own(inputs).a, b = own(inputs).b, c = own(inputs).c, d = own(inputs).d;
    u64 p = own(inputs).p;
    emit(rows, __clz(a), __clzll(p), __popc(a), __popcll(p), __brev(a), __brevll(p), __ffs(a), __ffsll(p),
         __byte_perm(a, b, d & 0x7777), __funnelshift_l(a, b, c), __funnelshift_r(a, b, c),
         __funnelshift_lc(a, b, d & 63), __funnelshift_rc(a, b, d & 63), a << 5 | a >> 27, d >> 7 & 0x1ff,
         i32(d << 9) >> 20);
}

KERNEL(narrow_and_vector_accesses) {
    const Input* input = &own(inputs);
    u32 key = input->key;
    auto bytes = reinterpret_cast<const u8*>(input);
    uint4 four = *reinterpret_cast<const uint4*>(input);
    ulonglong2 two = __ldg(reinterpret_cast<const ulonglong2*>(&input->p));
    char4 chars = reinterpret_cast<const char4*>(input)[key & 3];
    u8 byte = bytes[key & 15];
    i8 signed_byte = reinterpret_cast<const i8*>(input)[key >> 4 & 15];
    u16 half = reinterpret_cast<const u16*>(input)[key >> 8 & 7];
    i16 signed_half = reinterpret_cast<const i16*>(input)[key >> 12 & 7];

    u32* out = rows.data() + rank() * ROW;
    *reinterpret_cast<uint4*>(out + 12) = {four.w, four.z, four.y, four.x};
    *reinterpret_cast<ulonglong2*>(out + 16) = {two.y, two.x};
    reinterpret_cast<u8*>(out + 20)[key & 3] = byte;
    reinterpret_cast<u16*>(out + 21)[key & 1] = half;
    emit(rows, byte, signed_byte, half, signed_half, i64(signed_byte), u64(half), u8(byte * 3 + 200),
         i16(signed_half * signed_byte), u16(half / (byte | 1)), chars.x + chars.y * chars.z - chars.w);
}

template <class T>
static __device__ u32 comparisons(T x, T y) {
    return (x < y) | (x <= y) << 1 | (x == y) << 2 | (x != y) << 3 | !(x < y) << 4 | (x > y) << 5;
}

KERNEL(floats_32) {
    float x = own(inputs).x, y = own(inputs).y, z = own(inputs).z;
    emit(rows, x + y, x - y, x * y, x * y + z, fmaf(x, y, z), x / y, 1 / x, sqrtf(x), fminf(x, y),
         fmaxf(x, y), fabsf(x), -x, copysignf(x, y), comparisons(x, y), __fmul_rd(x, y), __fmul_ru(x, y),
         __fmul_rz(x, y), __fadd_rd(x, y), __fadd_ru(x, y), __fadd_rz(x, y), __fsub_rd(x, y),
         __fmaf_rd(x, y, z), __fmaf_ru(x, y, z), __fmaf_rz(x, y, z), __fdiv_rd(x, y), __fdiv_ru(x, y),
         __fdiv_rz(x, y), __fsqrt_rd(x), __fsqrt_ru(x), __frcp_ru(x), __frcp_rz(x));
}

KERNEL(floats_64) {
    double u = own(inputs).u, v = own(inputs).v, w = own(inputs).w;
    emit(rows, u + v, u - v, u * v, u * v + w, fma(u, v, w), u / v, 1 / u, sqrt(u), fmin(u, v), fmax(u, v),
         fabs(u), -u, copysign(u, v), comparisons(u, v), __dmul_rd(u, v), __dmul_ru(u, v), __dmul_rz(u, v),
         __dadd_rd(u, v), __dadd_ru(u, v), __dadd_rz(u, v), __fma_rd(u, v, w), __fma_ru(u, v, w),
         __fma_rz(u, v, w), __ddiv_rd(u, v), __ddiv_ru(u, v), __ddiv_rz(u, v), __dsqrt_rd(u), __dsqrt_ru(u),
         __drcp_ru(u));
}

KERNEL(floats_to_integers) {
    float x = own(inputs).x;
    double u = own(inputs).u;
    emit(rows, __float2int_rn(x), __float2int_rz(x), __float2int_rd(x), __float2int_ru(x), __float2uint_rn(x),
         __float2uint_rz(x), __float2ll_rd(x), __float2ull_ru(x), __double2int_rn(u), __double2int_rz(u),
         __double2uint_rd(u), __double2uint_ru(u), __double2ll_rn(u), __double2ull_rz(u), rintf(x), truncf(x),
         floorf(x), ceilf(x), rint(u), trunc(u), floor(u), ceil(u));
}

// NVRTC has no <cuda_fp16.h>, and no intrinsic saturates to a narrow integer.
#define CVT(name, modes, To, to, From, from)                     \
    static __device__ To name(From value) {                      \
        To result;                                               \
        asm("cvt." modes " %0, %1;" : to(result) : from(value)); \
        return result;                                           \
    }
CVT(clamp_to_i16, "sat.s16.s32", i16, "=h", i32, "r")
CVT(clamp_to_u8, "sat.u8.s32", u32, "=r", i32, "r")
CVT(clamp_to_u32, "sat.u32.s64", u32, "=r", i64, "l")
CVT(half_rn, "rn.f16.f32", u16, "=h", float, "f")
CVT(half_rz, "rz.f16.f32", u16, "=h", float, "f")
CVT(half_rd, "rm.f16.f32", u16, "=h", float, "f")
CVT(half_ru, "rp.f16.f32", u16, "=h", float, "f")
CVT(half_of_double, "rn.f16.f64", u16, "=h", double, "d")
CVT(widen, "f32.f16", float, "=f", u16, "h")

KERNEL(other_conversions) {
    u32 a = own(inputs).a;
    u64 p = own(inputs).p;
    float x = own(inputs).x;
    double u = own(inputs).u;
    emit(rows, float(a), float(i32(a)), float(p), float(i64(p)), double(i32(a)), double(p), double(i64(p)),
         double(x), float(u), __double2float_rd(u), __double2float_ru(u), __double2float_rz(u),
         __int2float_rd(a), __int2float_ru(a), __uint2float_rz(a), clamp_to_i16(a), clamp_to_u8(a),
         clamp_to_u32(p), widen(own(inputs).d), widen(half_rn(x)), widen(half_rz(x)), widen(half_rd(x)),
         widen(half_ru(x)), widen(half_of_double(u)), __saturatef(x), __ll2float_rd(p), __ull2float_ru(p),
         __ll2double_rz(p), __ll2double_rd(p), __ull2double_ru(p));
}

// Each block multiplies its `angle`s by its `scale`s as 8 x 8 matrices, half of each at a time.
KERNEL(matrix_product) {
    __shared__ float left[8][4], right[4][8];
    u32 row = threadIdx.x / 8, column = threadIdx.x % 8;
    float sum = 0;
    for (u32 tile = 0; tile < 2; ++tile) {
        if (column / 4 == tile) left[row][column % 4] = own(inputs).angle;
        if (row / 4 == tile) right[row % 4][column] = own(inputs).scale;
        __syncthreads();
        for (u32 k = 0; k < 4; ++k) sum = fmaf(left[row][k], right[k][column], sum);
        __syncthreads();
    }
    emit(rows, sum);
}

// A bitonic sort of the block's `a`s, then their running sum. It needs a shared word for each thread.
KERNEL(sort_and_scan) {
    extern __shared__ u32 cells[];
    u32 i = threadIdx.x;
    cells[i] = own(inputs).a;
    __syncthreads();
    for (u32 run = 2; run <= blockDim.x; run *= 2) {
        for (u32 gap = run / 2; gap; gap /= 2) {
            if (u32 j = i ^ gap; j > i) {
                u32 first = cells[i], second = cells[j];
                if ((first > second) == !(i & run)) cells[i] = second, cells[j] = first;
            }
            __syncthreads();
        }
    }
    u32 sorted = cells[i];
    for (u32 gap = 1; gap < blockDim.x; gap *= 2) {
        u32 before = i >= gap ? cells[i - gap] : 0;
        __syncthreads();
        cells[i] += before;
        __syncthreads();
    }
    emit(rows, sorted, cells[i]);
}

KERNEL(votes_and_shuffles) {
    u32 d = own(inputs).d, key = own(inputs).key, sum = d;
    bool odd = key & 1, rare = key % 64 == 0;
    for (u32 gap = 16; gap; gap /= 2) sum += __shfl_xor_sync(WHOLE_WARP, sum, gap);
    u32 odd_lanes = __ballot_sync(WHOLE_WARP, odd), among_odd = 0;
    if (odd) among_odd = __shfl_sync(odd_lanes, d, __ffs(odd_lanes) - 1) ^ __ballot_sync(odd_lanes, key & 2);
    __syncwarp();
    int same;
    u32 all_matching = __match_all_sync(WHOLE_WARP, rare, &same);
    emit(rows, __syncthreads_count(odd), !!__syncthreads_and(!rare), !!__syncthreads_or(rare), sum, odd_lanes,
         among_odd, !!__all_sync(WHOLE_WARP, !rare), !!__any_sync(WHOLE_WARP, rare),
         __match_any_sync(WHOLE_WARP, key & 7), all_matching, !!same, __shfl_sync(WHOLE_WARP, d, key & 31),
         __shfl_sync(WHOLE_WARP, own(inputs).p, key & 7, 8), __shfl_up_sync(WHOLE_WARP, d, 3),
         __shfl_down_sync(WHOLE_WARP, d, 5), __shfl_up_sync(WHOLE_WARP, d, 2, 8),
         __shfl_down_sync(WHOLE_WARP, d, 2, 16));
}

// Updates 16 words, in ways whose outcome does not depend on the order of the threads.
static __device__ __forceinline__ void accumulate(u32* cells, const Input& input) {
    atomicAdd(reinterpret_cast<u64*>(cells), input.p);
    atomicMax(reinterpret_cast<u64*>(cells + 2), input.q >> input.key % 64);
    atomicAdd(cells + 4, input.a);
    atomicSub(cells + 5, input.b);
    atomicMin(reinterpret_cast<i32*>(cells + 6), i32(input.d));
    atomicMax(cells + 7, input.d);
    atomicOr(cells + 8, 1u << input.key % 32);
    atomicXor(cells + 9, input.c);
    atomicInc(cells + 10, 9);
    atomicDec(cells + 11, 9);
    // Every value but the last is swapped out once, so the two words sum to the total. `fold` adds them.
    atomicAdd(cells + 12, atomicExch(cells + 13, input.d));
    // A product of odd numbers, each kept without its low bit so that zero stands for one.
    for (u32 seen = 0, guess = 1; seen != guess;) {
        guess = seen;
        seen = atomicCAS(cells + 14, guess, (guess | 1) * (input.d | 1) - 1);
    }
    atomicOr(cells + 15, 1u << input.key % 32);
    atomicAnd(cells + 15, 0xffff);
}

static __device__ void fold(u32* cells) { cells[12] += cells[13], cells[13] = 0; }

// The block's first row gets the outcome in global memory, and its second the outcome in shared memory.
KERNEL(integer_atomics) {
    alignas(8) __shared__ u32 cells[16];
    u32* out = first_row_of(rows, blockIdx.x);
    if (threadIdx.x < 16) cells[threadIdx.x] = 0;
    __syncthreads();
    accumulate(out, own(inputs));
    accumulate(cells, own(inputs));
    __syncthreads();
    if (threadIdx.x == 0) fold(out), fold(cells);
    __syncthreads();
    if (threadIdx.x < 16) out[ROW + threadIdx.x] = cells[threadIdx.x];
}

// Each block's first row gets its sum. The grid's first also gets a count of the blocks, and the total.
KERNEL(last_block_sums) {
    __shared__ u32 sums[BLOCK];
    sums[threadIdx.x] = own(inputs).d;
    for (u32 gap = BLOCK / 2; gap; gap /= 2) {
        __syncthreads();
        if (threadIdx.x < gap) sums[threadIdx.x] += sums[threadIdx.x + gap];
    }
    if (threadIdx.x != 0) return;
    *first_row_of(rows, blockIdx.x) = sums[0];
    __threadfence();
    if (atomicAdd(rows.data() + 1, 1) != gridDim.x - 1) return;
    __threadfence();
    u32 total = 0;
#pragma unroll 1
    for (u32 block = 0; block < gridDim.x; ++block) total += *first_row_of(rows, block);
    rows.data()[2] = total;
}

__constant__ i16 primes[8] = {2, -3, 5, -7, 11, -13, 17, -19};
__device__ double fractions[4] = {0.5, -0.25, 1.5};
__device__ u32 squares[4] = {0, 1, 4, 9};
__device__ const u32* middle_square = &squares[2];

static __device__ __noinline__ u32 exchange(u32* cell, u32 value) {
    u32 old = *cell;
    *cell = value;
    return old;
}

KERNEL(tables_and_generic_pointers) {
    __shared__ u32 shared[BLOCK];
    u32 d = own(inputs).d, key = own(inputs).key, counts[8] = {};
    for (u32 rest = d; rest; rest >>= 3) ++counts[rest & 7];
    u32* global = rows.data() + rank() * ROW + ROW - 1;
    shared[threadIdx.x] = own(inputs).a;
    *global = own(inputs).b;
    u32* places[] = {&counts[key >> 8 & 7], &shared[threadIdx.x], global};
    u32 old = exchange(places[key % 3], key);
    emit(rows, primes[key & 7], fractions[key & 3], squares[d & 3], middle_square[i32(d & 3) - 2], old,
         counts[key >> 8 & 7], shared[threadIdx.x], *global);
}

struct Pair {
    u64 wide;
    i16 narrow;
};

static __device__ __noinline__ u32 fibonacci(u32 n) {
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

static __device__ __noinline__ Pair step(Pair pair) { return {pair.wide + pair.narrow, i16(~pair.narrow)}; }
static __device__ u32 sum_of(u32 a, u32 b) { return a + b; }
static __device__ u32 product_of(u32 a, u32 b) { return a * b; }
static __device__ u32 larger_of(u32 a, u32 b) { return max(a, b); }
__device__ u32 (*operations[])(u32, u32) = {sum_of, product_of, larger_of};

KERNEL(calls_and_branches) {
    u32 a = own(inputs).a, b = own(inputs).b, key = own(inputs).key, state = a;
    for (u32 program = own(inputs).d; program; program >>= 3) {
        switch (program & 7) {
            case 0: state += b; break;
            case 1: state ^= state >> 7; break;
            case 2: state *= 31; break;
            case 3: state = ~state; [[fallthrough]];
            case 4: state -= 5; break;
            case 5: continue;
            default: state = __brev(state);
        }
        ++state;
    }
    Pair pair = step({own(inputs).p, i16(key)});
    emit(rows, state, fibonacci(key % 8), operations[key % 3](a, b), pair.wide, pair.narrow);
}

struct Node {
    Node* next;
    u32 value;
};

// Each thread builds a list of the bytes of its `a`, and the next thread of the block consumes it.
KERNEL(linked_lists) {
    __shared__ Node* heads[BLOCK];
    Node* head = nullptr;
    for (u32 rest = own(inputs).a; rest; rest >>= 8) {
        auto node = static_cast<Node*>(malloc(sizeof(Node)));
        if (!node) break;
        *node = {head, rest & 0xff};
        head = node;
    }
    heads[(threadIdx.x + 1) % BLOCK] = head;
    __syncthreads();
    u32 value = 0, length = 0;
    for (Node* node = heads[threadIdx.x]; node; ++length) {
        Node* next = node->next;
        value = value << 8 | node->value;
        free(node);
        node = next;
    }
    emit(rows, value, length);
}

static __device__ u64 now() {
    u64 nanoseconds;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
    return nanoseconds;
}

// A nap may be of any length down to zero, so only that the clocks move on is certain.
KERNEL(timers) {
    u64 start = now();
    i64 first_cycle = clock64();
    while (now() - start < 2000) __nanosleep(500 + own(inputs).key % 500);
    emit(rows, now() > start, clock64() > first_cycle);
}

KERNEL(approximate_instructions) {
    float angle = own(inputs).angle, scale = own(inputs).scale;
    emit(rows, __sinf(angle), __cosf(angle), __expf(angle), __logf(scale), __log2f(scale), rsqrtf(scale),
         __fdividef(angle, scale), __powf(scale, angle));
}

KERNEL(math_library) {
    float angle = own(inputs).angle, scale = own(inputs).scale;
    emit(rows, sinf(angle * 16), expf(angle), logf(scale), tanhf(angle), atan2f(angle, scale),
         float(pow(double(scale), double(angle))), float(rsqrt(double(scale))));
}

// The block's first row gets the sum of its `scale`s three times.
KERNEL(float_atomics) {
    __shared__ float narrow;
    __shared__ double wide;
    auto out = reinterpret_cast<float*>(first_row_of(rows, blockIdx.x));
    if (threadIdx.x == 0) narrow = wide = 0;
    __syncthreads();
    atomicAdd(out, own(inputs).scale);
    atomicAdd(&narrow, own(inputs).scale);
    atomicAdd(&wide, double(own(inputs).scale));
    __syncthreads();
    if (threadIdx.x == 0) out[1] = narrow, out[2] = wide;
}
