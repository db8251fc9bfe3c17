/* Pins staging memory, and decides when it grows. */
#include "transport/staging.h"

enum {
    TABLE_SHARE = 8, /* the table takes an eighth of the first block */
    PAGE_BYTES = 4096
};

/* What the buffer may still pin. Asynchronous calls always have room for one slab. */
static uint64_t room_of(const devsym__staging *staging) {
    return staging->cap_bytes - staging->pinned_bytes -
           devsym__max(staging->queued.reserved_bytes, staging->queued.pinned_slab_bytes);
}

static devsym_status pin_block(devsym__staging *staging, devsym__device *device,
                               uint64_t size_bytes) {
    void *memory = NULL;
    DEVSYM__TRY(DEVSYM__RESERVE(&staging->blocks, 1));
    DEVSYM__TRY(devsym__device_pin(device, size_bytes, &memory));
    staging->blocks.items[staging->blocks.count++] = (devsym__pair){(uint64_t)memory, size_bytes};
    staging->pinned_bytes += size_bytes;
    staging->bytes = memory;
    staging->size_bytes = size_bytes;
    return DEVSYM_OK;
}

devsym_status devsym__staging_open(devsym__staging *staging, devsym__device *device,
                                   uint64_t cap_bytes) {
    const uint64_t grain_bytes = (uint64_t)TABLE_SHARE * PAGE_BYTES;
    const uint64_t quarter_bytes = (uint64_t)1 << (61 - __builtin_clzll(cap_bytes));
    staging->cap_bytes = cap_bytes;
    staging->queued =
        (devsym__slabs){.device = device,
                        .pinned_slab_bytes = devsym__min(quarter_bytes, 2 * DEVSYM__MIB),
                        .is_rounding = true};
    const uint64_t size_bytes =
        devsym__min(room_of(staging), DEVSYM__FIRST_STAGING_BYTES) / grain_bytes * grain_bytes;
    DEVSYM__TRY(pin_block(staging, device, size_bytes));
    staging->size_bytes -= size_bytes / TABLE_SHARE;
    staging->table = (devsym__move *)(staging->bytes + staging->size_bytes);
    staging->table_size = size_bytes / TABLE_SHARE / sizeof *staging->table;
    return DEVSYM_OK;
}

void devsym__staging_close(devsym__staging *staging, devsym__device *device) {
    for (size_t i = 0; i < staging->blocks.count; i++) {
        devsym__device_unpin(device, (void *)staging->blocks.items[i].key);
    }
    free(staging->blocks.items);
    devsym__slabs_destroy(&staging->queued);
}

void devsym__staging_expect(devsym__staging *staging, devsym__device *device, uint64_t wanted_bytes,
                            uint64_t debt_bytes) {
    if (wanted_bytes <= staging->size_bytes) {
        return;
    }
    staging->debt_bytes += debt_bytes;
    const uint64_t most_bytes =
        devsym__min(room_of(staging), staging->debt_bytes / DEVSYM__PINNING_COST);
    uint64_t size_bytes = DEVSYM__MIB;
    while (size_bytes < wanted_bytes && 2 * size_bytes <= most_bytes) {
        size_bytes *= 2;
    }
    /* A step that falls short must at least be a long one. */
    const bool is_worthwhile = size_bytes >= wanted_bytes ||
                               size_bytes >= 4 * staging->size_bytes ||
                               2 * size_bytes > room_of(staging);
    if (is_worthwhile && size_bytes > staging->size_bytes && size_bytes <= most_bytes) {
        staging->debt_bytes = 0;
        devsym__hold_cause(true);
        (void)pin_block(staging, device, size_bytes);
        devsym__hold_cause(false);
    }
}

void devsym__staging_free_outgrown(devsym__staging *staging, devsym__device *device) {
    devsym__index *blocks = &staging->blocks;
    devsym__slabs_shrink(&staging->queued, staging->queued.pinned_slab_bytes);
    for (; blocks->count > 2; blocks->count--) {
        devsym__pair *outgrown = &blocks->items[blocks->count - 2];
        devsym__device_unpin(device, (void *)outgrown->key);
        staging->pinned_bytes -= outgrown->value;
        *outgrown = outgrown[1];
    }
}
