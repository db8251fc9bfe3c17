/* Lays payloads out as an image, and cuts the image's chunks back into payloads. */
#include "snapshot/data.h"

#include "transport/copy_list.h"

/* Copies are quickest between addresses of one phase. */
enum {
    SMALL_PHASE_BYTES = 16,
    LARGE_BYTES = 1024,
    LARGE_PHASE_BYTES = 256
};

devsym_status devsym__add_part(devsym__data *data, devsym__place place, uint64_t size_bytes) {
    const devsym__range padded = devsym__padded(place, size_bytes);
    const bool is_packed = place.flags & DEVSYM__PLACE_OWNS;
    if (!is_packed || padded.start != data->padded_end ||
        (place.flags & DEVSYM__PLACE_STARTS_REQUEST)) {
        const uint64_t end =
            data->parts.count ? devsym__end_of(data->parts.items[data->parts.count - 1]) : 0;
        DEVSYM__TRY(DEVSYM__PUSH(
            &data->segments,
            (devsym__segment){devsym__align_like(end, place.device,
                                                 size_bytes < LARGE_BYTES ? SMALL_PHASE_BYTES
                                                                          : LARGE_PHASE_BYTES),
                              place.device, 0, NULL}));
    }
    devsym__segment *segment = &data->segments.items[data->segments.count - 1];
    const uint64_t lead_bytes = place.device - segment->device;
    segment->size_bytes = lead_bytes + size_bytes;
    data->padded_end = is_packed ? devsym__end_of(padded) : 0;
    return DEVSYM__PUSH(&data->parts, (devsym__range){segment->offset + lead_bytes, size_bytes});
}

static devsym_status blank(devsym__data *data, size_t part, uint64_t offset, uint64_t size_bytes) {
    const devsym__range room = data->parts.items[part];
    return offset < room.size_bytes
               ? devsym__add_range(&data->zeros, room.start + offset,
                                   devsym__min(size_bytes, room.size_bytes - offset))
               : DEVSYM_OK;
}

devsym_status devsym__blank_fields(devsym__data *data, const devsym__graph *graph,
                                   const uint32_t *parts) {
    for (size_t i = 0; i < devsym__edge_count(graph); i++) {
        const devsym__field field = devsym__field_at(graph, devsym__edge_by_field(graph, i));
        if (parts[field.holder] != DEVSYM__NO_NUMBER) {
            DEVSYM__TRY(blank(data, parts[field.holder], field.offset,
                              devsym__nonportable_bytes(field.statement)));
        }
    }
    return DEVSYM_OK;
}

devsym_status devsym__blank_shared_fields(devsym__data *data, size_t part,
                                          const devsym__payload *record) {
    for (size_t i = 0; record && i < record->opaque.count; i++) {
        const devsym__opaque_field field = record->opaque.items[i];
        DEVSYM__TRY(blank(data, part, field.offset, field.size_bytes));
    }
    return DEVSYM_OK;
}

typedef struct {
    const devsym__data *data;
    devsym__way way;
    devsym__piece_handler handle;
    void *argument;
} mover;

static void patch(const devsym__data *data, const devsym__task *task) {
    for (size_t i = DEVSYM__FLOOR(&data->zeros, task->start);
         i < data->zeros.count && data->zeros.items[i].start < task->end; i++) {
        devsym__patch_zeros(task, data->zeros.items[i]);
    }
    for (size_t i = DEVSYM__FLOOR(&data->pointers, task->start);
         i < data->pointers.count && data->pointers.items[i].key < task->end; i++) {
        devsym__patch_pointer(task, data->pointers.items[i].key, data->pointers.items[i].value);
    }
}

static devsym_status move_chunk(void *argument, char *bytes, uint64_t start, uint64_t end) {
    const mover *self = argument;
    const devsym__ranges *parts = &self->data->parts;
    const devsym__task task = {self->way, (uint64_t)bytes - start, start, end, false};
    if (self->way == DEVSYM__DOWN) {
        patch(self->data, &task);
    }
    for (size_t i = DEVSYM__FLOOR(parts, start); i < parts->count && parts->items[i].start < end;
         i++) {
        const uint64_t from = devsym__max(parts->items[i].start, start);
        const uint64_t to = devsym__min(devsym__end_of(parts->items[i]), end);
        if (from < to && self->handle) {
            DEVSYM__TRY(self->handle(self->argument, i, from == parts->items[i].start,
                                     bytes + (from - start), to - from));
        }
    }
    if (self->way == DEVSYM__UP) {
        patch(self->data, &task);
    }
    return DEVSYM_OK;
}

devsym_status devsym__move_data(devsym__transport *transport, devsym__way way, devsym__data *data,
                                devsym__piece_handler handle, void *argument) {
    if (data->parts.count == 0) {
        return DEVSYM_OK;
    }
    DEVSYM__TRY(devsym__join_ranges(&data->zeros, 0));
    DEVSYM__TRY(DEVSYM__SORT(&data->pointers));
    mover self = {data, way, handle, argument};
    const uint64_t start = data->parts.items[0].start;
    devsym__range image = {start, devsym__end_of(data->parts.items[data->parts.count - 1]) - start};
    const devsym__ranges windows = devsym__one_range(&image);
    return devsym__pipe(transport, way, (devsym__route){.segments = &data->segments}, &windows,
                        move_chunk, &self);
}

devsym_status devsym__move_on_device(devsym__transport *transport, devsym__batch first,
                                     devsym__batch second) {
    devsym_status status = devsym__issue(transport, &first, NULL);
    status = status == DEVSYM_OK ? devsym__issue(transport, &second, NULL) : status;
    status = status == DEVSYM_OK ? devsym__transport_wait(transport, NULL) : status;
    if (status != DEVSYM_OK) {
        devsym__abandon_stream(transport, NULL);
    }
    return status;
}

void devsym__data_destroy(devsym__data *data) {
    free(data->parts.items);
    free(data->segments.items);
    free(data->zeros.items);
    free(data->pointers.items);
    *data = (devsym__data){0};
}
