#include "snapshot/data.h"

typedef struct {
    devsym__engine *engine;
    const devsym__data *data;
    devsym__byte_stream *stream;
    size_t unit;      /* the first that is not complete */
    bool has_started; /* on that unit */
} mover;

static devsym_status move_piece(mover *self, char *bytes, uint64_t size_bytes) {
    if (!self->data->skipped_bytes) {
        return devsym__byte_stream_write(self->stream, bytes, size_bytes);
    }
    if (!self->has_started) {
        DEVSYM__TRY(devsym__byte_stream_skip(self->stream, self->data->skipped_bytes[self->unit]));
    }
    return devsym__byte_stream_read(self->stream, bytes, size_bytes);
}

static devsym_status move_pieces(mover *self, char *bytes, uint64_t start, uint64_t end) {
    const devsym__layout *layout = self->data->layout;
    for (; self->unit < layout->units.count; self->unit++) {
        const devsym__unit *unit = &layout->units.items[self->unit];
        const uint64_t unit_end = unit->offset + unit->payload->size_bytes;
        if (unit->offset > end) {
            break;
        }
        const uint64_t from = devsym__max(unit->offset, start);
        DEVSYM__TRY(move_piece(self, bytes + (from - start), devsym__min(unit_end, end) - from));
        self->has_started = unit_end > end;
        if (self->has_started) {
            break;
        }
    }
    return DEVSYM_OK;
}

static devsym_status drain_chunk(void *argument, char *bytes, uint64_t start, uint64_t end) {
    mover *self = argument;
    devsym__handle_cargo(self->engine, DEVSYM__UP, self->data->patches, bytes, start, end);
    return move_pieces(self, bytes, start, end);
}

static devsym_status fill_chunk(void *argument, char *bytes, uint64_t start, uint64_t end) {
    mover *self = argument;
    DEVSYM__TRY(move_pieces(self, bytes, start, end));
    devsym__handle_cargo(self->engine, DEVSYM__UP, self->data->patches, bytes, start, end);
    return DEVSYM_OK;
}

devsym_status devsym__move_data(devsym__engine *engine, devsym__way way, const devsym__data *data,
                                devsym__byte_stream *stream) {
    mover self = {.engine = engine, .data = data, .stream = stream};
    devsym__pair everything = {0, data->layout->size_bytes};
    const devsym__index windows = devsym__one_range(&everything);
    DEVSYM__TRY(devsym__pipe(engine, way, (devsym__route){&data->layout->segments, NULL}, &windows,
                             way == DEVSYM__UP ? fill_chunk : drain_chunk, &self));
    if (way == DEVSYM__DOWN) {
        return devsym__byte_stream_write_checksum(stream);
    }
    DEVSYM__TRY(devsym__byte_stream_skip(stream, data->skipped_bytes[data->layout->units.count]));
    return devsym__byte_stream_verify_checksum(stream, "data");
}
