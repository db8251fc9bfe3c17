/* Before: every constant, pointer and array is copied by hand. */
#include "rain.h"

#include <stdio.h>
#include <stdlib.h>

#define CUDA(call)                                                         \
    do {                                                                   \
        const cudaError_t error = (call);                                  \
        if (error != cudaSuccess) {                                        \
            fprintf(stderr, "%s: %s\n", #call, cudaGetErrorString(error)); \
            exit(EXIT_FAILURE);                                            \
        }                                                                  \
    } while (0)

static __constant__ float gravity;
static __constant__ float drag[SIZES];
static __constant__ const float *wind;
static __device__ int steps_done;

static __global__ void fall(shower *drops) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < drops->count) {
        drops->speed[i] += gravity + drag[drops->size[i]] * (wind[i] - drops->speed[i]);
    }
    if (i == 0) {
        steps_done++;
    }
}

int fall_by_hand(const weather *air, shower *drops, int steps) {
    const size_t floats_bytes = drops->count * sizeof(float),
                 ints_bytes = drops->count * sizeof(int);
    CUDA(cudaMemcpyToSymbol(gravity, &air->gravity, sizeof air->gravity));
    CUDA(cudaMemcpyToSymbol(drag, air->drag, sizeof air->drag));

    float *device_wind;
    CUDA(cudaMalloc(&device_wind, floats_bytes));
    CUDA(cudaMemcpy(device_wind, air->wind, floats_bytes, cudaMemcpyHostToDevice));
    CUDA(cudaMemcpyToSymbol(wind, &device_wind, sizeof device_wind));

    int *device_size;
    shower twin = *drops, *device_drops;
    CUDA(cudaMalloc(&device_size, ints_bytes));
    CUDA(cudaMemcpy(device_size, drops->size, ints_bytes, cudaMemcpyHostToDevice));
    twin.size = device_size;
    CUDA(cudaMalloc(&twin.speed, floats_bytes));
    CUDA(cudaMemcpy(twin.speed, drops->speed, floats_bytes, cudaMemcpyHostToDevice));
    CUDA(cudaMalloc(&device_drops, sizeof twin));
    CUDA(cudaMemcpy(device_drops, &twin, sizeof twin, cudaMemcpyHostToDevice));

    for (int step = 0; step < steps; step++) {
        fall<<<(drops->count + 255) / 256, 256>>>(device_drops);
    }

    int counted;
    CUDA(cudaMemcpy(drops->speed, twin.speed, floats_bytes, cudaMemcpyDeviceToHost));
    CUDA(cudaMemcpyFromSymbol(&counted, steps_done, sizeof counted));
    CUDA(cudaFree(device_drops));
    CUDA(cudaFree(twin.speed));
    CUDA(cudaFree(device_size));
    CUDA(cudaFree(device_wind));
    return counted;
}
