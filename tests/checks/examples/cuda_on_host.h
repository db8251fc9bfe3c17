/* As much of CUDA C++ as the manual's examples use, so that they run without a GPU. docs.py turns
 * each <<< >>> into a call of `launch`. */
#ifndef CUDA_ON_HOST_H
#define CUDA_ON_HOST_H

#include <cstdlib>
#include <cstring>

#define __global__
#define __device__
#define __host__
#define __constant__

inline struct { unsigned x; } threadIdx, blockIdx, blockDim, gridDim;

template <class Kernel>
void launch(Kernel kernel, unsigned blocks, unsigned threads, size_t = 0, void * = nullptr) {
    gridDim.x = blocks;
    blockDim.x = threads;
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) {
        for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++) {
            kernel();
        }
    }
}

enum cudaMemcpyKind {
    cudaMemcpyHostToDevice,
    cudaMemcpyDeviceToHost
};

template <class T> void cudaMalloc(T **pointer, size_t size_bytes) {
    *pointer = static_cast<T *>(std::malloc(size_bytes));
}

inline void cudaFree(void *pointer) {
    std::free(pointer);
}

inline void cudaMemcpy(void *to, const void *from, size_t size_bytes, cudaMemcpyKind) {
    std::memcpy(to, from, size_bytes);
}

template <class T> void cudaMemcpyToSymbol(T &global, const void *from, size_t size_bytes) {
    std::memcpy(&global, from, size_bytes);
}

#endif
