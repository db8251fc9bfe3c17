/* Chooses what to capture, and queues the copies. */
#include "sync/capture.h"

enum {
    PHASE_BYTES = 256
};

typedef struct {
    const devsym__plan *plan;
    devsym__index sizes;    /* of the blocks that are written; listed when first needed */
    devsym__ranges skipped; /* offsets in the image */
    devsym__ranges windows;
    devsym__segments sources; /* with offsets in the buffer */
    uint64_t size_bytes;
} capturer;

/* Whether a kernel could have exchanged the block with an array that is written. */
static devsym_status may_hold_results(capturer *self, uint64_t size_bytes, bool *may_hold) {
    const devsym__mappings mappings = self->plan->mappings;
    devsym__index *sizes = &self->sizes;
    if (!sizes->items) {
        DEVSYM__TRY(DEVSYM__RESERVE(sizes, 1));
        for (size_t i = 0; i < mappings.count; i++) {
            for (size_t j = 1; j < devsym__block_count(mappings.items[i]->graph); j++) {
                const devsym__block *block = devsym__block_at(mappings.items[i]->graph, j);
                DEVSYM__TRY(block->flags & DEVSYM__BLOCK_WRITTEN
                                ? devsym__index_add(sizes, block->size_bytes, 0)
                                : DEVSYM_OK);
            }
        }
        DEVSYM__TRY(DEVSYM__SORT(sizes));
    }
    *may_hold = devsym__index_find(sizes, size_bytes) != NULL;
    return DEVSYM_OK;
}

/* Large inputs stay where they are: kernels do not write them, and descriptions seldom read them.
 */
static devsym_status add_image(capturer *self) {
    const devsym__layout *layout = &self->plan->layout;
    for (size_t i = 0; i < layout->pieces.count; i++) {
        const devsym__piece *piece = &layout->pieces.items[i];
        const devsym__mapping *mapping = self->plan->mappings.items[piece->mapping];
        const unsigned flags = DEVSYM__BLOCK_OWNED | DEVSYM__BLOCK_WRITTEN | DEVSYM__BLOCK_READ;
        bool is_needed = piece->size_bytes < DEVSYM__MIN_UNCAPTURED_BYTES || piece->count > 1 ||
                         (piece->flags & flags) != DEVSYM__BLOCK_OWNED ||
                         devsym__record_of(mapping, piece->first);
        DEVSYM__TRY(is_needed ? DEVSYM_OK : may_hold_results(self, piece->size_bytes, &is_needed));
        DEVSYM__TRY(is_needed
                        ? DEVSYM_OK
                        : devsym__add_range(&self->skipped, piece->offset, piece->size_bytes));
    }
    const devsym__ranges whole = devsym__one_range(&(devsym__range){0, layout->size_bytes});
    DEVSYM__TRY(devsym__difference(&whole, &self->skipped, &self->windows));
    DEVSYM__TRY(devsym__clip_segments(&layout->segments, &self->windows, &self->sources));
    self->size_bytes = devsym__pack_segments(&self->sources, &self->windows);
    return DEVSYM_OK;
}

static devsym_status add_scratch(capturer *self, const devsym__mapping *mapping) {
    for (size_t i = 1; i < devsym__block_count(mapping->graph); i++) {
        const devsym__range device = devsym__device_range(mapping, i);
        bool is_needed = devsym__block_at(mapping->graph, i)->flags & DEVSYM__BLOCK_SCRATCH;
        DEVSYM__TRY(is_needed ? may_hold_results(self, device.size_bytes, &is_needed) : DEVSYM_OK);
        if (is_needed) {
            const uint64_t offset = devsym__align_like(self->size_bytes, device.start, PHASE_BYTES);
            DEVSYM__TRY(DEVSYM__PUSH(&self->sources, devsym__segment_of(NULL, offset, device)));
            self->size_bytes = offset + device.size_bytes;
        }
    }
    return DEVSYM_OK;
}

static devsym_status capture(capturer *self, devsym__engine *engine, devsym__pending *pending,
                             devsym__captured *result) {
    devsym__segments *captured = &result->copies;
    devsym__transport *transport = &engine->transport;
    DEVSYM__TRY(add_image(self));
    for (size_t i = 0; i < self->plan->mappings.count; i++) {
        const devsym__mapping *mapping = self->plan->mappings.items[i];
        DEVSYM__TRY(devsym__has_scratch(mapping->graph) ? add_scratch(self, mapping) : DEVSYM_OK);
    }
    uint64_t buffer = devsym__pending_pinned(transport, pending, self->size_bytes);
    result->is_pinned = buffer != 0;
    DEVSYM__TRY(buffer ? DEVSYM_OK
                       : devsym__pending_buffer(transport, pending, self->size_bytes, &buffer));
    DEVSYM__TRY(DEVSYM__RESERVE(captured, self->sources.count));
    for (; captured->count < self->sources.count; captured->count++) {
        const devsym__segment source = self->sources.items[captured->count];
        captured->items[captured->count] =
            (devsym__segment){source.device, buffer + source.offset, source.size_bytes, NULL};
    }
    DEVSYM__TRY(DEVSYM__SORT(captured));
    devsym__batch batch = devsym__device_batch(&self->sources, buffer, DEVSYM__DOWN);
    batch.is_on_device = !result->is_pinned;
    DEVSYM__TRY(devsym__pending_prepare(transport, pending, &batch));
    DEVSYM__TRY(devsym__order_after_pending(engine, self->plan->symbols, pending->stream));
    /* The bytes count as downloaded when they are delivered. */
    const uint64_t downloaded_bytes = engine->device.downloaded_bytes;
    const devsym_status issued = devsym__issue(transport, &batch, pending->stream);
    engine->device.downloaded_bytes = downloaded_bytes;
    return devsym__queue_for(engine, pending, self->plan->symbols, issued);
}

devsym_status devsym__capture(devsym__engine *engine, const devsym__plan *plan,
                              devsym__pending *pending, devsym__captured *captured) {
    capturer self = {.plan = plan};
    const devsym_status status = capture(&self, engine, pending, captured);
    devsym__discard(self.sizes.items);
    free(self.skipped.items);
    free(self.windows.items);
    devsym__discard(self.sources.items);
    return status;
}
