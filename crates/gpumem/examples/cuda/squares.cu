// The kernels of the examples in `gpumem::live`. Each is for one thread.
#include <gpumem.cuh>

using namespace gpumem;

extern "C" __global__ void square_when_told(Live<u32> live) {
    if (live.wait_until(0, [](u32 number) { return number != 0; })) live.store(1, live.load(0) * live.load(0));
}

extern "C" __global__ void square_each(FromHost<u32> numbers, ToHost<u32> squares) {
    for (u32 number; numbers.recv(number) && squares.send(number * number);) {}
}

extern "C" __global__ void publish_squares(Publisher<u32> frames, u32 last) {
    for (u32 number = 1; number < last; ++number) frames.publish(number, [&](InOut<u32> frame) { frame[0] = number * number; });
    frames.publish_final(last, [&](InOut<u32> frame) { frame[0] = last * last; });
}

extern "C" __global__ void write_squares(Output<u32> squares) {
    for (u32 i = 0; i < squares.size(); ++i) {
        squares[i] = i * i;
        squares.finish(i, 1);
    }
}
