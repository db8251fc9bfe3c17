/* Gives blocks their places in device memory, and takes them back. */
#ifndef DEVSYM_MEMORY_PLACE_H
#define DEVSYM_MEMORY_PLACE_H

#include "memory/payload.h"

/* Some blocks, with a place for each. */
typedef struct {
    const devsym__block *blocks;
    devsym__place *places;
    size_t count;
} devsym__placing;

typedef struct {
    /* A tail tells a view just past one block from a view at the start of the next. */
    uint8_t tail_bytes;
    /* Places whose `device` is not 0 are left alone. Without this, all are uninitialised. */
    bool has_placed;
    /* Blocks that will probably outlive the next upload get allocations apart from those that will
     * not, so that a few survivors do not hold a large allocation. */
    bool separates_lifetimes;
} devsym__place_options;

/* All or none. Blocks of one kind are packed in their order, so that they move in few copies. */
devsym_status devsym__place_blocks(devsym__pool *pool, const devsym__placing *placings,
                                   size_t count, devsym__place_options options);

/* Gives back the memory of the places that own theirs and have not merely reused it. */
void devsym__unplace(devsym__pool *pool, const devsym__placing *placing);

#endif
