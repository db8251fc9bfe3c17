/* Transfers of one range, whose cost must not grow with the rest of the structure. */
#include "store/host_shape.h"
#include "transfer/send.h"
#include "transfer/transfer.h"

#include <string.h>

enum {
    /* Up to this size, or within the struct, a download is undone if it brings a bad count. */
    MOST_UNDONE_BYTES = 4096,
    PHASE_BYTES = 256
};

typedef struct {
    devsym__engine *engine;
    devsym__symbol *symbol;
    devsym__way way;
    devsym__segments segments;
    devsym__cargo cargo;
} range_transfer;

static devsym_status list_pieces(range_transfer *self, const devsym__payload *payload,
                                 uint64_t start, uint64_t size_bytes, devsym__index *pieces) {
    DEVSYM__TRY(devsym__index_add(pieces, start, size_bytes));
    const devsym__lookup *lookup = self->symbol->binding.lookup;
    DEVSYM__TRY(devsym__subtract_ranges(pieces, &lookup->fields));
    if (self->way == DEVSYM__OUTWARD) {
        DEVSYM__TRY(devsym__subtract_ranges(pieces, &lookup->input_members));
    }
    const uint64_t origin = start - devsym__device_address(payload, start) % PHASE_BYTES;
    for (size_t i = 0; i < pieces->count; i++) {
        const devsym__span span = {pieces->items[i].key - origin, pieces->items[i].key,
                                   pieces->items[i].value};
        DEVSYM__TRY(DEVSYM__PUSH(&self->cargo.spans, span));
        DEVSYM__TRY(DEVSYM__PUSH(
            &self->segments,
            devsym__segment_of(payload, span.offset, span.host - payload->host, span.size_bytes)));
    }
    return devsym__cargo_seal(&self->cargo);
}

static devsym_status plan_range(range_transfer *self, uint64_t start, uint64_t size_bytes) {
    DEVSYM__TRY(devsym__build_lookup(self->symbol));
    const devsym__payload *payload = devsym__payload_at(self->symbol, start, size_bytes);
    if (!payload) {
        return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT,
                            "the %zu bytes at %p do not lie in its struct or in one of its arrays, "
                            "as they were at the last transfer",
                            (size_t)size_bytes, (void *)start);
    }
    if (self->way == DEVSYM__OUTWARD && size_bytes > 0 &&
        !devsym__ranges_hold(&self->symbol->binding.lookup->writable, start, size_bytes)) {
        return DEVSYM__FAIL(
            DEVSYM_ERROR_ARGUMENT,
            "the %zu bytes at %p are not its to write: they are const, an input, or "
            "past a count",
            (size_t)size_bytes, (void *)start);
    }
    devsym__index pieces = {0};
    const devsym_status status = list_pieces(self, payload, start, size_bytes, &pieces);
    free(pieces.items);
    return status;
}

/* Brings the binding up to date with a count among the first statements. */
static devsym_status follow_counts(range_transfer *self, devsym_status refusal) {
    bool matches = false;
    DEVSYM__TRY(devsym__host_matches(self->symbol, DEVSYM__QUICK_CHECK_LINKS, &matches));
    return matches ? DEVSYM_OK
                   : devsym__refit(&self->engine->store, self->symbol, self->engine->max_links,
                                   refusal);
}

static devsym_status upload_range(range_transfer *self, devsym__symbols symbols, uint64_t start,
                                  uint64_t size_bytes) {
    DEVSYM__TRY(plan_range(self, start, size_bytes));
    DEVSYM__TRY(follow_counts(self, DEVSYM_ERROR_SHAPE));
    return devsym__send(self->engine,
                        &(devsym__shipment){symbols, &self->segments, &self->cargo, NULL}, NULL);
}

static devsym_status download_range(range_transfer *self, devsym__symbols symbols, uint64_t start,
                                    uint64_t size_bytes) {
    devsym__engine *engine = self->engine;
    DEVSYM__TRY(devsym__require_host_shape(&engine->store, self->symbol, DEVSYM__QUICK_CHECK_LINKS,
                                           engine->max_links));
    DEVSYM__TRY(plan_range(self, start, size_bytes));
    DEVSYM__TRY(devsym__order_after_pending(engine, symbols, NULL));
    char small[MOST_UNDONE_BYTES];
    const bool can_undo =
        size_bytes <= sizeof small ||
        (start >= self->symbol->root->host &&
         start + size_bytes <= self->symbol->root->host + self->symbol->type->size_bytes);
    char *before = can_undo && size_bytes > sizeof small ? devsym__allocate(size_bytes, 1) : small;
    if (!before) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    memcpy(before, (const void *)start, can_undo ? size_bytes : 0);
    devsym_status status =
        devsym__haul(engine, DEVSYM__OUTWARD, (devsym__route){&self->segments, NULL}, &self->cargo);
    if (status == DEVSYM_OK && can_undo) {
        status = follow_counts(self, DEVSYM_ERROR_DEVICE_DATA);
    }
    if (status != DEVSYM_OK && can_undo) {
        memcpy((void *)start, before, size_bytes);
    } else if (status != DEVSYM_OK && status != DEVSYM_ERROR_NO_MEMORY) {
        devsym__mark_stale(symbols);
    }
    if (before != small) {
        devsym__recycle(before);
    }
    return status;
}

devsym_status devsym__move_range(devsym__engine *engine, devsym__way way, devsym__symbol *symbol,
                                 uint64_t host, uint64_t size_bytes) {
    range_transfer self = {.engine = engine, .symbol = symbol, .way = way};
    const devsym__symbols symbols = {&symbol, 1};
    const devsym_status status = way == DEVSYM__INWARD
                                     ? upload_range(&self, symbols, host, size_bytes)
                                     : download_range(&self, symbols, host, size_bytes);
    if (status == DEVSYM_OK && (size_bytes > MOST_UNDONE_BYTES ||
                                symbol->binding.shape.link_count >= DEVSYM__QUICK_CHECK_LINKS)) {
        symbol->may_be_recounted = true;
    }
    free(self.segments.items);
    devsym__cargo_destroy(&self.cargo);
    return status;
}
