/* Solves a batch of dense systems by Gaussian elimination with partial pivoting. */
#ifndef FACTOR_SOLVE_H
#define FACTOR_SOLVE_H

#include <devsym/devsym.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    PANEL = 32,       /* columns that are eliminated together */
    MAX_ORDER = 32768 /* so that an int can index a system */
};

/* Each system A x = b is padded to a square whose order is a multiple of PANEL. The right-hand
 * side is its last column, so elimination carries it along:
 *
 *     A 0 b
 *     0 I 0
 *     0 0 1
 */
typedef struct {
    int count;
    int order;
    float *systems;   /* by rows; overwritten */
    int *pivot_rows;  /* the row at each position: pivoting exchanges these, and no row moves */
    float *solutions; /* x, then padding; not all finite if a pivot was zero */
} system_batch;

DEVSYM_TYPE(system_batch, b) {
    const int64_t rows = (int64_t)b->count * b->order;
    DEVSYM_ARRAY(b->systems, rows * b->order, DEVSYM_SCRATCH);
    DEVSYM_ARRAY(b->pivot_rows, rows, DEVSYM_SCRATCH);
    DEVSYM_ARRAY(b->solutions, rows, DEVSYM_SCRATCH);
}

/* The batch holds device addresses. The work is ordered in the default stream. */
void solve_batch(system_batch batch);

#ifdef __cplusplus
}
#endif

#endif
