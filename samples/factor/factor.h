/* A nearest-neighbour sparse factor of a symmetric matrix L. Rows are counted from 0 here.
 *
 * The neighbours N of row i are the columns of the min(i, k) largest values left of the diagonal,
 * with ties going to the lower column. Row i of C solves L[N,N] c = L[N,i], and
 * D[i] = L[i,i] - L[i,N].c, except that D[0] = 1. */
#ifndef FACTOR_H
#define FACTOR_H

#include "solve.h"

#include <devsym/devsym.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FACTOR_MAX_BACKWARD_ERROR 2e-6

typedef struct {
    int n;
    const float *values; /* n x n by rows; only the lower triangle is read, and must be finite */
} symmetric_matrix;

DEVSYM_TYPE(symmetric_matrix, l) {
    DEVSYM_ARRAY(l->values, (int64_t)l->n * l->n);
}

/* C in compressed sparse rows, D, and the verdict on each row. */
typedef struct {
    int n;
    int64_t entry_count;
    int64_t *row_start; /* row i has the entries from row_start[i] up to row_start[i + 1] */
    int *columns;       /* ascending in each row */
    float *values;
    float *diagonal;
    bool *is_singular;     /* a zero pivot or an overflow; the row's other results are NaN */
    float *backward_error; /* |b - Ac| / (|A| |c| + |b|) in the infinity norm */
} sparse_factor;

DEVSYM_TYPE(sparse_factor, c) {
    DEVSYM_ARRAY(c->row_start, (int64_t)c->n + 1, DEVSYM_INPUT);
    DEVSYM_ARRAY(c->columns, c->entry_count, DEVSYM_OUTPUT);
    DEVSYM_ARRAY(c->values, c->entry_count, DEVSYM_OUTPUT);
    DEVSYM_ARRAY(c->diagonal, c->n, DEVSYM_OUTPUT);
    DEVSYM_ARRAY(c->is_singular, c->n, DEVSYM_OUTPUT);
    DEVSYM_ARRAY(c->backward_error, c->n, DEVSYM_OUTPUT);
}

typedef struct {
    symmetric_matrix matrix; /* the caller owns its values */
    sparse_factor factor;
    system_batch workspace; /* on the device only */
} factor_problem;

/* Allocates the host's side of the factor, and sizes the workspace to at most `budget_bytes`.
 * Returns NULL, or why it cannot (valid until the next call), with nothing to destroy. */
const char *factor_create(factor_problem *problem, symmetric_matrix matrix, int k,
                          size_t budget_bytes);
void factor_destroy(factor_problem *problem);

/* The steps, in order. They exit with a message if devsym or the device fails. */
void factor_upload(devsym_registry *registry, factor_problem *problem);
void factor_compute(devsym_registry *registry, const factor_problem *problem); /* blocks */
void factor_measure_errors(const factor_problem *problem);                     /* blocks */
void factor_download(devsym_registry *registry);

#ifdef __cplusplus
}
#endif

#endif
