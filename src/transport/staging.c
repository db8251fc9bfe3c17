/* Pins staging memory, and decides when it grows. */
#include "transport/staging.h"

enum {
    TABLE_SHARE = 8, /* the table takes an eighth of the first block */
    PAGE_BYTES = 4096
};

/* What the buffer may still pin. Asynchronous calls always have room for one slab. */
static uint64_t room_of(const devsym__staging *staging) {
    return staging->cap_bytes - staging->held_bytes -
           devsym__max(staging->queued.reserved_bytes, staging->queued.pinned_slab_bytes);
}

static devsym_status pin_block(devsym__staging *staging, devsym__device *device,
                               uint64_t size_bytes) {
    void *memory = NULL;
    DEVSYM__TRY(DEVSYM__RESERVE(&staging->blocks, 1));
    DEVSYM__TRY(devsym__device_pin(device, size_bytes, &memory));
    staging->blocks.items[staging->blocks.count++] = (devsym__pair){(uint64_t)memory, size_bytes};
    staging->held_bytes += size_bytes;
    return DEVSYM_OK;
}

static void use_last_block(devsym__staging *staging) {
    const devsym__pair block = staging->blocks.items[staging->blocks.count - 1];
    staging->bytes = (char *)block.key;
    staging->size_bytes =
        block.value - (staging->blocks.count == 1 ? block.value / TABLE_SHARE : 0);
}

devsym_status devsym__staging_open(devsym__staging *staging, devsym__device *device,
                                   uint64_t cap_bytes) {
    const uint64_t quarter_bytes = (uint64_t)1 << (61 - __builtin_clzll(cap_bytes));
    staging->cap_bytes = cap_bytes;
    staging->queued =
        (devsym__slabs){.device = device,
                        .pinned_slab_bytes = devsym__min(quarter_bytes, 2 * DEVSYM__MIB),
                        .is_rounding = true};
    staging->held_bytes = staging->size_bytes = DEVSYM__PAGEABLE_STAGING_BYTES;
    staging->bytes = staging->pageable = devsym__allocate_aligned(staging->size_bytes, PAGE_BYTES);
    return staging->bytes ? DEVSYM_OK : DEVSYM_ERROR_NO_MEMORY;
}

devsym_status devsym__staging_pin(devsym__staging *staging, devsym__device *device) {
    if (staging->table) {
        return DEVSYM_OK;
    }
    /* The block takes over the pageable buffer's share of the cap. */
    const uint64_t grain_bytes = (uint64_t)TABLE_SHARE * PAGE_BYTES;
    const uint64_t room_bytes = room_of(staging) + DEVSYM__PAGEABLE_STAGING_BYTES;
    const uint64_t size_bytes =
        devsym__min(room_bytes, DEVSYM__FIRST_STAGING_BYTES) / grain_bytes * grain_bytes;
    DEVSYM__TRY(pin_block(staging, device, size_bytes));
    staging->held_bytes = size_bytes;
    const uint64_t table_bytes = size_bytes / TABLE_SHARE;
    staging->table = (devsym__move *)(staging->blocks.items[0].key + size_bytes - table_bytes);
    staging->table_size = table_bytes / sizeof *staging->table;
    return DEVSYM_OK;
}

bool devsym__would_pin(const devsym__staging *staging, uint64_t debt_bytes) {
    return staging->table || staging->debt_bytes + debt_bytes >= DEVSYM__MIN_PINNING_DEBT_BYTES;
}

void devsym__staging_close(devsym__staging *staging, devsym__device *device) {
    for (size_t i = 0; i < staging->blocks.count; i++) {
        devsym__device_unpin(device, (void *)staging->blocks.items[i].key);
    }
    free(staging->blocks.items);
    devsym__discard(staging->pageable);
    devsym__slabs_destroy(&staging->queued);
}

static void grow(devsym__staging *staging, devsym__device *device, uint64_t wanted_bytes) {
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
        DEVSYM__QUIETLY(pin_block(staging, device, size_bytes));
        use_last_block(staging);
    }
}

void devsym__staging_expect(devsym__staging *staging, devsym__device *device, uint64_t wanted_bytes,
                            uint64_t debt_bytes) {
    if (!devsym__is_staging_pageable(staging) && wanted_bytes <= staging->size_bytes) {
        return;
    }
    staging->debt_bytes += debt_bytes;
    if (!staging->table && devsym__would_pin(staging, 0)) {
        staging->debt_bytes -= DEVSYM__MIN_PINNING_DEBT_BYTES;
        DEVSYM__QUIETLY(devsym__staging_pin(staging, device));
    }
    if (staging->table) {
        use_last_block(staging);
    }
    if (staging->table && wanted_bytes > staging->size_bytes) {
        grow(staging, device, wanted_bytes);
    }
}

void devsym__staging_free_outgrown(devsym__staging *staging, devsym__device *device) {
    devsym__index *blocks = &staging->blocks;
    devsym__slabs_shrink(&staging->queued, staging->queued.pinned_slab_bytes);
    for (; blocks->count > 2; blocks->count--) {
        devsym__pair *outgrown = &blocks->items[blocks->count - 2];
        devsym__device_unpin(device, (void *)outgrown->key);
        staging->held_bytes -= outgrown->value;
        *outgrown = outgrown[1];
    }
}
