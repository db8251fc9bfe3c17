/* Grows the pool of outcomes, and lends its slots. */
#include "ops/outcomes.h"

enum {
    FIRST_SLOTS = 16
};

static void close_pool(devsym_registry *registry) {
    devsym__outcomes *pool = registry->operations;
    for (size_t i = 0; i < pool->blocks.count; i++) {
        devsym__device_unpin(&registry->engine.device, pool->blocks.items[i]);
    }
    free(pool->blocks.items);
    free(pool->spare.items);
    free(pool);
}

devsym__outcomes *devsym__outcomes_of(devsym_registry *registry) {
    if (!registry->operations) {
        registry->operations = devsym__allocate_zeroed(1, sizeof(devsym__outcomes));
        registry->close_operations = registry->operations ? close_pool : NULL;
    }
    return registry->operations;
}

devsym_status devsym__outcomes_grow(devsym__outcomes *pool, devsym__device *device) {
    const size_t added = devsym__max(pool->slot_count, FIRST_SLOTS);
    void *block = NULL;
    DEVSYM__TRY(DEVSYM__RESERVE(&pool->spare, pool->slot_count + added - pool->spare.count));
    DEVSYM__TRY(DEVSYM__RESERVE(&pool->blocks, 1));
    DEVSYM__TRY(devsym__device_pin(device, added * sizeof(devsym__op_outcome), &block));
    pool->blocks.items[pool->blocks.count++] = block;
    pool->slot_count += added;
    for (size_t i = 0; i < added; i++) {
        devsym__outcomes_give(pool, (devsym__op_outcome *)block + i);
    }
    return DEVSYM_OK;
}

devsym__op_outcome *devsym__outcomes_take(devsym__outcomes *pool) {
    devsym__op_outcome *outcome = pool->spare.items[--pool->spare.count];
    outcome->verdict = DEVSYM__OP_DONE;
    return outcome;
}

void devsym__outcomes_give(devsym__outcomes *pool, devsym__op_outcome *outcome) {
    pool->spare.items[pool->spare.count++] = outcome;
}
