/* Eliminates the PANEL columns from `first` on, and leaves the multipliers in their place. */
#ifndef FACTOR_PANEL_GPU_CUH
#define FACTOR_PANEL_GPU_CUH

#include "system_gpu.cuh"
#include "warp_gpu.cuh"

constexpr int MAX_PANEL_THREADS = 1024;
constexpr int PIVOT_ROW_THREADS = 128;

/* Orders entries by magnitude, above the 0 that stands for "no candidate". */
__device__ inline unsigned pivot_key(float entry) {
    return __float_as_uint(fabsf(entry)) + 1;
}

/* A block for each system, and a thread for each row, which it keeps in registers. Each warp offers
 * its best row before the winner is known, so a column costs one barrier. */
static __global__ void __launch_bounds__(MAX_PANEL_THREADS)
    eliminate_panel(system_batch batch, int first) {
    struct alignas(16) offer {
        float entries[PANEL];
        unsigned key;
        int position;
    };
    /* Columns take turns with two sets, so a fast warp cannot overwrite what a slow one reads. */
    __shared__ offer offer_sets[2][MAX_PANEL_THREADS / WARP];

    const system_view system(batch, blockIdx.x);
    const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP, warps = blockDim.x / WARP;
    int position = threadIdx.x; /* counted from `first` */
    const int row = system.pivot_rows[first + position];
    float *const home = system.entries + row * system.order + first;
    float entries[PANEL];
#pragma unroll
    for (int j = 0; j < PANEL; j += 4) {
        load4(entries + j, home + j);
    }

#pragma unroll
    for (int column = 0; column < PANEL; column++) {
        offer *const offers = offer_sets[column % 2];
        const unsigned key = position >= column ? pivot_key(entries[column]) : 0;
        if (lane == lane_of_max(key)) {
            offers[warp].key = key;
            offers[warp].position = position;
#pragma unroll
            for (int j = column / 4 * 4; j < PANEL; j += 4) {
                store4(offers[warp].entries + j, entries + j);
            }
        }
        __syncthreads();

        const offer &pivot = offers[lane_of_max(lane < warps ? offers[lane].key : 0)];
        if (position == pivot.position) {
            position = column;
        } else if (position == column) {
            position = pivot.position;
        }
        if (position > column && entries[column] != 0) {
            entries[column] /= pivot.entries[column];
#pragma unroll
            for (int j = column + 1; j < PANEL; j++) {
                entries[j] = fmaf(-entries[column], pivot.entries[j], entries[j]);
            }
        }
    }

    system.pivot_rows[first + position] = row;
#pragma unroll
    for (int j = 0; j < PANEL; j += 4) {
        store4(home + j, entries + j);
    }
}

/* The same in global memory, for a panel with more rows than a block has threads. */
static __global__ void __launch_bounds__(MAX_PANEL_THREADS)
    eliminate_tall_panel(system_batch batch, int first) {
    __shared__ unsigned long long best; /* a key, above its position */
    const system_view system(batch, blockIdx.x);
    for (int column = first; column < first + PANEL; column++) {
        if (threadIdx.x == 0) {
            best = 0;
        }
        __syncthreads();
        for (int i = column + threadIdx.x; i < system.order; i += blockDim.x) {
            const unsigned long long key = pivot_key(system.row(i)[column]);
            atomicMax(&best, key << 32 | i);
        }
        __syncthreads();
        if (threadIdx.x == 0) {
            const unsigned position = (unsigned)best;
            const int pivot_row = system.pivot_rows[position];
            system.pivot_rows[position] = system.pivot_rows[column];
            system.pivot_rows[column] = pivot_row;
        }
        __syncthreads();
        const float *const pivot = system.row(column);
        for (int i = column + 1 + threadIdx.x; i < system.order; i += blockDim.x) {
            float *const row = system.row(i);
            if (row[column] != 0) {
                const float multiplier = row[column] /= pivot[column];
                for (int j = column + 1; j < first + PANEL; j++) {
                    row[j] = fmaf(-multiplier, pivot[j], row[j]);
                }
            }
        }
    }
}

/* Repeats the panel's elimination among its pivot rows, with a thread for each later column. */
static __global__ void __launch_bounds__(PIVOT_ROW_THREADS)
    finish_pivot_rows(system_batch batch, int first) {
    __shared__ __align__(16) float multipliers[PANEL][PANEL + 4]; /* by columns */
    __shared__ int row_offsets[PANEL];
    const system_view system(batch, blockIdx.y);
    if (threadIdx.x < PANEL) {
        row_offsets[threadIdx.x] = system.row_offset(first + threadIdx.x);
    }
    __syncthreads();
    for (int e = threadIdx.x; e < PANEL * PANEL; e += PIVOT_ROW_THREADS) {
        const int i = e / PANEL, j = e % PANEL;
        multipliers[j][i] = system.entries[row_offsets[i] + first + j];
    }
    const int column = first + PANEL + blockIdx.x * PIVOT_ROW_THREADS + threadIdx.x;
    float entries[PANEL];
#pragma unroll
    for (int i = 0; i < PANEL; i++) {
        entries[i] = system.entries[row_offsets[i] + min(column, system.order - 1)];
    }
    __syncthreads();
    if (column >= system.order) {
        return;
    }
#pragma unroll
    for (int j = 0; j < PANEL; j++) {
        system.entries[row_offsets[j] + column] = entries[j];
#pragma unroll
        for (int i = j + 1; i < PANEL; i++) {
            entries[i] = fmaf(-multipliers[j][i], entries[j], entries[i]);
        }
    }
}

#endif
