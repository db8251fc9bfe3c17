/* Finds the block that an address lies in, among the blocks of some graphs. */
#ifndef DEVSYM_GRAPH_LOCATOR_H
#define DEVSYM_GRAPH_LOCATOR_H

#include "graph/graph.h"

/* A graph with its blocks at some addresses: block i at `base + offsets[i]` or, if `offsets` is
 * NULL, at its host address. */
typedef struct {
    const devsym__graph *graph;
    uint64_t base;
    const uint64_t *offsets;
} devsym__space;

static inline uint64_t devsym__address_in(const devsym__space *space, size_t block) {
    return space->offsets ? space->base + space->offsets[block]
                          : space->graph->blocks.items[block].host;
}

/* Blocks that follow each other both in number and in address. */
typedef struct {
    uint64_t start;
    uint64_t furthest_end; /* of this stretch and all that sort before it */
    uint32_t graph, first, count;
} devsym__stretch;

/* Start with `spaces` and `count` set, which it borrows. Free `stretches.items` afterwards. */
typedef struct {
    const devsym__space *spaces;
    size_t count;
    DEVSYM__VECTOR(devsym__stretch) stretches;
} devsym__locator;

devsym_status devsym__locator_build(devsym__locator *locator, devsym__workers *workers);

/* Gives the next block that holds `range`, and returns false if there is none left. `*cursor`
 * starts as SIZE_MAX. Several graphs may have a block there. An empty range may lie just past its
 * block. */
bool devsym__locate_next(const devsym__locator *locator, devsym__range range, size_t *cursor,
                         devsym__block_id *found);

/* The best of those. A block that the range starts in comes before one that it lies just past, and
 * then one of the graph `preferred` before another's. */
bool devsym__locate(const devsym__locator *locator, devsym__range range, size_t preferred,
                    devsym__block_id *found);

#endif
