/* The order of an upload's work on the device: scratch pointers are read, fresh memory is zeroed,
 * kept contents are carried over, the image is written, and scratch pointers are put back. */
#include "transfer/send.h"

#include "transfer/scratch.h"

typedef struct {
    devsym__engine *engine;
    const devsym__sending *sending;
    bool has_scratch;
    devsym__scratch_job scratch;
    devsym__batch zeroing, copying;
    bool has_written; /* the symbols' memory may have changed, so a failure leaves them stale */
} sender;

/* The preludes come before the image: zeros for new outputs, and the contents of old ones. */
static devsym_status issue_preludes(sender *self, devsym_stream stream) {
    if (!self->sending->zeros) {
        return DEVSYM_OK;
    }
    DEVSYM__TRY(devsym__issue(&self->engine->transport, &self->zeroing, stream));
    return devsym__issue(&self->engine->transport, &self->copying, stream);
}

static devsym_status send_now(sender *self, devsym_stream stream) {
    devsym__transport *transport = &self->engine->transport;
    const devsym__sending *sending = self->sending;
    if (self->has_scratch) {
        DEVSYM__TRY(devsym__read_scratch(&self->scratch, stream));
    }
    devsym_status status = issue_preludes(self, stream);
    if (status != DEVSYM_OK) {
        return devsym__wait_after(transport, stream, status);
    }
    status = devsym__transfer_list(transport, DEVSYM__UP,
                                   (devsym__route){.segments = sending->segments, .stream = stream},
                                   sending->list);
    self->has_written |= status != DEVSYM_ERROR_NO_MEMORY;
    return status == DEVSYM_OK ? devsym__write_scratch(&self->scratch, stream) : status;
}

/* Fills the image in pinned memory or, if there is too little of that, in a device buffer.
 * `*placing` moves it from there. */
static devsym_status stage_image(sender *self, devsym__pending *pending, devsym__batch *placing) {
    devsym__transport *transport = &self->engine->transport;
    const devsym__copy_list *list = self->sending->list;
    uint64_t base = devsym__pending_pinned(transport, pending, list->size_bytes);
    const bool is_pinned = base != 0;
    if (!is_pinned) {
        DEVSYM__TRY(devsym__pending_buffer(transport, pending, list->size_bytes, &base));
    }
    *placing = devsym__device_batch(self->sending->segments, base, DEVSYM__UP);
    placing->is_on_device = !is_pinned;
    if (is_pinned) {
        devsym__wake_for(transport, list->size_bytes);
        devsym__copy_chunk(transport, DEVSYM__UP, list, (char *)base, 0, list->size_bytes);
        return DEVSYM_OK;
    }
    devsym__segment buffer = {0, base, list->size_bytes, NULL};
    devsym__route route = {.segments = &(devsym__segments){&buffer, 1, 1}};
    DEVSYM__TRY(devsym__side_stream(transport, &route.stream));
    return devsym__transfer_list(transport, DEVSYM__UP, route, list);
}

static devsym_status issue_all(sender *self, const devsym__batch *placing, devsym_stream stream) {
    devsym__transport *transport = &self->engine->transport;
    self->has_written = true;
    if (self->has_scratch) {
        DEVSYM__TRY(devsym__queue_scratch(&self->scratch, stream));
    }
    DEVSYM__TRY(issue_preludes(self, stream));
    DEVSYM__TRY(devsym__issue(transport, placing, stream));
    return self->has_scratch ? devsym__issue(transport, &self->scratch.scattering, stream)
                             : DEVSYM_OK;
}

static devsym_status send_later(sender *self, devsym__pending *pending) {
    devsym__engine *engine = self->engine;
    const devsym__symbols symbols = self->sending->symbols;
    if (self->has_scratch && !engine->transport.uses_kernel) {
        /* Without the library's kernels, the host must read the scratch pointers itself, and so
         * wait for the stream. */
        DEVSYM__TRY(devsym__order_after_pending(engine, symbols, pending->stream));
        DEVSYM__TRY(send_now(self, pending->stream));
        return devsym__queue_for(engine, pending, symbols, DEVSYM_OK);
    }
    devsym__batch placing;
    DEVSYM__TRY(stage_image(self, pending, &placing));
    if (self->has_scratch) {
        DEVSYM__TRY(devsym__prepare_scratch(&self->scratch, pending));
    }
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
    if (sending->zeros) {
        self.zeroing = devsym__device_batch(sending->zeros, 0, DEVSYM__UP);
        self.copying = devsym__device_batch(sending->copies, 0, DEVSYM__UP);
    }
    const devsym_status status = pending ? send_later(&self, pending) : send_now(&self, NULL);
    if (status != DEVSYM_OK && (self.has_written || self.scratch.has_swapped)) {
        devsym__mark_stale(sending->symbols);
    }
    devsym__discard(self.scratch.values);
    return status;
}
