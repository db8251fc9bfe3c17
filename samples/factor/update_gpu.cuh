/* Applies finished elimination steps to a rectangle of each system. This is the matrix product
 * S[rows, columns] -= S[rows, steps] S[steps, columns], and nearly all of the arithmetic.
 *
 * cuBLAS does not serve here, for two reasons. This kernel finds rows through pivot_rows, so none
 * is ever moved. And it subtracts term by term, rounding as the panel kernels do, so two equal rows
 * cancel exactly and leave the zero pivot that marks their system as singular. */
#ifndef FACTOR_UPDATE_GPU_CUH
#define FACTOR_UPDATE_GPU_CUH

#include "system_gpu.cuh"

#include <cuda_pipeline_primitives.h>

/* Both ends are multiples of PANEL, and `end` is excluded. */
struct span {
    int begin, end;
};

constexpr int PATCH = 8;  /* a thread keeps PATCH x PATCH entries in registers */
constexpr int STAGE = 16; /* steps that are in shared memory together */

/* A block's share of the rectangle, and the operands of one stage of it. */
template <int ROWS, int COLUMNS> struct alignas(16) tile {
    static constexpr int THREADS_ACROSS = COLUMNS / PATCH, THREADS_DOWN = ROWS / PATCH;
    static constexpr int THREADS = THREADS_ACROSS * THREADS_DOWN;

    float multipliers[ROWS][STAGE + 4]; /* the padding puts neighbouring rows in other banks */
    float pivot_rows[STAGE][COLUMNS];

    /* Patches interleave, in runs of four columns, so that a warp's accesses are contiguous. */
    static __device__ int patch_row(int i) {
        return threadIdx.x / THREADS_ACROSS + i * THREADS_DOWN;
    }
    static __device__ int patch_column(int j) {
        return threadIdx.x % THREADS_ACROSS * 4 + j * THREADS_ACROSS;
    }

    __device__ void start_loading(const system_view &system, const int *row_offsets,
                                  int first_column, int first_step) {
#pragma unroll
        for (int done = 0; done < ROWS * STAGE; done += 4 * THREADS) {
            const int i = done / STAGE + 4 * threadIdx.x / STAGE, step = 4 * threadIdx.x % STAGE;
            __pipeline_memcpy_async(&multipliers[i][step],
                                    system.entries + (row_offsets[i] + first_step + step), 16);
        }
#pragma unroll
        for (int done = 0; done < STAGE * COLUMNS; done += 4 * THREADS) {
            const int step = done / COLUMNS + 4 * threadIdx.x / COLUMNS;
            const int j = 4 * threadIdx.x % COLUMNS;
            const int column = min(first_column + j, system.order - 4);
            __pipeline_memcpy_async(&pivot_rows[step][j], system.row(first_step + step) + column,
                                    16);
        }
        __pipeline_commit();
    }

    __device__ void subtract_from(float (&patch)[PATCH][PATCH]) const {
#pragma unroll
        for (int first_step = 0; first_step < STAGE; first_step += 4) {
            float left[PATCH][4];
#pragma unroll
            for (int i = 0; i < PATCH; i++) {
                load4(left[i], &multipliers[patch_row(i)][first_step]);
            }
#pragma unroll
            for (int step = 0; step < 4; step++) {
                float above[PATCH];
                load4(above, &pivot_rows[first_step + step][patch_column(0)]);
                load4(above + 4, &pivot_rows[first_step + step][patch_column(4)]);
#pragma unroll
                for (int e = 0; e < PATCH * PATCH; e++) {
                    const int i = e / PATCH, j = e % PATCH;
                    patch[i][j] = fmaf(-left[i][step], above[j], patch[i][j]);
                }
            }
        }
    }
};

/* A tile that overhangs the rectangle computes on entries of the system, and stores none there. */
template <class Tile, int RESIDENT = 512>
static __global__ void __launch_bounds__(Tile::THREADS, RESIDENT / Tile::THREADS)
    update_tiles(system_batch batch, span rows, span columns, span steps) {
    constexpr int ROWS = Tile::THREADS_DOWN * PATCH, COLUMNS = Tile::THREADS_ACROSS * PATCH;
    __shared__ Tile stages[2]; /* one loads while the other is used */
    __shared__ int row_offsets[ROWS];
    const system_view system(batch, blockIdx.z);
    const int first_row = rows.begin + blockIdx.y * ROWS;
    const int first_column = columns.begin + blockIdx.x * COLUMNS;
    for (int i = threadIdx.x; i < ROWS; i += Tile::THREADS) {
        row_offsets[i] = system.row_offset(min(first_row + i, rows.end - 1));
    }
    __syncthreads();
    stages[0].start_loading(system, row_offsets, first_column, steps.begin);

    float patch[PATCH][PATCH] = {};
    const auto for_each_run = [&](auto move) {
#pragma unroll
        for (int e = 0; e < PATCH * PATCH; e += 4) {
            const int i = e / PATCH, j = e % PATCH;
            const int row = Tile::patch_row(i), column = first_column + Tile::patch_column(j);
            if (first_row + row < rows.end && column < columns.end) {
                move(&patch[i][j], system.entries + (row_offsets[row] + column));
            }
        }
    };
    for_each_run([](float *registers, const float *memory) { load4(registers, memory); });
    for (int step = steps.begin, now = 0; step < steps.end; step += STAGE, now ^= 1) {
        __pipeline_wait_prior(0);
        __syncthreads();
        if (step + STAGE < steps.end) {
            stages[now ^ 1].start_loading(system, row_offsets, first_column, step + STAGE);
        }
        stages[now].subtract_from(patch);
    }
    for_each_run([](const float *registers, float *memory) { store4(memory, registers); });
}

template <int ROWS, int COLUMNS, int RESIDENT = 512>
static void update(const system_batch &batch, span rows, span columns, span steps) {
    using Tile = tile<ROWS, COLUMNS>;
    const dim3 blocks((columns.end - columns.begin + COLUMNS - 1) / COLUMNS,
                      (rows.end - rows.begin + ROWS - 1) / ROWS, batch.count);
    if (blocks.x > 0 && blocks.y > 0 && steps.begin < steps.end) {
        update_tiles<Tile, RESIDENT><<<blocks, Tile::THREADS>>>(batch, rows, columns, steps);
    }
}

#endif
