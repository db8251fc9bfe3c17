/* Chooses each row's neighbours, and gathers their systems from L. */
#ifndef FACTOR_ASSEMBLE_GPU_CUH
#define FACTOR_ASSEMBLE_GPU_CUH

#include "globals.h"
#include "warp_gpu.cuh"

static __device__ int count_at_least(const float *values, int count, uint32_t key) {
    int found = 0;
#pragma unroll 8
    for (int j = threadIdx.x; j < count; j += WARP) {
        found += ordered_key(values[j]) >= key;
    }
    return warp_sum(found);
}

/* A warp for each row. It finds the smallest value to take, bit by bit. Then it takes, from left to
 * right, all larger values and as many equal ones as there is room for. */
static __global__ void select_in_row() {
    const int row = gridDim.x - 1 - blockIdx.x; /* the longest start first */
    const float *const values = factor_input.values + (size_t)row * factor_input.n;
    const sparse_row neighbours = row_of(&factor_output, row);
    uint32_t cutoff = 0;
    for (uint32_t bit = 1U << 31; bit; bit >>= 1) {
        if (count_at_least(values, row, cutoff | bit) >= neighbours.count) {
            cutoff |= bit;
        }
    }
    int ties_left = neighbours.count - count_at_least(values, row, cutoff + 1);
    const unsigned lower_lanes = (1U << threadIdx.x) - 1;
    for (int j = threadIdx.x, taken = 0; taken < neighbours.count; j += WARP) {
        const uint32_t key = j < row ? ordered_key(values[j]) : 0;
        const unsigned ties = __ballot_sync(ALL_LANES, key == cutoff);
        const bool take = key > cutoff || (key == cutoff && __popc(ties & lower_lanes) < ties_left);
        const unsigned takers = __ballot_sync(ALL_LANES, take);
        if (take) {
            neighbours.columns[taken + __popc(takers & lower_lanes)] = j;
        }
        taken += __popc(takers);
        ties_left -= __popc(ties);
    }
}

constexpr int GATHER_WARPS = 4;

/* A block for each strip of PANEL equations. Scattered reads are the cost, so it reads squares up
 * to the diagonal and writes each twice. Blocks that run together gather the same strip of nearby
 * rows' systems, and so share a small part of L in the cache. */
static __global__ void __launch_bounds__(GATHER_WARPS *WARP)
    gather_strip(system_batch batch, int first_row) {
    __shared__ float square[PANEL][PANEL + 1];
    const symmetric_matrix l = factor_input;
    const int row = first_row + blockIdx.x, order = batch.order, top = blockIdx.y * PANEL;
    const sparse_row neighbours = row_of(&factor_output, row);
    float *const system = batch.systems + (size_t)blockIdx.x * order * order;

    constexpr int PADDING = -1, SHARE = PANEL / GATHER_WARPS;
    const auto index_in_l = [&](int i) {
        return i < neighbours.count ? neighbours.columns[i] : i == order - 1 ? row : PADDING;
    };
    const auto store = [&](int i, int j, float value) {
        system[i * order + j] = i < neighbours.count ? value : i == j ? 1.0f : 0.0f;
    };
    const int lane = threadIdx.x % WARP, first = threadIdx.x / WARP * SHARE;
    int l_rows[SHARE];
#pragma unroll
    for (int i = 0; i < SHARE; i++) {
        l_rows[i] = index_in_l(top + first + i);
    }
    for (int left = 0; left <= top; left += PANEL) {
        const int l_column = index_in_l(left + lane);
        float entries[SHARE];
#pragma unroll
        for (int i = 0; i < SHARE; i++) {
            const bool is_padding = l_rows[i] == PADDING || l_column == PADDING;
            entries[i] = is_padding ? 0 : entry_of(l, l_rows[i], l_column);
        }
#pragma unroll
        for (int i = 0; i < SHARE; i++) {
            square[first + i][lane] = entries[i];
            store(top + first + i, left + lane, entries[i]);
        }
        __syncthreads();
        for (int i = first; left < top && i < first + SHARE; i++) {
            store(left + i, top + lane, square[lane][i]);
        }
        __syncthreads();
    }
}

static void select_neighbours(int n) {
    select_in_row<<<n, WARP>>>();
}

static void gather_systems(system_batch batch, int first_row) {
    const dim3 blocks(batch.count, batch.order / PANEL);
    gather_strip<<<blocks, GATHER_WARPS * WARP>>>(batch, first_row);
}

#endif
