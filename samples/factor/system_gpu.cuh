/* How the solver's kernels see one system of a batch. */
#ifndef FACTOR_SYSTEM_GPU_CUH
#define FACTOR_SYSTEM_GPU_CUH

#include "solve.h"

struct system_view {
    int order;
    float *entries;
    int *pivot_rows;

    __device__ system_view(const system_batch &batch, size_t index)
        : order(batch.order), entries(batch.systems + index * order * order),
          pivot_rows(batch.pivot_rows + index * order) {}

    /* Where the row that pivoting has brought to this position starts in `entries`. */
    __device__ int row_offset(int position) const {
        return pivot_rows[position] * order;
    }
    __device__ float *row(int position) const {
        return entries + row_offset(position);
    }
};

/* Moves four floats in one 16-byte access. */
__device__ inline void load4(float *registers, const float *memory) {
    const float4 four = *reinterpret_cast<const float4 *>(memory);
    registers[0] = four.x, registers[1] = four.y, registers[2] = four.z, registers[3] = four.w;
}

__device__ inline void store4(float *memory, const float *registers) {
    *reinterpret_cast<float4 *>(memory) = {registers[0], registers[1], registers[2], registers[3]};
}

#endif
