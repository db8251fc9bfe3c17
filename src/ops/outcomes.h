/* A registry's pinned memory for the outcomes of operations: one slot for each that is under way.
 * Unpinning may wait for running kernels, so the pool only grows until the registry closes. */
#ifndef DEVSYM_OPS_OUTCOMES_H
#define DEVSYM_OPS_OUTCOMES_H

#include "kernels/ops.h"
#include "registry/registry.h"

typedef struct {
    DEVSYM__VECTOR(devsym__op_outcome *) spare; /* has room for every slot */
    DEVSYM__VECTOR(void *) blocks;
    size_t slot_count;
} devsym__outcomes;

/* Creates the pool, empty, on first use. NULL if out of memory. */
devsym__outcomes *devsym__outcomes_of(devsym_registry *registry);

/* Doubles the number of slots. */
devsym_status devsym__outcomes_grow(devsym__outcomes *pool, devsym__device *device);

/* There must be a spare slot. Its verdict is DEVSYM__OP_DONE, which a kernel changes or leaves. */
devsym__op_outcome *devsym__outcomes_take(devsym__outcomes *pool);

/* No kernel may still write to it. */
void devsym__outcomes_give(devsym__outcomes *pool, devsym__op_outcome *outcome);

#endif
