/* Several steps for each pass over memory. Part of kernels.cu.
 *
 * A warp walks down a strip of 128 columns, four to a lane. For each step it keeps the last two
 * rows in registers, so one new row from memory yields one new row of every step, and only the last
 * step is stored. Neighbours to the left and right come from other lanes. Each step spoils one more
 * cell at the rim of the warp's patch, so patches overlap. Rows and columns count from 0 here. */

constexpr int LANES = 32, CELLS = 4, WARPS = 4;

template <class real> struct alignas(16) lane_cells { real at[CELLS]; };

/* The columns at each side of a strip that it reads but does not write: whole lanes. */
template <int STEPS> constexpr int MARGIN = ((STEPS + CELLS - 1) / CELLS * CELLS);
template <int STEPS> constexpr int STRIP_COLUMNS = (LANES * CELLS - 2 * MARGIN<STEPS>);

/* A lane's view of the grids. AT_EDGE is false where a patch lies wholly inside the ring and its
 * rows are aligned, which is nearly everywhere, and then all the tests fall away. */
template <class real, bool AT_EDGE> struct lane {
    const real *in;
    real *out;
    int64_t stride;
    int rows, columns; /* the ring included */
    int column;        /* of the lane's first cell */
    real weight_x, weight_y;

    __device__ bool is_within(int row, int cell, int rim) const {
        return !AT_EDGE || (row >= rim && row < rows - rim && column + cell >= rim &&
                            column + cell < columns - rim);
    }

    __device__ lane_cells<real> load(int row) const {
        const real *const from = in + row * stride + column;
        lane_cells<real> cells;
        if constexpr (AT_EDGE) {
            for (int c = 0; c < CELLS; c++) {
                cells.at[c] = is_within(row, c, 0) ? from[c] : 0;
            }
        } else {
            cells = *(const lane_cells<real> *)from;
        }
        return cells;
    }

    __device__ void store(int row, const lane_cells<real> &cells) const {
        real *const to = out + row * stride + column;
        if constexpr (AT_EDGE) {
            for (int c = 0; c < CELLS; c++) {
                if (is_within(row, c, 1)) {
                    to[c] = cells.at[c];
                }
            }
        } else {
            *(lane_cells<real> *)to = cells;
        }
    }

    __device__ lane_cells<real> step(int row, const lane_cells<real> &up, const lane_cells<real> &u,
                                     const lane_cells<real> &down) const {
        const real before = __shfl_up_sync(~0u, u.at[CELLS - 1], 1);
        const real after = __shfl_down_sync(~0u, u.at[0], 1);
        lane_cells<real> next;
        for (int c = 0; c < CELLS; c++) {
            const real left = c > 0 ? u.at[c - 1] : before;
            const real right = c < CELLS - 1 ? u.at[c + 1] : after;
            const real value =
                HEAT_STENCIL(u.at[c], left, right, up.at[c], down.at[c], weight_x, weight_y);
            next.at[c] = is_within(row, c, 1) ? value : u.at[c];
        }
        return next;
    }

    /* Writes the rows from `first` to before `end`. AHEAD rows are on their way from memory at any
     * time. It is a multiple of 3, so that the rows take turns in the registers without moving. */
    template <int STEPS, int AHEAD> __device__ void walk(int first, int end) const {
        const int offset = threadIdx.x * CELLS;
        const bool writes = offset >= MARGIN<STEPS> && offset < LANES * CELLS - MARGIN<STEPS>;
        lane_cells<real> up[STEPS] = {}, middle[STEPS] = {}, ahead[AHEAD] = {};
#pragma unroll
        for (int k = 0; k < AHEAD; k++) {
            if (first - STEPS + k < end + STEPS) {
                ahead[k] = load(first - STEPS + k);
            }
        }
#pragma unroll 1
        for (int batch = first - STEPS; batch < end + STEPS; batch += AHEAD) {
#pragma unroll
            for (int k = 0; k < AHEAD; k++) {
                int row = batch + k;
                lane_cells<real> newest = ahead[k];
                if (row + AHEAD < end + STEPS) {
                    ahead[k] = load(row + AHEAD);
                }
#pragma unroll
                for (int s = 0; s < STEPS; s++) {
                    const lane_cells<real> next = step(--row, up[s], middle[s], newest);
                    up[s] = middle[s];
                    middle[s] = newest;
                    newest = next;
                }
                if (writes && row >= first && row < end) {
                    store(row, newest);
                }
            }
        }
    }
};

template <class real, int STEPS, int AHEAD>
static __global__ void __launch_bounds__(LANES *WARPS)
    tuned_steps(int patch_rows, real weight_x, real weight_y) {
    const devsym_shape shape = globals<real>::in().shape;
    const int64_t stride = shape.stride[0];
    const int rows = shape.extent[0], columns = shape.extent[1];
    const real *const in = globals<real>::in().data;
    real *const out = globals<real>::out().data;
    /* The compiler cannot tell that a pointer read from a global is not to shared memory. */
    __builtin_assume(__isGlobal(in));
    __builtin_assume(__isGlobal(out));

    const int first = 1 + blockIdx.y * patch_rows, end = min(first + patch_rows, rows - 1);
    const int left = (blockIdx.x * WARPS + threadIdx.y) * STRIP_COLUMNS<STEPS> - MARGIN<STEPS>;
    const int column = left + threadIdx.x * CELLS;
    const bool is_aligned = ((uintptr_t)in | (uintptr_t)out | stride * sizeof(real)) % 16 == 0;

    if (is_aligned && first >= STEPS && end + STEPS <= rows && left >= 0 &&
        left + LANES * CELLS <= columns) {
        lane<real, false>{in, out, stride, rows, columns, column, weight_x, weight_y}
            .template walk<STEPS, AHEAD>(first, end);
    } else if (left + MARGIN<STEPS> < columns - 1) {
        lane<real, true>{in, out, stride, rows, columns, column, weight_x, weight_y}
            .template walk<STEPS, AHEAD>(first, end);
    }
}

template <class real, int STEPS, int AHEAD>
static int launch_pass(int64_t rows, int64_t columns, heat_weights weights, int patch_rows) {
    const int most_blocks_down = 65535;
    patch_rows = max(patch_rows, (int)(rows / most_blocks_down + 1));
    const dim3 blocks(columns / (WARPS * STRIP_COLUMNS<STEPS>)+1,
                      (rows + patch_rows - 1) / patch_rows);
    tuned_steps<real, STEPS, AHEAD>
        <<<blocks, dim3(LANES, WARPS)>>>(patch_rows, weights.x, weights.y);
    return STEPS;
}

/* Doubles take twice the registers, which leaves room for neither eight steps nor as many rows
 * ahead of four. Patches are tall enough that their overlap costs little. */
template <class real>
static int launch_tuned(int64_t rows, int64_t columns, heat_weights weights, int64_t most_steps) {
    constexpr bool is_float = sizeof(real) == sizeof(float);
    if constexpr (is_float) {
        if (most_steps >= 8) {
            return launch_pass<real, 8, 3>(rows, columns, weights, 128);
        }
    }
    if (most_steps >= 4) {
        constexpr int ahead = is_float ? 6 : 3;
        return launch_pass<real, 4, ahead>(rows, columns, weights, 64);
    }
    return launch_pass<real, 1, 6>(rows, columns, weights, 10);
}
