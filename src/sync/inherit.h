/* Decides which new blocks take over the memory or the contents of old ones, so that an unchanged
 * shape keeps its addresses, an output stays with its host array, and scratch with its owner. */
#ifndef DEVSYM_SYNC_INHERIT_H
#define DEVSYM_SYNC_INHERIT_H

#include "sync/reserve.h"

/* Old device memory whose contents go to an offset in a new block, which has no place yet. */
typedef struct {
    devsym__block_id to;
    uint64_t offset;
    devsym__range from;
} devsym__carry;

typedef DEVSYM__VECTOR(devsym__carry) devsym__carries;

/* Gives the blocks that reuse memory their places, and fills the reservation's `reused` and
 * `scratch_owners`. The places start as zero, but for the aliases' copies, which are SHARED. */
devsym_status devsym__inherit(devsym__reservation *reservation, devsym__engine *engine,
                              const devsym__aliases *aliases, uint8_t tail_bytes,
                              devsym__carries *carries);

/* The part of that which pairs scratch fields (scratch_owners.c). */
devsym_status devsym__find_scratch_owners(devsym__reservation *reservation);

/* A stale symbol's memory may not have been zeroed, so it starts afresh. */
static inline const devsym__graph *devsym__old_graph(const devsym__reservation *reservation,
                                                     size_t number) {
    const devsym__symbol *symbol = reservation->symbols.items[number];
    return symbol->is_stale ? NULL : symbol->mapping.graph;
}

#endif
