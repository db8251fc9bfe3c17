/* Turns segments into copies and launches of the move kernel. */
#include "transport/batch.h"

#include "transport/pending.h"

#include <string.h>

enum {
    WARP_THREADS = 32
};

devsym__batch devsym__batch_of(const devsym__segments *segments, uint64_t start, uint64_t end,
                               uint64_t base, devsym__way way) {
    const size_t first = DEVSYM__FLOOR(segments, start);
    return (devsym__batch){.segments = segments->items + first,
                           .count = DEVSYM__RANK(segments, end - 1) - first,
                           .start = start,
                           .end = end,
                           .base = base,
                           .way = way};
}

devsym__batch devsym__staged_batch(const devsym__transport *transport,
                                   const devsym__segments *segments, uint64_t start, uint64_t end,
                                   uint64_t base, devsym__way way) {
    devsym__batch batch = devsym__batch_of(segments, start, end, base, way);
    batch.is_pageable = devsym__is_staging_pageable(&transport->staging);
    return batch;
}

devsym__batch devsym__device_batch(const devsym__segments *segments, uint64_t base,
                                   devsym__way way) {
    return (devsym__batch){.segments = segments->items,
                           .count = segments->count,
                           .end = UINT64_MAX,
                           .base = base,
                           .is_on_device = true,
                           .way = way};
}

devsym_status devsym__clip_segments(const devsym__segments *segments, const devsym__ranges *windows,
                                    devsym__segments *clipped) {
    for (size_t i = 0, first = 0; i < windows->count; i++) {
        const devsym__range window = windows->items[i];
        for (size_t j = first;
             j < segments->count && segments->items[j].offset < devsym__end_of(window); j++) {
            const devsym__segment segment = segments->items[j];
            const uint64_t start = devsym__max(window.start, segment.offset);
            const uint64_t end =
                devsym__min(devsym__end_of(window), segment.offset + segment.size_bytes);
            if (start < end) {
                DEVSYM__TRY(DEVSYM__PUSH(
                    clipped, (devsym__segment){start, segment.device + (start - segment.offset),
                                               end - start, segment.variable}));
            }
            first = j;
        }
    }
    return DEVSYM_OK;
}

uint64_t devsym__pack_segments(devsym__segments *segments, const devsym__ranges *windows) {
    uint64_t end = 0;
    for (size_t i = 0, next = 0; i < windows->count; i++) {
        const devsym__range window = windows->items[i];
        const uint64_t shift = devsym__pack_window(window, &end) - window.start;
        while (next < segments->count && segments->items[next].offset < devsym__end_of(window)) {
            segments->items[next++].offset += shift;
        }
    }
    return end;
}

/* The part of segment `index` that is in the window. It may be empty. */
static inline devsym__move move_of(const devsym__batch *batch, size_t index) {
    const devsym__segment *segment = &batch->segments[index];
    const uint64_t start = devsym__max(segment->offset, batch->start);
    const uint64_t end = devsym__min(segment->offset + segment->size_bytes, batch->end);
    const uint64_t device = segment->device + (start - segment->offset);
    const uint64_t image = batch->base + start, size_bytes = end > start ? end - start : 0;
    return batch->way == DEVSYM__UP ? (devsym__move){device, image, size_bytes}
                                    : (devsym__move){image, device, size_bytes};
}

static inline bool suits_kernel(const devsym__batch *batch, size_t index, uint64_t size_bytes) {
    return size_bytes > 0 && size_bytes < DEVSYM__MIN_LONE_COPY_BYTES &&
           !batch->segments[index].variable;
}

typedef struct {
    size_t moves; /* the kernel's; 0 if copies do as well */
    bool has_copies;
    uint64_t size_bytes;
} tally;

static tally count_moves(const devsym__transport *transport, const devsym__batch *batch) {
    tally sum = {0, false, 0};
    size_t segments = 0;
    for (size_t i = 0; i < batch->count; i++) {
        const uint64_t size_bytes = move_of(batch, i).size_bytes;
        sum.size_bytes += size_bytes;
        if (suits_kernel(batch, i, size_bytes)) {
            segments++;
            sum.moves += (size_bytes + DEVSYM__MOVE_MAX_BYTES - 1) / DEVSYM__MOVE_MAX_BYTES;
        } else {
            sum.has_copies = true;
        }
    }
    return transport->uses_kernel && !batch->is_pageable && segments > 1
               ? sum
               : (tally){0, true, sum.size_bytes};
}

size_t devsym__table_size(const devsym__transport *transport, const devsym__batch *batch) {
    const size_t moves = count_moves(transport, batch).moves;
    return moves > DEVSYM__MOVES_INLINE ? moves : 0;
}

