/* The order of an upload's work on the device: scratch pointers are read, fresh memory is zeroed,
 * kept contents are carried over, the image is written, and scratch pointers are put back. */
#include "sync/send.h"

#include "sync/layout.h"

typedef struct {
    devsym__engine *engine;
    const devsym__sending *sending;
    bool has_scratch;
    devsym__scratch_job scratch;
    devsym__batch zeroing, copying;
    bool has_written; /* memory that the symbols' mappings describe */
} sender;

static devsym_status issue_preludes(sender *self, devsym_stream stream) {
    if (!self->sending->reservation) {
        return DEVSYM_OK;
    }
    self->has_written |= self->sending->reservation->zeroes_reused;
    DEVSYM__TRY(devsym__issue(&self->engine->transport, &self->zeroing, stream));
    return devsym__issue(&self->engine->transport, &self->copying, stream);
}

static devsym_status send_now(sender *self, devsym_stream stream) {
    devsym__transport *transport = &self->engine->transport;
    const devsym__sending *sending = self->sending;
    DEVSYM__TRY(self->has_scratch ? devsym__read_scratch(&self->scratch, stream) : DEVSYM_OK);
    devsym_status status = issue_preludes(self, stream);
    if (status != DEVSYM_OK) {
        devsym__abandon_stream(transport, stream);
        return status;
    }
    status = devsym__copy_windows(transport, DEVSYM__UP,
                                  (devsym__route){.segments = sending->segments, .stream = stream},
                                  sending->list, &sending->list->windows);
    self->has_written |= status != DEVSYM_ERROR_NO_MEMORY;
    return status == DEVSYM_OK ? devsym__write_scratch(&self->scratch, stream) : status;
}

/* Puts the list's windows end to end in pinned memory or, if there is too little of that, in a
 * device buffer. `segments` gets their offsets there, and `*placing` moves them into place. */
static devsym_status stage_image(sender *self, devsym__pending *pending, devsym__segments *segments,
                                 devsym__segments *windows, devsym__batch *placing) {
    devsym__transport *transport = &self->engine->transport;
    const devsym__copy_list *list = self->sending->list;
    DEVSYM__TRY(devsym__clip_segments(self->sending->segments, &list->windows, segments));
    const uint64_t size_bytes = devsym__pack_segments(segments, &list->windows);
    uint64_t base = devsym__pending_pinned(transport, pending, size_bytes);
    const bool is_pinned = base != 0;
    DEVSYM__TRY(is_pinned ? DEVSYM_OK
                          : devsym__pending_buffer(transport, pending, size_bytes, &base));
    *placing = devsym__device_batch(segments, base, DEVSYM__UP);
    placing->is_on_device = !is_pinned;
    devsym__wake_for(transport, is_pinned ? list->size_bytes : 0);
    for (uint64_t i = 0, end = 0; i < list->windows.count; i++) {
        const devsym__range window = list->windows.items[i];
        const uint64_t address = base + devsym__pack_window(window, &end);
        if (is_pinned) {
            devsym__copy_chunk(transport, DEVSYM__UP, list, (char *)address, window.start,
                               devsym__end_of(window));
        } else {
            DEVSYM__TRY(DEVSYM__PUSH(
                windows, (devsym__segment){window.start, address, window.size_bytes, NULL}));
        }
    }
    devsym__route route = {.segments = windows};
    DEVSYM__TRY(is_pinned ? DEVSYM_OK : devsym__side_stream(transport, &route.stream));
    return is_pinned ? DEVSYM_OK
                     : devsym__copy_windows(transport, DEVSYM__UP, route, list, &list->windows);
}

static devsym_status issue_all(sender *self, const devsym__batch *placing, devsym_stream stream) {
    devsym__transport *transport = &self->engine->transport;
    self->has_written = true;
    DEVSYM__TRY(self->has_scratch ? devsym__queue_scratch(&self->scratch, stream) : DEVSYM_OK);
    DEVSYM__TRY(issue_preludes(self, stream));
    DEVSYM__TRY(devsym__issue(transport, placing, stream));
    return self->has_scratch ? devsym__issue(transport, &self->scratch.scattering, stream)
                             : DEVSYM_OK;
}

/* The two vectors start empty. */
static devsym_status send_later(sender *self, devsym__pending *pending, devsym__segments *segments,
                                devsym__segments *windows) {
    devsym__engine *engine = self->engine;
    const devsym__symbols symbols = self->sending->symbols;
    if (self->has_scratch && !engine->transport.uses_kernel) {
        /* Only the host can then look at the scratch pointers, so it has to wait for them. */
        DEVSYM__TRY(devsym__order_after_pending(engine, symbols, pending->stream));
        DEVSYM__TRY(send_now(self, pending->stream));
        return devsym__queue_for(engine, pending, symbols, DEVSYM_OK);
    }
    devsym__batch placing;
    DEVSYM__TRY(stage_image(self, pending, segments, windows, &placing));
    DEVSYM__TRY(self->has_scratch ? devsym__prepare_scratch(&self->scratch, pending) : DEVSYM_OK);
    DEVSYM__TRY(devsym__pending_prepare(&engine->transport, pending, &self->zeroing));
    DEVSYM__TRY(devsym__pending_prepare(&engine->transport, pending, &self->copying));
    DEVSYM__TRY(devsym__pending_prepare(&engine->transport, pending, &placing));
    DEVSYM__TRY(devsym__order_after_pending(engine, symbols, pending->stream));
    return devsym__queue_for(engine, pending, symbols, issue_all(self, &placing, pending->stream));
}

devsym_status devsym__send(devsym__engine *engine, const devsym__sending *sending,
                           devsym__pending *pending) {
    sender self = {.engine = engine,
                   .sending = sending,
                   .has_scratch = sending->scratch && sending->scratch->slots.count > 0,
                   .scratch = {.engine = engine, .table = sending->scratch}};
    if (sending->reservation) {
        self.zeroing = devsym__device_batch(&sending->reservation->zeros, 0, DEVSYM__UP);
        self.copying = devsym__device_batch(&sending->reservation->copies, 0, DEVSYM__UP);
    }
    /* Without the kernels, a later asynchronous upload of scratch would wait for its stream. */
    for (size_t i = 0; sending->reservation && i < sending->symbols.count; i++) {
        if (devsym__has_scratch(sending->reservation->mappings.items[i]->graph)) {
            devsym__want_kernels(&engine->transport);
        }
    }
    devsym__segments segments = {0}, windows = {0};
    const devsym_status status =
        pending ? send_later(&self, pending, &segments, &windows) : send_now(&self, NULL);
    if (status != DEVSYM_OK && (self.has_written || self.scratch.has_swapped)) {
        devsym__mark_stale(sending->symbols);
    }
    devsym__discard(self.scratch.values);
    devsym__discard(segments.items);
    free(windows.items);
    return status;
}
