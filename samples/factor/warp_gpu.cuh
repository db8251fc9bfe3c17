/* Reductions over a whole warp. Every lane gets the result. */
#ifndef FACTOR_WARP_GPU_CUH
#define FACTOR_WARP_GPU_CUH

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffff;

template <class T> __device__ inline T warp_sum(T value) {
    for (int distance = WARP / 2; distance > 0; distance /= 2) {
        value += __shfl_xor_sync(ALL_LANES, value, distance);
    }
    return value;
}

__device__ inline unsigned warp_max(unsigned value) {
#if __CUDA_ARCH__ >= 800
    return __reduce_max_sync(ALL_LANES, value);
#else
    for (int distance = WARP / 2; distance > 0; distance /= 2) {
        value = max(value, __shfl_xor_sync(ALL_LANES, value, distance));
    }
    return value;
#endif
}

/* The lowest lane that holds the largest value. */
__device__ inline int lane_of_max(unsigned value) {
    return __ffs(__ballot_sync(ALL_LANES, value == warp_max(value))) - 1;
}

#endif
