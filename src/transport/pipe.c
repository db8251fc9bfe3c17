/* The ring of chunks in staging. */
#include "transport/pipe.h"

#include "base/chunks.h"

#include <string.h>

enum {
    /* With this many chunks in flight, neither the host nor the link waits for the other. */
    WANTED_SLOTS = 4,
    /* The device writes slowly to memory that the CPUs have just read, so a download wants a ring
     * that is larger than their caches. */
    MAX_SLOTS = 16,
    /* A chunk has the same phase in its slot as in the image. */
    PHASE_BYTES = 256,
    PAGE_BYTES = 4096
};

typedef struct {
    uint64_t start, end;
} chunk;

typedef struct {
    size_t window;
    uint64_t done_bytes; /* of that window */
    size_t number;       /* of the next chunk */
} cursor;

typedef struct {
    devsym__transport *transport;
    devsym__way way;
    devsym__route route;
    const devsym__ranges *windows;
    devsym__chunk_handler handle;
    void *argument;
    uint64_t slot_bytes;
    size_t slot_count, chunk_count;
    devsym__event events[MAX_SLOTS]; /* the device is done with the slot */
} pipeline;

static chunk next_chunk(const pipeline *self, cursor *at) {
    const devsym__range window = self->windows->items[at->window];
    const uint64_t start = window.start + at->done_bytes, window_end = devsym__end_of(window);
    const uint64_t end = devsym__min(window_end, start - start % PHASE_BYTES + self->slot_bytes);
    *at = end == window_end ? (cursor){at->window + 1, 0, at->number + 1}
                            : (cursor){at->window, end - window.start, at->number + 1};
    return (chunk){start, end};
}

static size_t slot_of(const pipeline *self, size_t number) {
    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): there are two or more */
    return number % self->slot_count;
}

static char *bytes_of(const pipeline *self, size_t number, chunk part) {
    return self->transport->staging.bytes + slot_of(self, number) * self->slot_bytes +
           part.start % PHASE_BYTES;
}

static void divide_staging(pipeline *self) {
    devsym__staging *staging = &self->transport->staging;
    const uint64_t total_bytes = devsym__total_bytes(self->windows);
    const uint64_t ring_bytes =
        (self->way == DEVSYM__UP ? WANTED_SLOTS : MAX_SLOTS) * DEVSYM__MAX_CHUNK_BYTES;
    devsym__expect_transfer(self->transport, self->way, self->route.segments->count,
                            devsym__min(total_bytes, ring_bytes),
                            total_bytes * (staging->table ? 1 : DEVSYM__PAGEABLE_STAGING_WEIGHT));
    const uint64_t even_bytes = devsym__min(total_bytes, staging->size_bytes) / WANTED_SLOTS;
    const uint64_t wanted_bytes =
        devsym__min(devsym__max(devsym__align(even_bytes, PAGE_BYTES), DEVSYM__MIN_CHUNK_BYTES),
                    DEVSYM__MAX_CHUNK_BYTES);
    self->slot_bytes = devsym__min(wanted_bytes, staging->size_bytes / 2);
    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): staging has many pages */
    self->slot_count = devsym__min(staging->size_bytes / self->slot_bytes, MAX_SLOTS);
    cursor at = {0, 0, 0};
    while (at.window < self->windows->count) {
        next_chunk(self, &at);
    }
    self->chunk_count = at.number;
}

static devsym_status issue_chunk(pipeline *self, size_t number, chunk part, bool needs_event) {
    const uint64_t base = (uint64_t)bytes_of(self, number, part) - part.start;
    const devsym__batch batch = devsym__staged_batch(self->transport, self->route.segments,
                                                     part.start, part.end, base, self->way);
    DEVSYM__TRY(devsym__issue(self->transport, &batch, self->route.stream));
    return needs_event ? self->transport->device->backend->record_event(
                             self->events[slot_of(self, number)], self->route.stream)
                       : DEVSYM_OK;
}

static devsym_status wait_for_slot(const pipeline *self, size_t number) {
    return self->transport->device->backend->wait_for_event(self->events[slot_of(self, number)]);
}

static devsym_status send(pipeline *self) {
    cursor at = {0, 0, 0};
    for (size_t number = 0; number < self->chunk_count; number++) {
        const chunk part = next_chunk(self, &at);
        if (number >= self->slot_count) {
            DEVSYM__TRY(wait_for_slot(self, number));
        }
        DEVSYM__TRY(
            self->handle(self->argument, bytes_of(self, number, part), part.start, part.end));
        DEVSYM__TRY(issue_chunk(self, number, part, number + self->slot_count < self->chunk_count));
    }
    return devsym__transport_wait(self->transport, self->route.stream);
}

