/* Fetches the guards round the symbols' payloads, and says which array a kernel wrote outside. */
#include "diagnostics/checks.h"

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

static devsym_status add_payload(inspection *self, guarded own) {
    if (!own.payload || own.payload->owned.size_bytes == 0) {
        return DEVSYM_OK;
    }
    const devsym__range content = own.payload->content;
    const uint64_t offset = self->payloads.count * PAIR_BYTES;
    DEVSYM__TRY(DEVSYM__PUSH(&self->segments,
                             (devsym__segment){offset, content.start - DEVSYM__GUARD_BEFORE_BYTES,
                                               DEVSYM__GUARD_BEFORE_BYTES, NULL}));
    DEVSYM__TRY(DEVSYM__PUSH(&self->segments, (devsym__segment){offset + DEVSYM__GUARD_BEFORE_BYTES,
                                                                devsym__end_of(content),
                                                                DEVSYM__GUARD_AFTER_BYTES, NULL}));
    return DEVSYM__PUSH(&self->payloads, own);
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

/* Of the fields that own some of the payload, the one that comes nearest to that end of it; or
 * NULL. */
static const devsym__record *nearest_record(guarded damaged, bool is_after) {
    const devsym__range content = damaged.payload->content;
    const devsym__record *nearest = NULL;
    uint64_t nearest_rank = 0;
    DEVSYM__EACH(record, &damaged.symbol->mapping->table.records) {
        const uint64_t rank = is_after ? record->start + record->room_bytes : ~record->start;
        if ((record->roles & DEVSYM__ROLE_OWNS) &&
            record->start - content.start < content.size_bytes && record->room_bytes &&
            rank > nearest_rank) {
            nearest = record;
            nearest_rank = rank;
        }
    }
    return nearest;
}

static devsym_status report_damage(const inspection *self, guarded damaged) {
    const int64_t first = (int64_t)(self->first % PAIR_BYTES) - DEVSYM__GUARD_BEFORE_BYTES;
    const int64_t last = (int64_t)(self->last % PAIR_BYTES) - DEVSYM__GUARD_BEFORE_BYTES;
    const bool is_after = first >= 0;
    devsym__set_cause("was overrun: a kernel wrote from %" PRId64 " to %" PRId64
                      " bytes %s of its %" PRIu64 " bytes",
                      is_after ? first + 1 : -last, is_after ? last + 1 : -first,
                      is_after ? "past the end" : "before the start",
                      damaged.payload->content.size_bytes);
    const devsym__record *record = nearest_record(damaged, is_after);
    const devsym_status status =
        record ? devsym__blame_record(DEVSYM_ERROR_DEVICE_DATA,
                                      &damaged.symbol->mapping->uploaded.tape, record)
               : devsym__blame_path(DEVSYM_ERROR_DEVICE_DATA,
                                    damaged.payload->is_struct ? "its struct"
                                                               : "memory that it reaches",
                                    damaged.payload->symbol ? damaged.payload->symbol->name : NULL);
    return devsym__blame(status, damaged.symbol->name);
}

devsym_status devsym__check_guards(devsym__engine *engine, devsym__symbols symbols, bool is_async) {
    if (engine->pool.placement != DEVSYM__GUARDED) {
        return DEVSYM_OK;
    }
    inspection self = {0};
    DEVSYM__SCOPE(&self.payloads, &self.segments);
    DEVSYM__UNCOUNTED(&engine->device);
    const uint64_t mark = ++engine->last_id;
    for (size_t i = 0; i < symbols.count; i++) {
        const devsym__symbol *symbol = symbols.items[i];
        /* The text of an unloaded symbol's descriptions is gone. */
        if (!symbol->mapping || symbol->mapping->mark == mark || symbol->is_unloaded) {
            continue;
        }
        symbol->mapping->mark = mark;
        DEVSYM__EACH(item, &symbol->mapping->table.payloads) {
            DEVSYM__TRY(
                add_payload(&self, (guarded){symbol, (const devsym__payload *)item->value}));
        }
    }
    if (self.payloads.count == 0) {
        return DEVSYM_OK;
    }
    if (!is_async) {
        DEVSYM__TRY(devsym__order_after_pending(engine, symbols, NULL));
    }
    devsym__range whole = {0, self.payloads.count * PAIR_BYTES};
    const devsym__ranges windows = devsym__one_range(&whole);
    const devsym__route route = {.segments = &self.segments,
                                 .stream = is_async ? engine->pool.guard_stream : NULL};
    DEVSYM__TRY(
        devsym__pipe(&engine->transport, DEVSYM__DOWN, route, &windows, inspect_chunk, &self));
    if (!self.is_damaged) {
        return DEVSYM_OK;
    }
    const guarded damaged = self.payloads.items[self.first / PAIR_BYTES];
    DEVSYM__TRY(devsym__need_records(engine, damaged.symbol->mapping));
    DEVSYM__TRY(devsym__arm_guards(&engine->pool, damaged.payload->content));
    return report_damage(&self, damaged);
}
