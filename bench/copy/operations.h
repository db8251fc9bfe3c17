/* The copy benchmark's measurement, which is linked once for each library. */
#ifndef BENCH_COPY_OPERATIONS_H
#define BENCH_COPY_OPERATIONS_H

#include "common/release.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    COPY_ELEMENT_COUNT = 1 << 28
};

typedef struct {
    const float *source; /* small whole numbers, none negative */
    float *target;
    long double source_sum;
} copy_arrays;

/* Records one round of every figure, or exits if a result is wrong. */
void current_measure_copies(const copy_arrays *, FILE *results);
void release_measure_copies(const copy_arrays *, FILE *results) IF_LINKED;

#ifdef __cplusplus
}
#endif

#endif
