/* Moves segments between the device and an image, in as few device calls as it can: large ones by
 * a copy each, and the small ones together, by the move kernel or in a batch of copies. */
#ifndef DEVSYM_TRANSPORT_BATCH_H
#define DEVSYM_TRANSPORT_BATCH_H

#include "transport/transport.h"

typedef struct {
    const devsym__segment *segments;
    size_t count;
    uint64_t start, end; /* the window of the image that moves */
    /* Offset 0 of the image, on the host or on the device. Where base + offset is 0, the
     * segment is zeroed. */
    uint64_t base;
    bool is_on_device;
    bool is_pageable; /* the image is in host memory that no kernel can reach */
    devsym__way way;
    /* The kernel's moves, in device memory. If 0 they go into staging, which is then in use until
     * devsym__transport_wait. */
    uint64_t table;
} devsym__batch;

/* The sorted segments that reach into a window of an image in pinned memory. */
devsym__batch devsym__batch_of(const devsym__segments *segments, uint64_t start, uint64_t end,
                               uint64_t base, devsym__way way);

/* The same for an image in staging. */
devsym__batch devsym__staged_batch(const devsym__transport *transport,
                                   const devsym__segments *segments, uint64_t start, uint64_t end,
                                   uint64_t base, devsym__way way);

/* All the segments, in any order, with an image on the device. */
devsym__batch devsym__device_batch(const devsym__segments *segments, uint64_t base,
                                   devsym__way way);

/* Appends the parts of sorted segments that lie in a joined set of offsets. */
devsym_status devsym__clip_segments(const devsym__segments *segments, const devsym__ranges *windows,
                                    devsym__segments *clipped);

/* Where a window starts if windows are put end to end, each in its old phase. Advances `*end`. */
static inline uint64_t devsym__pack_window(devsym__range window, uint64_t *end) {
    const uint64_t start = devsym__align_like(*end, window.start, 256);
    *end = start + window.size_bytes;
    return start;
}

/* Moves sorted segments that each lie in a window along with it. Returns the size of them all. */
uint64_t devsym__pack_segments(devsym__segments *segments, const devsym__ranges *windows);

/* How many moves the batch needs a table for. Often 0. */
size_t devsym__table_size(const devsym__transport *transport, const devsym__batch *batch);
void devsym__write_table(const devsym__batch *batch, devsym__move *table, size_t table_size);

/* Fails only if the device does. */
devsym_status devsym__issue(devsym__transport *transport, const devsym__batch *batch,
                            devsym_stream stream);

#endif
