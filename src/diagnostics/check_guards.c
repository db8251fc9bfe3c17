/* Fetches the guards round the symbols' payloads, and says which array a kernel wrote outside. */
#include "diagnostics/checks.h"
#include "store/isolate.h"
#include "transfer/pipe.h"

#include <inttypes.h>
#include <stdio.h>

/* In the image, each payload's two guards follow each other. */
enum {
    PAIR_BYTES = DEVSYM__GUARD_BEFORE_BYTES + DEVSYM__GUARD_AFTER_BYTES
};

typedef struct {
    const devsym__symbol *symbol;
    const devsym__payload *payload;
} guarded;

typedef struct {
    DEVSYM__VECTOR(guarded) payloads;
    devsym__segments segments;
    /* The changed bytes of the first damaged guard, as offsets in the image. */
    bool is_damaged;
    uint64_t first, last;
} inspection;

static devsym_status add_payload(inspection *self, const devsym__symbol *symbol,
                                 devsym__payload *payload, uint64_t seen) {
    if (payload->mark == seen || !(payload->flags & DEVSYM__PAYLOAD_OWNS_MEMORY)) {
        return DEVSYM_OK;
    }
    payload->mark = seen;
    const uint64_t offset = self->payloads.count * PAIR_BYTES;
    DEVSYM__TRY(DEVSYM__PUSH(&self->segments,
                             (devsym__segment){offset, payload->device - DEVSYM__GUARD_BEFORE_BYTES,
                                               DEVSYM__GUARD_BEFORE_BYTES, NULL}));
    DEVSYM__TRY(
        DEVSYM__PUSH(&self->segments, (devsym__segment){offset + DEVSYM__GUARD_BEFORE_BYTES,
                                                        payload->device + payload->size_bytes,
                                                        DEVSYM__GUARD_AFTER_BYTES, NULL}));
    return DEVSYM__PUSH(&self->payloads, (guarded){symbol, payload});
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

/* Of the links to the payload, the one that comes nearest to that end of it; -1 if there is none.
 */
static int64_t nearest_link(guarded damaged, bool is_after) {
    const devsym__binding *binding = &damaged.symbol->binding;
    int64_t nearest = -1;
    uint64_t nearest_rank = 0;
    for (uint32_t i = 0; i < binding->shape.link_count; i++) {
        const devsym__reach reach =
            devsym__reach_of(binding->shape.details, &binding->shape.links[i]);
        const uint64_t rank = is_after ? reach.start + reach.capacity_bytes : ~reach.start;
        if (binding->places[i].target == damaged.payload && reach.capacity_bytes &&
            rank > nearest_rank) {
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
                   is_after ? "past the end" : "before the start", damaged.payload->size_bytes);
    const int64_t link = nearest_link(damaged, is_after);
    if (link >= 0) {
        const devsym__root root = devsym__root_of(damaged.symbol);
        return DEVSYM__FAIL_AT(&root, link, DEVSYM_ERROR_DEVICE_DATA, "%s", text);
    }
    return devsym__blame(DEVSYM__FAIL(DEVSYM_ERROR_DEVICE_DATA, "%s %s",
                                      damaged.payload == damaged.symbol->root
                                          ? "its struct"
                                          : "memory that it reaches",
                                      text),
                         damaged.symbol->name);
}

static devsym_status inspect(inspection *self, devsym__engine *engine, devsym__symbols symbols,
                             bool is_async) {
    const uint64_t seen = devsym__take_marks(&engine->store, 0);
    for (size_t i = 0; i < symbols.count; i++) {
        const devsym__symbol *symbol = symbols.items[i];
        if (symbol->is_unloaded) {
            continue; /* its descriptions' text is gone */
        }
        DEVSYM__TRY(add_payload(self, symbol, symbol->root, seen));
        for (size_t j = 0; j < symbol->binding.reached_count; j++) {
            DEVSYM__TRY(add_payload(self, symbol, symbol->binding.reached[j], seen));
        }
    }
    if (self->payloads.count == 0) {
        return DEVSYM_OK;
    }
    DEVSYM__TRY(is_async ? DEVSYM_OK : devsym__order_after_pending(engine, symbols, NULL));
    devsym__pair whole = {0, self->payloads.count * PAIR_BYTES};
    const devsym__index windows = devsym__one_range(&whole);
    const devsym__route route = {&self->segments, is_async ? engine->store.guard_stream : NULL};
    DEVSYM__TRY(devsym__pipe(engine, DEVSYM__DOWN, route, &windows, inspect_chunk, self));
    if (!self->is_damaged) {
        return DEVSYM_OK;
    }
    const guarded damaged = self->payloads.items[self->first / PAIR_BYTES];
    DEVSYM__TRY(devsym__arm_guards(&engine->store, damaged.payload));
    return report_damage(self, damaged);
}

devsym_status devsym__check_guards(devsym__engine *engine, devsym__symbols symbols, bool is_async) {
    if (engine->store.placement != DEVSYM__PLACE_GUARDED) {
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
