/* Times work in the default stream by the GPU's own clock. */
#ifndef BENCH_DEVICE_TIME_CUH
#define BENCH_DEVICE_TIME_CUH

#include "common/bench.h"

static void require_cuda(cudaError_t error) {
    if (error != cudaSuccess) {
        fprintf(stderr, "CUDA failed: %s\n", cudaGetErrorString(error));
        exit(EXIT_FAILURE);
    }
}

/* The median of several runs, after one to warm up. They are queued back to back, so that the time
 * to launch one is hidden behind the one before. */
template <class Work> static double device_seconds(Work work) {
    constexpr int runs = 21;
    cudaEvent_t events[runs + 1];
    for (cudaEvent_t &event : events) {
        require_cuda(cudaEventCreate(&event));
    }
    for (cudaEvent_t event : events) {
        work();
        require_cuda(cudaEventRecord(event));
    }
    require_cuda(cudaDeviceSynchronize());
    require_cuda(cudaGetLastError());
    double seconds[runs];
    for (int run = 0; run < runs; run++) {
        float milliseconds;
        require_cuda(cudaEventElapsedTime(&milliseconds, events[run], events[run + 1]));
        seconds[run] = 1e-3 * milliseconds;
    }
    for (cudaEvent_t event : events) {
        require_cuda(cudaEventDestroy(event));
    }
    return bench_median(seconds, runs);
}

static double memcpy_seconds(void *to, const void *from, size_t size_bytes) {
    return device_seconds(
        [=] { require_cuda(cudaMemcpy(to, from, size_bytes, cudaMemcpyDeviceToDevice)); });
}

#endif
