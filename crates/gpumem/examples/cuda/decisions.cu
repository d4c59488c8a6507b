#include <gpumem.cuh>

using namespace gpumem;

struct Interval {
    double from, to;
};

struct Estimate {
    double area, error;
};

// A sharp peak at 0.3.
__device__ double curve(double x) { return 1 / (1e-4 + (x - 0.3) * (x - 0.3)); }

__device__ double simpson(double from, double to) {
    return (to - from) / 6 * (curve(from) + 4 * curve((from + to) / 2) + curve(to));
}

__device__ Estimate estimate(Interval interval) {
    double middle = (interval.from + interval.to) / 2;
    double fine = simpson(interval.from, middle) + simpson(middle, interval.to);
    return {fine, fabs(fine - simpson(interval.from, interval.to)) / 15};
}

extern "C" __global__ void to_array(Interval interval, InOut<Estimate> result) {
    if (thread_rank() == 0) result[0] = estimate(interval);
}

extern "C" __global__ void to_reply(Interval interval, ReplyTo<Estimate> reply_to) {
    if (thread_rank() == 0) reply_to.send(estimate(interval));
}

extern "C" __global__ void resident(Requests<Interval, Estimate> requests) {
    requests.serve([](Interval interval) { return estimate(interval); });
}
