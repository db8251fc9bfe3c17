/* The globals, and how kernels read them. Only factor.cu, with the steps it includes, uses this. */
#ifndef FACTOR_GLOBALS_H
#define FACTOR_GLOBALS_H

#include "factor.h"

#include <devsym/kernel.h>
#include <math.h>
#include <string.h>

DEVSYM_GLOBAL(symmetric_matrix, factor_input);
DEVSYM_GLOBAL(sparse_factor, factor_output);

/* One row of C. */
typedef struct {
    int count;
    int *columns;
    float *values;
} sparse_row;

DEVSYM_FUNCTION sparse_row row_of(const sparse_factor *c, size_t row) {
    const int64_t start = c->row_start[row];
    const sparse_row result = {(int)(c->row_start[row + 1] - start), c->columns + start,
                               c->values + start};
    return result;
}

DEVSYM_FUNCTION float entry_of(symmetric_matrix l, int i, int j) {
    return i >= j ? l.values[(size_t)i * l.n + j] : l.values[(size_t)j * l.n + i];
}

/* Keys in the order of their floats, and never 0 or UINT32_MAX. The two zeros tie. */
DEVSYM_FUNCTION uint32_t ordered_key(float value) {
    const uint32_t sign = 1U << 31;
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return isnan(value) ? 1 : value < 0 ? ~bits : bits | sign;
}

#endif
