/* Two ways to get L. Both return n x n floats by rows, which the caller frees. */
#ifndef FACTOR_MATRIX_H
#define FACTOR_MATRIX_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Symmetric and uniform in [0, 1). A seed gives the same matrix on every machine. */
float *matrix_random(int n, uint64_t seed);

/* Exits with a message unless the file holds exactly that, finite and symmetric. */
float *matrix_read(int n, const char *path);

#ifdef __cplusplus
}
#endif

#endif
