/* The host twin of assemble_gpu.cuh. */
#ifndef FACTOR_ASSEMBLE_HOST_H
#define FACTOR_ASSEMBLE_HOST_H

#include "globals.h"

static int count_at_least(const float *values, int count, uint32_t key) {
    int found = 0;
    for (int j = 0; j < count; j++) {
        found += ordered_key(values[j]) >= key;
    }
    return found;
}

static void select_neighbours(int n) {
    for (int row = 1; row < n; row++) {
        const float *values = factor_input.values + (size_t)row * n;
        sparse_row neighbours = row_of(&factor_output, row);
        uint32_t cutoff = 0;
        for (uint32_t bit = 1U << 31; bit; bit >>= 1) {
            if (count_at_least(values, row, cutoff | bit) >= neighbours.count) {
                cutoff |= bit;
            }
        }
        int ties_left = neighbours.count - count_at_least(values, row, cutoff + 1);
        for (int j = 0, taken = 0; taken < neighbours.count; j++) {
            const uint32_t key = ordered_key(values[j]);
            if (key > cutoff || (key == cutoff && ties_left-- > 0)) {
                neighbours.columns[taken++] = j;
            }
        }
    }
}

static void gather_systems(system_batch batch, int first_row) {
    const size_t order = batch.order;
    memset(batch.systems, 0, batch.count * order * order * sizeof(float));
    for (int s = 0; s < batch.count; s++) {
        const sparse_row neighbours = row_of(&factor_output, first_row + s);
        const int *columns = neighbours.columns;
        for (int i = 0; i < batch.order; i++) {
            float *equation = batch.systems + (s * order + i) * order;
            if (i >= neighbours.count) {
                equation[i] = 1;
                continue;
            }
            for (int j = 0; j < neighbours.count; j++) {
                equation[j] = entry_of(factor_input, columns[i], columns[j]);
            }
            equation[order - 1] = entry_of(factor_input, columns[i], first_row + s);
        }
    }
}

#endif
