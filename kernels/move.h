/* The scatter kernel: one launch carries out a table of small copies. It reads and writes pinned
 * host memory as well as device memory, so it serves for uploads, downloads and moves alike. */
#ifndef DEVSYM_KERNELS_MOVE_H
#define DEVSYM_KERNELS_MOVE_H

#include <stdint.h>

enum {
    DEVSYM__MOVE_MAX_BYTES = 4096, /* one warp does one move */
    DEVSYM__MOVES_INLINE = 16,
    DEVSYM__MOVE_THREADS = 128
};

typedef struct {
    uint64_t to;
    uint64_t from; /* 0 writes zeros */
    uint64_t size_bytes;
} devsym__move;

/* The moves of one launch run in any order, so none may write what another reads or writes. */
typedef struct {
    const devsym__move *table; /* NULL if the moves are in `moves`, which saves a fetch */
    uint64_t count;
    devsym__move moves[DEVSYM__MOVES_INLINE];
} devsym__move_arguments;

#ifndef __CUDACC__
#include "backend/backend.h"
extern const devsym__kernel devsym__move_kernel;
#endif

#endif
