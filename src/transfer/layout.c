#include "transfer/layout.h"

/* An image and the device agree modulo these, which keeps the copies wide. */
enum {
    VECTOR_BYTES = 16,
    LARGE_BYTES = 1024,
    LARGE_ALIGNMENT = 256
};

devsym_status devsym__layout_begin(devsym__layout *layout, devsym__store *store,
                                   size_t most_units) {
    *layout = (devsym__layout){.mark_base = devsym__take_marks(store, 0)};
    return DEVSYM__RESERVE(&layout->units, most_units);
}

void devsym__layout_destroy(devsym__layout *layout) {
    free(layout->units.items);
    devsym__recycle(layout->segments.items);
    *layout = (devsym__layout){0};
}

devsym__segment devsym__segment_of(const devsym__payload *payload, uint64_t offset,
                                   uint64_t skip_bytes, uint64_t size_bytes) {
    const devsym__global *global = payload->set->global;
    const bool is_copy_only = global && (global->flags & DEVSYM__GLOBAL_COPY_ONLY);
    return (devsym__segment){offset, payload->device + skip_bytes, size_bytes,
                             is_copy_only ? payload : NULL};
}

static inline devsym_status add_unit(devsym__layout *layout, devsym__store *store,
                                     devsym__payload *payload, uint64_t offset) {
    payload->mark = layout->mark_base + offset;
    store->last_mark = payload->mark;
    layout->size_bytes = offset + payload->size_bytes;
    return DEVSYM__PUSH(&layout->units, (devsym__unit){offset, payload});
}

devsym_status devsym__layout_place(devsym__layout *layout, devsym__store *store,
                                   devsym__payload *payload) {
    const uint64_t alignment = devsym__max(
        payload->alignment, payload->size_bytes >= LARGE_BYTES ? LARGE_ALIGNMENT : VECTOR_BYTES);
    /* A byte of padding tells an address just past one unit from the start of the next. */
    const uint64_t start = layout->size_bytes + (layout->units.count > 0);
    return add_unit(layout, store, payload, devsym__align_like(start, payload->device, alignment));
}

static inline bool continues_segment(const devsym__layout *layout, devsym__store *store,
                                     const devsym__payload *payload) {
    if (layout->segments.count == 0) {
        return false;
    }
    const devsym__segment *segment = &layout->segments.items[layout->segments.count - 1];
    return segment->offset + segment->size_bytes == layout->size_bytes &&
           devsym__are_neighbours(layout->units.items[layout->units.count - 1].payload, payload) &&
           ((segment->offset - segment->device) & (payload->alignment - 1u)) == 0 &&
           devsym__share_slab(&store->slabs, segment->device, payload->device);
}

devsym_status devsym__layout_stretch(devsym__layout *layout, devsym__store *store,
                                     devsym__payload *payload) {
    devsym__segment *segment = &layout->segments.items[layout->segments.count - 1];
    const uint64_t skip_bytes = payload->device - segment->device;
    segment->size_bytes = skip_bytes + payload->size_bytes;
    return add_unit(layout, store, payload, segment->offset + skip_bytes);
}

devsym_status devsym__layout_add(devsym__layout *layout, devsym__store *store,
                                 devsym__payload *payload) {
    if (continues_segment(layout, store, payload)) {
        return devsym__layout_stretch(layout, store, payload);
    }
    DEVSYM__TRY(devsym__layout_place(layout, store, payload));
    return DEVSYM__PUSH(&layout->segments,
                        devsym__segment_of(payload, layout->size_bytes - payload->size_bytes, 0,
                                           payload->size_bytes));
}

void devsym__layout_mark(devsym__layout *layout, devsym__store *store) {
    layout->mark_base = devsym__take_marks(store, layout->size_bytes);
    for (size_t i = 0; i < layout->units.count; i++) {
        layout->units.items[i].payload->mark = layout->mark_base + layout->units.items[i].offset;
    }
}

const devsym__unit *devsym__unit_at(const devsym__layout *layout, uint64_t offset,
                                    uint64_t size_bytes) {
    const size_t rank = DEVSYM__RANK(&layout->units, offset);
    if (rank == 0) {
        return NULL;
    }
    const devsym__unit *unit = &layout->units.items[rank - 1];
    const uint64_t room_bytes = unit->payload->size_bytes;
    return size_bytes <= room_bytes && offset - unit->offset <= room_bytes - size_bytes ? unit
                                                                                        : NULL;
}

devsym_status devsym__add_window(devsym__index *windows, uint64_t offset, uint64_t size_bytes) {
    devsym__entry *last = windows->count ? &windows->items[windows->count - 1] : NULL;
    if (last && offset <= last->key + last->value + DEVSYM__BRIDGED_GAP_BYTES) {
        last->value = devsym__max(last->value, offset + size_bytes - last->key);
        return DEVSYM_OK;
    }
    return size_bytes ? devsym__index_add(windows, offset, size_bytes) : DEVSYM_OK;
}
