/* Blocked elimination of all the systems of a batch in step.
 *
 * Updating a whole system after each panel would be bound by memory. So a panel and its pivot rows
 * catch up just before their turn, and the rest is updated once for each group of panels. */
#include "panel_gpu.cuh"
#include "update_gpu.cuh"

constexpr int GROUP = 4 * PANEL;

static __global__ void number_rows(system_batch batch) {
    const system_view system(batch, blockIdx.x);
    for (int i = threadIdx.x; i < system.order; i += blockDim.x) {
        system.pivot_rows[i] = i;
    }
}

/* A warp for each system. */
static __global__ void substitute_back(system_batch batch) {
    const system_view system(batch, blockIdx.x);
    float *const x = batch.solutions + (size_t)blockIdx.x * system.order;
    const int last = system.order - 1;
    for (int i = last - 1; i >= 0; i--) {
        const float *const row = system.row(i);
        const float right_side = row[last], pivot = row[i];
        float known = 0;
#pragma unroll 8
        for (int j = i + 1 + threadIdx.x; j < last; j += WARP) {
            known += row[j] * x[j];
        }
        known = warp_sum(known);
        if (threadIdx.x == 0) {
            x[i] = (right_side - known) / pivot;
        }
        __syncwarp();
    }
}

/* `pending` is the steps before the panel that its rows and columns have not yet seen. */
static void advance_one_panel(const system_batch &batch, span panel, span pending) {
    const span from_panel = {panel.begin, batch.order}, after_panel = {panel.end, batch.order};
    const int height = batch.order - panel.begin;

    update<128, PANEL>(batch, from_panel, panel, pending);
    if (height <= MAX_PANEL_THREADS) {
        eliminate_panel<<<batch.count, height>>>(batch, panel.begin);
    } else {
        eliminate_tall_panel<<<batch.count, MAX_PANEL_THREADS>>>(batch, panel.begin);
    }
    if (height > PANEL) {
        const dim3 blocks((height - PANEL - 1) / PIVOT_ROW_THREADS + 1, batch.count);
        update<PANEL, 128>(batch, panel, after_panel, pending);
        finish_pivot_rows<<<blocks, PIVOT_ROW_THREADS>>>(batch, panel.begin);
    }
}

void solve_batch(system_batch batch) {
    number_rows<<<batch.count, WARP>>>(batch);
    for (int begin = 0; begin < batch.order; begin += GROUP) {
        const span group = {begin, min(begin + GROUP, batch.order)};
        for (int first = group.begin; first < group.end; first += PANEL) {
            advance_one_panel(batch, {first, first + PANEL}, {group.begin, first});
        }
        const span rest = {group.end, batch.order};
        update<128, 128>(batch, rest, rest, group);
    }
    substitute_back<<<batch.count, WARP>>>(batch);
}
