/* The host twin of solve_gpu.cu: textbook elimination, one system after another. */
#include "solve.h"

#include <math.h>

static void choose_pivot(const float *system, int *rows, size_t order, size_t column) {
    size_t best = column;
    for (size_t i = column + 1; i < order; i++) {
        if (fabsf(system[rows[i] * order + column]) > fabsf(system[rows[best] * order + column])) {
            best = i;
        }
    }
    const int pivot_row = rows[best];
    rows[best] = rows[column];
    rows[column] = pivot_row;
}

static void eliminate_column(float *system, const int *rows, size_t order, size_t column) {
    const float *pivot_row = system + rows[column] * order;
    for (size_t i = column + 1; i < order; i++) {
        float *row = system + rows[i] * order;
        if (row[column] != 0) {
            const float multiplier = row[column] / pivot_row[column];
            for (size_t j = column + 1; j < order; j++) {
                row[j] -= multiplier * pivot_row[j];
            }
        }
    }
}

static void substitute_back(const float *system, const int *rows, size_t order, float *x) {
    const size_t last = order - 1;
    for (size_t i = last; i-- > 0;) {
        const float *row = system + rows[i] * order;
        double known = 0;
        for (size_t j = i + 1; j < last; j++) {
            known += (double)row[j] * x[j];
        }
        x[i] = (float)(row[last] - known) / row[i];
    }
}

void solve_batch(system_batch batch) {
    const size_t order = batch.order;
    for (int s = 0; s < batch.count; s++) {
        float *system = batch.systems + s * order * order;
        int *rows = batch.pivot_rows + s * order;
        for (int i = 0; i < batch.order; i++) {
            rows[i] = i;
        }
        for (size_t column = 0; column < order; column++) {
            choose_pivot(system, rows, order, column);
            eliminate_column(system, rows, order, column);
        }
        substitute_back(system, rows, order, batch.solutions + s * order);
    }
}