typedef struct {
    size_t segment;
    uint64_t done_bytes; /* of that segment */
} cursor;

/* There must be `count` moves left. */
static void write_moves(const devsym__batch *given, cursor *from, devsym__move *moves,
                        size_t count) {
    /* Copies, which the stores to `moves` cannot alias. */
    const devsym__batch own_batch = *given, *const batch = &own_batch;
    cursor own_cursor = *from, *const at = &own_cursor;
    while (count > 0) {
        const devsym__move whole = move_of(batch, at->segment);
        const uint64_t done = at->done_bytes;
        if (suits_kernel(batch, at->segment, whole.size_bytes)) {
            const uint64_t size_bytes =
                devsym__min(whole.size_bytes - done, DEVSYM__MOVE_MAX_BYTES);
            *moves++ =
                (devsym__move){whole.to + done, whole.from ? whole.from + done : 0, size_bytes};
            count--;
            if (done + size_bytes < whole.size_bytes) {
                at->done_bytes += size_bytes;
                continue;
            }
        }
        *at = (cursor){at->segment + 1, 0};
    }
    *from = own_cursor;
}

void devsym__write_table(const devsym__batch *batch, devsym__move *table, size_t table_size) {
    write_moves(batch, &(cursor){0, 0}, table, table_size);
}

static devsym_status launch(devsym__transport *transport, const devsym__move_arguments *arguments,
                            devsym_stream stream) {
    const uint64_t moves_per_block = DEVSYM__MOVE_THREADS / WARP_THREADS;
    const uint64_t blocks = (arguments->count + moves_per_block - 1) / moves_per_block;
    return devsym__device_launch(transport->device, &devsym__move_kernel, (unsigned)blocks,
                                 DEVSYM__MOVE_THREADS, arguments, stream);
}

static devsym_status launch_moves(devsym__transport *transport, const devsym__batch *batch,
                                  size_t count, devsym_stream stream) {
    devsym__move_arguments arguments = {.table = (const devsym__move *)batch->table,
                                        .count = count};
    cursor at = {0, 0};
    if (batch->table) {
        return launch(transport, &arguments, stream);
    }
    devsym__staging *staging = &transport->staging;
    for (; count > 0 && (count <= DEVSYM__MOVES_INLINE || !staging->table);
         count -= arguments.count) {
        arguments.count = devsym__min(count, DEVSYM__MOVES_INLINE);
        write_moves(batch, &at, arguments.moves, arguments.count);
        DEVSYM__TRY(launch(transport, &arguments, stream));
    }
    for (; count > 0; count -= arguments.count) {
        arguments.count = devsym__min(count, staging->table_size);
        if (arguments.count > staging->table_size - staging->table_used) {
            DEVSYM__TRY(devsym__transport_wait(transport, stream));
        }
        devsym__move *table = staging->table + staging->table_used;
        write_moves(batch, &at, table, arguments.count);
        staging->table_used += arguments.count;
        arguments.table = table;
        DEVSYM__TRY(launch(transport, &arguments, stream));
    }
    return DEVSYM_OK;
}

static devsym_status copy(devsym__device *device, const devsym__batch *batch,
                          const devsym__variable *variable, devsym__move move,
                          devsym_stream stream) {
    const bool is_up = batch->way == DEVSYM__UP;
    if (!move.from) {
        return devsym__device_zero(device, move.to, move.size_bytes, stream);
    }
    if (is_up && variable && variable->global->write) {
        return devsym__device_write_global(device, variable->global, move.to - variable->address,
                                           move.from, move.size_bytes, stream);
    }
    const devsym__direction direction = batch->is_on_device ? DEVSYM__ON_DEVICE
                                        : is_up             ? DEVSYM__TO_DEVICE
                                                            : DEVSYM__TO_HOST;
    return devsym__device_copy(device, direction, move.to, move.from, move.size_bytes, stream);
}

/* The stream of a batch of copies may share a hardware queue with one of the program's, so a
 * registry that has been given streams uses none. */
static bool can_batch(const devsym__transport *transport, const devsym__batch *batch) {
    return !devsym__uses_streams(transport) && !transport->is_copies_only && !batch->is_on_device &&
           transport->device->backend->can_batch(transport->device->context);
}

