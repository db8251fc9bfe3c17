/* Host memory for transfers: a buffer that data passes through, and a table for the move kernel.
 * Pinning is slow, so the buffer starts small and pageable, with no table. It is pinned, and later
 * grows, once that would have paid for itself. */
#ifndef DEVSYM_TRANSPORT_STAGING_H
#define DEVSYM_TRANSPORT_STAGING_H

#include "backend/device.h"
#include "base/index.h"
#include "kernels/move.h"
#include "memory/slabs.h"

#define DEVSYM__MIN_STAGING_BYTES (256 * DEVSYM__KIB)
#define DEVSYM__DEFAULT_STAGING_BYTES (128 * DEVSYM__MIB)

typedef struct {
    char *bytes;
    uint64_t size_bytes;
    char *pageable;                /* the first buffer; owned */
    devsym__move *table;           /* NULL until the first block is pinned */
    size_t table_size, table_used; /* in moves; entries are in use until the next wait */
    uint64_t cap_bytes, held_bytes;
    uint64_t debt_bytes; /* weighs what a small buffer has cost so far */
    /* The first holds the table and the last the buffer. Unpinning may wait for running kernels, so
     * the outgrown ones in between stay until a call that waits anyway. */
    devsym__index blocks; /* address -> size */
    /* Holds the bytes of asynchronous calls until their streams get there. It counts towards the
     * cap, but not in `held_bytes`. */
    devsym__slabs queued;
} devsym__staging;

static inline uint64_t devsym__staging_bytes(const devsym__staging *staging) {
    return staging->held_bytes + staging->queued.reserved_bytes;
}

static inline bool devsym__is_staging_pageable(const devsym__staging *staging) {
    return staging->bytes == staging->pageable;
}

devsym_status devsym__staging_open(devsym__staging *staging, devsym__device *device,
                                   uint64_t cap_bytes);
void devsym__staging_close(devsym__staging *staging, devsym__device *device);

/* Pins the first block, unless it is there. The buffer moves into it at the next announcement, so
 * staging may be in use. */
devsym_status devsym__staging_pin(devsym__staging *staging, devsym__device *device);

/* Whether staging is pinned, or a transfer that is announced with this debt would pin it. */
bool devsym__would_pin(const devsym__staging *staging, uint64_t debt_bytes);

/* Announces a transfer that would go faster with `wanted_bytes` of staging; `debt_bytes` weighs how
 * much. Staging must be idle. If it cannot grow, transfers go on with what there is. */
void devsym__staging_expect(devsym__staging *staging, devsym__device *device, uint64_t wanted_bytes,
                            uint64_t debt_bytes);

/* May wait for running kernels. */
void devsym__staging_free_outgrown(devsym__staging *staging, devsym__device *device);

#endif
