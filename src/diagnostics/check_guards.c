/* Fetches the guards round the symbols' payloads, and says which array a kernel wrote outside. */
#include "diagnostics/checks.h"
#include "memory/isolate.h"
#include "transport/pipe.h"

#include <inttypes.h>
#include <stdio.h>

/* In the image, each payload's two guards follow each other. */
enum {
    PAIR_BYTES = DEVSYM__GUARD_BEFORE_BYTES + DEVSYM__GUARD_AFTER_BYTES
};

typedef struct {
    const devsym__symbol *symbol;
    uint32_t block;
    devsym__range device;
} guarded;

typedef struct {
    DEVSYM__VECTOR(guarded) payloads;
    devsym__segments segments;
    /* The changed bytes of the first damaged guard, as offsets in the image. */
    bool is_damaged;
    uint64_t first, last;
} inspection;

/* A payload that several symbols share is listed for each, and the first is blamed. */
static devsym_status add_payload(inspection *self, devsym__place place, guarded payload) {
    if (!(place.flags & DEVSYM__PLACE_OWNS)) {
        return DEVSYM_OK;
    }
    const uint64_t offset = self->payloads.count * PAIR_BYTES;
    DEVSYM__TRY(DEVSYM__PUSH(&self->segments,
                             (devsym__segment){offset, place.device - DEVSYM__GUARD_BEFORE_BYTES,
                                               DEVSYM__GUARD_BEFORE_BYTES, NULL}));
    DEVSYM__TRY(DEVSYM__PUSH(&self->segments, (devsym__segment){offset + DEVSYM__GUARD_BEFORE_BYTES,
                                                                devsym__end_of(payload.device),
                                                                DEVSYM__GUARD_AFTER_BYTES, NULL}));
    return DEVSYM__PUSH(&self->payloads, payload);
}

static uint64_t guard_number(uint64_t offset) {
    return 2 * (offset / PAIR_BYTES) + (offset % PAIR_BYTES >= DEVSYM__GUARD_BEFORE_BYTES);
}

static devsym_status inspect_chunk(void *argument, char *bytes, uint64_t start, uint64_t end) {
    inspection *self = argument;
    for (uint64_t offset = start; offset < end; offset++) {
        if ((unsigned char)bytes[offset - start] == DEVSYM__GUARD_BYTE) {
            continue;
        }
        if (!self->is_damaged) {
            self->is_damaged = true;
            self->first = offset;
        }
        if (guard_number(offset) == guard_number(self->first)) {
            self->last = offset;
        }
    }
    return DEVSYM_OK;
}

/* Of the edges to the payload, the one that comes nearest to that end of it, or DEVSYM__NO_EDGE. */
static uint32_t nearest_edge(guarded damaged, bool is_after) {
    const devsym__graph *graph = damaged.symbol->mapping.graph;
    uint32_t nearest = DEVSYM__NO_EDGE;
    uint64_t nearest_rank = 0;
    for (uint32_t i = 0; graph && i < graph->live_edge_count; i++) {
        const devsym__field field = devsym__field_at(graph, i);
        const uint64_t rank = is_after ? field.start + field.room_bytes : ~field.start;
        if (field.target == damaged.block && field.room_bytes && rank > nearest_rank) {
            nearest = i;
            nearest_rank = rank;
        }
    }
    return nearest;
}

static devsym_status report_damage(const inspection *self, guarded damaged) {
    const int64_t first = (int64_t)(self->first % PAIR_BYTES) - DEVSYM__GUARD_BEFORE_BYTES;
    const int64_t last = (int64_t)(self->last % PAIR_BYTES) - DEVSYM__GUARD_BEFORE_BYTES;
    const bool is_after = first >= 0;
    char text[200];
    (void)snprintf(text, sizeof text,
                   "was overrun: a kernel wrote from %" PRId64 " to %" PRId64
                   " bytes %s of its %" PRIu64 " bytes",
                   is_after ? first + 1 : -last, is_after ? last + 1 : -first,
                   is_after ? "past the end" : "before the start", damaged.device.size_bytes);
    const uint32_t edge = nearest_edge(damaged, is_after);
    if (edge != DEVSYM__NO_EDGE) {
        return DEVSYM__FAIL_AT(damaged.symbol->name, damaged.symbol->mapping.graph, edge,
                               DEVSYM_ERROR_DEVICE_DATA, "%s", text);
    }
    return devsym__blame(DEVSYM__FAIL(DEVSYM_ERROR_DEVICE_DATA, "%s %s",
                                      damaged.block == 0 ? "its struct" : "memory that it reaches",
                                      text),
                         damaged.symbol->name);
}

static devsym_status inspect(inspection *self, devsym__engine *engine, devsym__symbols symbols,
                             bool is_async) {
    for (size_t i = 0; i < symbols.count; i++) {
        const devsym__symbol *symbol = symbols.items[i];
        if (symbol->is_unloaded) {
            continue; /* its descriptions' text is gone */
        }
        const devsym__payload *root = symbol->root;
        DEVSYM__TRY(add_payload(
            self, root->place, (guarded){symbol, 0, {root->place.device, root->block.size_bytes}}));
        const devsym__mapping *mapping = &symbol->mapping;
        for (uint32_t j = 1; mapping->graph && j < devsym__block_count(mapping->graph); j++) {
            const devsym__payload *record = devsym__record_of(mapping, j);
            const devsym__range device =
                record ? (devsym__range){record->place.device, record->block.size_bytes}
                       : devsym__device_range(mapping, j);
            DEVSYM__TRY(
                add_payload(self, *devsym__true_place(mapping, j), (guarded){symbol, j, device}));
        }
    }
    if (self->payloads.count == 0) {
        return DEVSYM_OK;
    }
    DEVSYM__TRY(is_async ? DEVSYM_OK : devsym__order_after_pending(engine, symbols, NULL));
    devsym__range whole = {0, self->payloads.count * PAIR_BYTES};
    const devsym__ranges windows = devsym__one_range(&whole);
    const devsym__route route = {.segments = &self->segments,
                                 .stream = is_async ? engine->pool.guard_stream : NULL};
    DEVSYM__TRY(
        devsym__pipe(&engine->transport, DEVSYM__DOWN, route, &windows, inspect_chunk, self));
    if (!self->is_damaged) {
        return DEVSYM_OK;
    }
    const guarded damaged = self->payloads.items[self->first / PAIR_BYTES];
    DEVSYM__TRY(devsym__arm_guards(&engine->pool, damaged.device));
    return report_damage(self, damaged);
}

devsym_status devsym__check_guards(devsym__engine *engine, devsym__symbols symbols, bool is_async) {
    if (engine->pool.placement != DEVSYM__GUARDED) {
        return DEVSYM_OK;
    }
    /* The log and the statistics count the user's data only. */
    const uint64_t downloaded_bytes = engine->device.downloaded_bytes;
    inspection self = {0};
    const devsym_status status = inspect(&self, engine, symbols, is_async);
    engine->device.downloaded_bytes = downloaded_bytes;
    free(self.payloads.items);
    free(self.segments.items);
    return status;
}
