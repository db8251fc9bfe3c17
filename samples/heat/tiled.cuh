/* One step. A block copies 16 x 16 cells and their halo to shared memory, and computes from there.
 * Part of kernels.cu. */

constexpr int TILE = 16;

template <class real> static __global__ void tiled_step(real weight_x, real weight_y) {
    __shared__ real tile[TILE + 2][TILE + 2];
    const auto in = globals<real>::in();
    const auto out = globals<real>::out();
    const int64_t bottom = in.shape.lower[0] + in.shape.extent[0] - 1; /* the ring's last row */
    const int64_t right = in.shape.lower[1] + in.shape.extent[1] - 1;

    /* The cell that tile[0][0] holds. */
    const int64_t top = in.shape.lower[0] + (int64_t)blockIdx.y * TILE;
    const int64_t left = in.shape.lower[1] + (int64_t)blockIdx.x * TILE;

    for (int y = threadIdx.y; y < TILE + 2 && top + y <= bottom; y += TILE) {
        for (int x = threadIdx.x; x < TILE + 2 && left + x <= right; x += TILE) {
            tile[y][x] = DEVSYM_GRID_AT(in, top + y, left + x);
        }
    }
    __syncthreads();

    const int y = threadIdx.y + 1, x = threadIdx.x + 1;
    if (top + y < bottom && left + x < right) {
        DEVSYM_GRID_AT(out, top + y, left + x) =
            HEAT_STENCIL(tile[y][x], tile[y][x - 1], tile[y][x + 1], tile[y - 1][x], tile[y + 1][x],
                         weight_x, weight_y);
    }
}

template <class real> static int launch_tiled(int64_t rows, int64_t columns, heat_weights weights) {
    const dim3 blocks((columns + TILE - 1) / TILE, (rows + TILE - 1) / TILE);
    tiled_step<real><<<blocks, dim3(TILE, TILE)>>>(weights.x, weights.y);
    return 1;
}