/* `last` is the variable of the last copy. */
static devsym_status submit(devsym__transport *transport, const devsym__batch *batch,
                            devsym__copies *copies, const devsym__variable *last) {
    if (copies->count == 1) {
        return copy(transport->device, batch, last,
                    (devsym__move){copies->to[0], copies->from[0], copies->sizes_bytes[0]}, NULL);
    }
    /* The batch's stream does not follow the program's other blocking streams. */
    if (!transport->call.has_waited) {
        DEVSYM__TRY(transport->device->backend->wait_for_stream(NULL));
        transport->call.has_waited = true;
    }
    DEVSYM__TRY(devsym__device_copy_batch(transport->device, copies));
    transport->call.calls_at_batch = transport->device->calls;
    return DEVSYM_OK;
}

/* All that the kernel has not moved, if `has_launched`. A batch of copies into pageable memory
 * takes five times as long as single ones. */
static devsym_status issue_copies(devsym__transport *transport, const devsym__batch *batch,
                                  bool has_launched, devsym_stream stream) {
    const uint64_t max_bytes = stream || !can_batch(transport, batch) ? 0
                               : !batch->is_pageable                  ? DEVSYM__MIN_LONE_COPY_BYTES
                               : batch->way == DEVSYM__UP ? DEVSYM__MAX_PAGEABLE_BATCHED_BYTES
                                                          : 0;
    const devsym__variable *last = NULL;
    devsym__copies copies;
    copies.count = 0;
    for (size_t i = 0; i < batch->count; i++) {
        const devsym__move move = move_of(batch, i);
        if (move.size_bytes == 0 || (has_launched && suits_kernel(batch, i, move.size_bytes))) {
            continue;
        }
        if (move.size_bytes > max_bytes) {
            DEVSYM__TRY(copy(transport->device, batch, batch->segments[i].variable, move, stream));
            continue;
        }
        last = batch->segments[i].variable;
        copies.to[copies.count] = move.to;
        copies.from[copies.count] = move.from;
        copies.sizes_bytes[copies.count++] = move.size_bytes;
        if (copies.count == DEVSYM__MAX_BATCHED_COPIES) {
            DEVSYM__TRY(submit(transport, batch, &copies, last));
            copies.count = 0;
        }
    }
    return copies.count > 0 ? submit(transport, batch, &copies, last) : DEVSYM_OK;
}

/* Finds the stream for a blocking call's copies. CUDA often gives a user's stream the default
 * stream's hardware queue for copies, where one that waits for a kernel holds up all behind it.
 * While an asynchronous call has such a copy queued, this gives the side stream, after waiting for
 * the default one. Otherwise it gives NULL. */
static devsym_status find_blocking_stream(devsym__transport *transport, devsym__way way,
                                          devsym_stream *stream) {
    const uint64_t ticket = transport->copying_tickets[way];
    *stream = NULL;
    if (!devsym__is_unfinished(transport, ticket)) {
        return DEVSYM_OK;
    }
    DEVSYM__TRY(devsym__transport_wait(transport, NULL));
    /* The default stream may have waited for that very copy. */
    if (devsym__is_unfinished(transport, ticket)) {
        DEVSYM__QUIETLY(devsym__side_stream(transport, stream));
    }
    return DEVSYM_OK;
}

/* Like issue_copies, for copies between host and device. */
static devsym_status cross_link(devsym__transport *transport, const devsym__batch *batch,
                                bool has_launched, devsym_stream stream) {
    devsym_stream side_stream = NULL;
    if (!transport->call.is_async && !stream) {
        DEVSYM__TRY(find_blocking_stream(transport, batch->way, &side_stream));
    } else if (stream && stream != transport->side_stream) {
        transport->copying_tickets[batch->way] = transport->last_ticket;
    }
    if (!side_stream) {
        return issue_copies(transport, batch, has_launched, stream);
    }
    /* The caller waits only for the default stream. */
    return devsym__wait_after(transport, side_stream,
                              issue_copies(transport, batch, has_launched, side_stream));
}

devsym_status devsym__issue(devsym__transport *transport, const devsym__batch *batch,
                            devsym_stream stream) {
    devsym__expect_segments(transport, batch->count);
    const tally sum = count_moves(transport, batch);
    const bool has_launched = sum.moves > 0;
    if (has_launched) {
        DEVSYM__TRY(launch_moves(transport, batch, sum.moves, stream));
    }
    if (sum.has_copies) {
        DEVSYM__TRY(batch->is_on_device || sum.size_bytes == 0
                        ? issue_copies(transport, batch, has_launched, stream)
                        : cross_link(transport, batch, has_launched, stream));
    }
    if (!batch->is_on_device) {
        *(batch->way == DEVSYM__UP ? &transport->device->uploaded_bytes
                                   : &transport->device->downloaded_bytes) += sum.size_bytes;
    }
    return DEVSYM_OK;
}
