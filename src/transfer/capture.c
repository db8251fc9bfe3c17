/* Chooses what to capture, queues the copies, and finds them again. */
#include "transfer/capture.h"

typedef struct {
    const devsym__plan *plan;
    devsym__index sizes;    /* keys only: of the large blocks that are no scratch */
    devsym__ranges skipped; /* offsets in the image */
    devsym__ranges windows;
    devsym__segments sources; /* with offsets in the buffer */
} capturer;

/* The block of a part that is one large array, or NULL. */
static const devsym__block *large_block_of(const devsym__part *part) {
    return part->size_bytes >= DEVSYM__MIN_UNCAPTURED_BYTES && !part->payload->is_packed &&
                   !part->payload->is_struct
               ? devsym__block_at(&part->shape->blocks, part->device, NULL)
               : NULL;
}

/* Kernels do not write inputs, and descriptions seldom read them. Scratch matters only if a kernel
 * could have exchanged it with an array. */
static bool is_needed(const capturer *self, const devsym__part *part, const devsym__block *block) {
    const devsym__shape *shape = part->shape;
    if (block->flags & DEVSYM__BLOCK_SCRATCH) {
        return (shape->tape.roles & DEVSYM__ROLE_GROWABLE) ||
               devsym__index_find(&self->sizes, block->size_bytes) != NULL;
    }
    const uint64_t end = part->device + part->size_bytes;
    const size_t run = DEVSYM__RANK(&shape->writable, end - 1);
    const size_t patch = devsym__first_patch(&shape->patches, &shape->tape, part->device);
    return (block->flags & DEVSYM__BLOCK_KEPT) || (shape->tape.roles & DEVSYM__ROLE_STRIDED) ||
           (run > 0 && shape->writable.items[run - 1].device >= part->device) ||
           (patch < shape->patches.count &&
            devsym__address_of_patch(shape->patches.items[patch]) < end);
}

static devsym_status list_sources(capturer *self) {
    const devsym__plan *plan = self->plan;
    DEVSYM__EACH(part, &plan->parts) {
        const devsym__block *block = large_block_of(part);
        if (block && !(block->flags & DEVSYM__BLOCK_SCRATCH)) {
            DEVSYM__TRY(devsym__index_add(&self->sizes, block->size_bytes, 0));
        }
    }
    DEVSYM__TRY(DEVSYM__SORT(&self->sizes));
    DEVSYM__EACH(part, &plan->parts) {
        const devsym__block *block = large_block_of(part);
        if (block && !is_needed(self, part, block)) {
            const devsym__segment *segment = devsym__segment_at(&plan->segments, part->device);
            DEVSYM__TRY(devsym__add_range(&self->skipped,
                                          segment->offset + part->device - segment->device,
                                          part->size_bytes));
        }
    }
    const devsym__ranges whole = devsym__one_range(&(devsym__range){0, plan->list.size_bytes});
    DEVSYM__TRY(devsym__difference(&whole, &self->skipped, &self->windows));
    return devsym__clip_segments(&plan->segments, &self->windows, &self->sources);
}

devsym_status devsym__capture(devsym__engine *engine, const devsym__plan *plan,
                              devsym__symbols symbols, devsym__pending *pending,
                              devsym__captured *captured) {
    capturer self = {.plan = plan};
    DEVSYM__SCOPE(&self.sizes, &self.skipped, &self.windows, &self.sources);
    devsym__transport *transport = &engine->transport;
    DEVSYM__TRY(list_sources(&self));
    const uint64_t size_bytes = devsym__pack_segments(&self.sources, &self.windows);
    /* How much of a pool must cross the link shows only later, so its copy stays on the device. */
    bool has_pool = false;
    DEVSYM__EACH(part, &self.plan->parts) {
        has_pool |= part->shape->tape.roles & (DEVSYM__ROLE_POOL | DEVSYM__ROLE_GROWABLE);
    }
    uint64_t buffer = has_pool ? 0 : devsym__pending_pinned(transport, pending, size_bytes);
    captured->is_pinned = buffer != 0;
    if (!buffer) {
        DEVSYM__TRY(devsym__pending_buffer(transport, pending, size_bytes, &buffer));
    }
    DEVSYM__EACH(source, &self.sources) {
        DEVSYM__TRY(DEVSYM__PUSH(
            &captured->copies,
            (devsym__segment){source->device, buffer + source->offset, source->size_bytes, NULL}));
    }
    devsym__batch batch = devsym__device_batch(&self.sources, buffer, DEVSYM__DOWN);
    batch.is_on_device = !captured->is_pinned;
    DEVSYM__TRY(devsym__pending_prepare(transport, pending, &batch));
    DEVSYM__TRY(devsym__order_after_pending(engine, symbols, pending->stream));
    /* The bytes count as downloaded when they are delivered. */
    DEVSYM__UNCOUNTED(&engine->device);
    return devsym__queue_for(engine, pending, symbols,
                             devsym__issue(transport, &batch, pending->stream));
}

/* Copies that are spaced as in the image become one segment. */
static devsym_status add_copy(devsym__segments *copies, devsym__segment copy) {
    devsym__segment *last = copies->count > 0 ? &copies->items[copies->count - 1] : NULL;
    if (last && !last->variable && last->device - last->offset == copy.device - copy.offset) {
        last->size_bytes = copy.offset + copy.size_bytes - last->offset;
        return DEVSYM_OK;
    }
    return DEVSYM__PUSH(copies, copy);
}

devsym_status devsym__redirect(const devsym__captured *captured, const devsym__segments *segments,
                               devsym__segments *on_device, devsym__segments *on_host) {
    const devsym__segments *copies = &captured->copies;
    on_device->count = on_host->count = 0;
    DEVSYM__EACH(segment, segments) {
        const uint64_t end = segment->device + segment->size_bytes;
        size_t next = DEVSYM__FLOOR(copies, segment->device);
        for (uint64_t at = segment->device, stop; at < end; at = stop) {
            const devsym__segment *copy = next < copies->count ? &copies->items[next] : NULL;
            const uint64_t offset = segment->offset + (at - segment->device);
            if (!copy || copy->offset > at) {
                stop = copy ? devsym__min(end, copy->offset) : end;
                DEVSYM__TRY(
                    DEVSYM__PUSH(on_device, (devsym__segment){offset, at, stop - at, NULL}));
                continue;
            }
            stop = devsym__max(at, devsym__min(end, copy->offset + copy->size_bytes));
            next++;
            if (stop > at) {
                DEVSYM__TRY(add_copy(captured->is_pinned ? on_host : on_device,
                                     (devsym__segment){offset, copy->device + (at - copy->offset),
                                                       stop - at, NULL}));
            }
        }
    }
    return DEVSYM_OK;
}