static devsym_status fetch(pipeline *self) {
    cursor ahead = {0, 0, 0}, at = ahead;
    for (size_t number = 0; number < self->chunk_count; number++) {
        while (ahead.number < devsym__min(number + self->slot_count, self->chunk_count)) {
            const size_t next = ahead.number;
            const chunk part = next_chunk(self, &ahead);
            DEVSYM__TRY(issue_chunk(self, next, part, next + 1 < self->chunk_count));
        }
        DEVSYM__TRY(number + 1 < self->chunk_count
                        ? wait_for_slot(self, number)
                        : devsym__transport_wait(self->transport, self->route.stream));
        const chunk part = next_chunk(self, &at);
        DEVSYM__TRY(
            self->handle(self->argument, bytes_of(self, number, part), part.start, part.end));
    }
    return self->chunk_count ? DEVSYM_OK
                             : devsym__transport_wait(self->transport, self->route.stream);
}

static devsym_status run_pipeline(devsym__transport *transport, devsym__way way,
                                  devsym__route route, const devsym__ranges *windows,
                                  devsym__chunk_handler handle, void *argument) {
    pipeline self = {transport, way, route, windows, handle, argument, 0, 0, 0, {NULL}};
    divide_staging(&self);
    const size_t unwatched = way == DEVSYM__UP ? self.slot_count : 1;
    const size_t event_count =
        devsym__min(self.slot_count, self.chunk_count - devsym__min(self.chunk_count, unwatched));
    devsym_status status = DEVSYM_OK;
    for (size_t i = 0; i < event_count && status == DEVSYM_OK; i++) {
        status = devsym__device_take_event(transport->device, &self.events[i]);
    }
    if (status == DEVSYM_OK) {
        status = way == DEVSYM__UP ? send(&self) : fetch(&self);
    }
    if (status != DEVSYM_OK) {
        (void)devsym__wait_after(transport, route.stream, status);
    }
    for (size_t i = 0; i < event_count; i++) {
        devsym__device_give_event(transport->device, self.events[i]);
    }
    return status;
}

devsym_status devsym__pipe(devsym__transport *transport, devsym__way way, devsym__route route,
                           const devsym__ranges *windows, devsym__chunk_handler handle,
                           void *argument) {
    if (!route.on_host) {
        return run_pipeline(transport, way, route, windows, handle, argument);
    }
    DEVSYM__SCOPED devsym__segments on_device = {0}, on_host = {0};
    DEVSYM__SCOPED devsym__ranges rest = {0};
    DEVSYM__TRY(devsym__clip_segments(route.segments, windows, &on_device));
    DEVSYM__TRY(devsym__clip_segments(route.on_host, windows, &on_host));
    DEVSYM__EACH(part, &on_device) {
        DEVSYM__TRY(devsym__add_range(&rest, part->offset, part->size_bytes));
    }
    /* The device is used only if a window needs it, since even that may wait for other streams. */
    if (rest.count > 0) {
        DEVSYM__TRY(run_pipeline(transport, DEVSYM__DOWN, route, &rest, handle, argument));
    }
    DEVSYM__EACH(part, &on_host) {
        transport->device->downloaded_bytes += part->size_bytes;
        DEVSYM__TRY(
            handle(argument, (char *)part->device, part->offset, part->offset + part->size_bytes));
    }
    return DEVSYM_OK;
}

typedef struct {
    devsym__workers *workers; /* NULL if the image is too small for threads */
    devsym__way way;
    char *image;
    char *to;
    const char *from;
} image_copy;

static void copy_part(void *argument, devsym__chunk part) {
    const image_copy *self = argument;
    memcpy(self->to + part.begin, self->from + part.begin, part.end - part.begin);
}

static devsym_status copy_chunk(void *argument, char *bytes, uint64_t start, uint64_t end) {
    image_copy *self = argument;
    self->to = self->way == DEVSYM__UP ? bytes : self->image + start;
    self->from = self->way == DEVSYM__UP ? self->image + start : bytes;
    if (self->workers) {
        devsym__for_chunks(self->workers, end - start, copy_part, self);
    } else {
        memcpy(self->to, self->from, end - start);
    }
    return DEVSYM_OK;
}

static devsym_status copy_image_directly(devsym__transport *transport, devsym__way way,
                                         devsym__route route, const devsym__ranges *windows,
                                         void *image) {
    for (size_t i = 0; i < windows->count; i++) {
        devsym__batch batch =
            devsym__batch_of(route.segments, windows->items[i].start,
                             devsym__end_of(windows->items[i]), (uint64_t)image, way);
        batch.is_pageable = true;
        DEVSYM__TRY(devsym__issue(transport, &batch, route.stream));
    }
    return DEVSYM_OK;
}

devsym_status devsym__pipe_image(devsym__transport *transport, devsym__way way, devsym__route route,
                                 const devsym__ranges *windows, void *image) {
    if (!route.on_host && devsym__is_staging_pageable(&transport->staging)) {
        devsym__expect_transfer(transport, way, route.segments->count, 0,
                                devsym__total_bytes(windows));
        if (devsym__is_staging_pageable(&transport->staging)) {
            return devsym__wait_after(transport, route.stream,
                                      copy_image_directly(transport, way, route, windows, image));
        }
    }
    image_copy self = {devsym__total_bytes(windows) >= DEVSYM__MAX_CHUNK_BYTES ? transport->workers
                                                                               : NULL,
                       way, image, NULL, NULL};
    return devsym__pipe(transport, way, route, windows, copy_chunk, &self);
}
