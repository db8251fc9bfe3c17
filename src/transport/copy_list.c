/* Carries out a copy list, on as many threads as its size repays. */
#include "transport/copy_list.h"

enum {
    MAX_TASKS = 48,
    LINE_BYTES = 64
};

void devsym__wake_for(devsym__transport *transport, uint64_t size_bytes) {
    if (size_bytes < DEVSYM__MIN_THREADED_BYTES) {
        return;
    }
    transport->threadable_bytes += size_bytes;
    if (transport->threadable_bytes >= DEVSYM__MIN_THREAD_START_BYTES) {
        devsym__workers_wake(transport->workers, size_bytes / DEVSYM__BYTES_PER_THREAD);
    }
}

void devsym__copy_pieces(const void *argument, const devsym__task *task) {
    const devsym__pieces *pieces = argument;
    for (size_t i = DEVSYM__FLOOR(pieces, task->start);
         i < pieces->count && pieces->items[i].offset < task->end; i++) {
        devsym__copy_piece(task, pieces->items[i]);
    }
}

/* One chunk's work, to be cut into tasks. */
typedef struct {
    const devsym__copy_list *list;
    devsym__task whole;
    uint64_t task_bytes;
} job;

static void run_task(void *argument, size_t index) {
    const job *self = argument;
    const devsym__copy_list *list = self->list;
    devsym__task task = self->whole;
    task.start += index * self->task_bytes;
    task.end = devsym__min(task.end, task.start + self->task_bytes);
    list->copy(list->argument, &task);
    if (task.is_uncached) {
        devsym__stream_fence();
    }
}

void devsym__copy_chunk(devsym__transport *transport, devsym__way way,
                        const devsym__copy_list *list, char *bytes, uint64_t start, uint64_t end) {
    job self = {
        list,
        {way, (uint64_t)bytes - start, start, end, list->size_bytes >= DEVSYM__MIN_UNCACHED_BYTES},
        end - start};
    if (start == end) {
        return;
    }
    if (list->size_bytes >= DEVSYM__MIN_THREADED_BYTES &&
        end - start >=
            (transport->staging.table ? 2 * DEVSYM__MIN_TASK_BYTES : DEVSYM__MIN_THREADED_BYTES)) {
        if (list->size_bytes >= DEVSYM__MIN_THREAD_START_BYTES) {
            devsym__wake_for(transport, list->size_bytes);
        }
        self.task_bytes = devsym__max(devsym__align((end - start) / MAX_TASKS + 1, LINE_BYTES),
                                      DEVSYM__MIN_TASK_BYTES);
    }
    devsym__workers_run(transport->workers, run_task, &self,
                        (end - start + self.task_bytes - 1) / self.task_bytes);
}

typedef struct {
    devsym__transport *transport;
    devsym__way way;
    const devsym__copy_list *list;
} transfer;

static devsym_status handle_chunk(void *argument, char *bytes, uint64_t start, uint64_t end) {
    const transfer *self = argument;
    devsym__copy_chunk(self->transport, self->way, self->list, bytes, start, end);
    return DEVSYM_OK;
}

static bool is_pinned(const devsym__transport *transport, devsym__way way,
                      const devsym__copy_list *list, size_t large) {
    const devsym__piece *piece = &list->large_pieces.items[large];
    return transport->device->backend->is_pinned(piece->host, piece->size_bytes,
                                                 way == DEVSYM__DOWN);
}

bool devsym__has_pinned_piece(const devsym__transport *transport, devsym__way way,
                              const devsym__copy_list *list) {
    for (size_t i = 0; i < list->large_pieces.count; i++) {
        if (is_pinned(transport, way, list, i)) {
            return true;
        }
    }
    return false;
}

/* Whether the driver's own copy of large pageable pieces beats staging, as it does while staging
 * is not worth pinning, and with no workers to fill it. */
static bool prefers_driver(devsym__transport *transport, const devsym__copy_list *list) {
    if (list->large_pieces.count == 0) {
        return false;
    }
    if (!devsym__uses_streams(transport) &&
        !devsym__would_pin(&transport->staging, list->size_bytes)) {
        transport->staging.debt_bytes += list->size_bytes;
        return true;
    }
    return devsym__workers_limit(transport->workers) == 1;
}

/* The driver would take a device address by mistake, and refuses memory that is partly pinned. */
static bool is_pageable(const devsym__transport *transport, devsym__piece piece) {
    const devsym__backend *backend = transport->device->backend;
    return backend->classify(piece.host).kind == DEVSYM__MEMORY_HOST &&
           backend->classify(piece.host + piece.size_bytes - 1).kind == DEVSYM__MEMORY_HOST;
}

/* Moves large pieces directly if they are pinned or `uses_driver`, and the rest through staging. */
static devsym_status copy_mixed(transfer self, devsym__route route, const devsym__ranges *windows,
                                bool uses_driver) {
    DEVSYM__SCOPED devsym__ranges large = {0}, direct = {0}, staged = {0};
    devsym__copy_list rest = *self.list;
    for (size_t i = 0; i < rest.large_pieces.count; i++) {
        const devsym__piece piece = rest.large_pieces.items[i];
        if ((uses_driver && is_pageable(self.transport, piece)) ||
            is_pinned(self.transport, self.way, &rest, i)) {
            DEVSYM__TRY(devsym__add_range(&large, piece.offset, piece.size_bytes));
        }
    }
    DEVSYM__TRY(devsym__intersection(&large, windows, &direct));
    DEVSYM__TRY(devsym__difference(windows, &direct, &staged));
    rest.size_bytes = devsym__total_bytes(&staged);
    self.list = &rest;
    DEVSYM__TRY(devsym__pipe(self.transport, self.way, route, &staged, handle_chunk, &self));
    for (size_t i = 0; i < direct.count; i++) {
        const devsym__range part = direct.items[i];
        const devsym__piece piece =
            rest.large_pieces.items[DEVSYM__FLOOR(&rest.large_pieces, part.start)];
        devsym__batch batch = devsym__batch_of(route.segments, part.start, devsym__end_of(part),
                                               piece.host - piece.offset, self.way);
        batch.is_pageable = uses_driver;
        DEVSYM__TRY(devsym__issue(self.transport, &batch, route.stream));
    }
    return DEVSYM_OK;
}

static devsym_status transfer_windows(devsym__transport *transport, devsym__way way,
                                      devsym__route route, const devsym__copy_list *list,
                                      const devsym__ranges *windows) {
    transfer self = {transport, way, list};
    const bool uses_driver = !route.on_host && prefers_driver(transport, list);
    if (route.on_host || !(uses_driver || devsym__has_pinned_piece(transport, way, list))) {
        /* Chunks of the pageable buffer are too small for threads. */
        if (transport->staging.table) {
            devsym__wake_for(transport, list->size_bytes);
        } else if (list->size_bytes >= DEVSYM__MIN_THREADED_BYTES) {
            transport->threadable_bytes += list->size_bytes;
        }
        return devsym__pipe(transport, way, route, windows, handle_chunk, &self);
    }
    return devsym__wait_after(transport, route.stream,
                              copy_mixed(self, route, windows, uses_driver));
}

devsym_status devsym__transfer_list(devsym__transport *transport, devsym__way way,
                                    devsym__route route, const devsym__copy_list *list) {
    const devsym__segments *segments = route.segments;
    if (segments->count == 0 && !route.on_host) {
        return devsym__transport_wait(transport, route.stream);
    }
    const uint64_t start = route.on_host ? 0 : segments->items->offset;
    devsym__range window = {start, list->size_bytes - start};
    const devsym__ranges windows = devsym__one_range(&window);
    return transfer_windows(transport, way, route, list, &windows);
}

devsym_status devsym__fetch_to_staging(devsym__transport *transport, devsym__route route,
                                       uint64_t size_bytes, devsym_status (*meanwhile)(void *),
                                       void *argument) {
    const devsym__batch batch = devsym__staged_batch(
        transport, route.segments, 0, size_bytes, (uint64_t)transport->staging.bytes, DEVSYM__DOWN);
    const devsym_status status = devsym__issue(transport, &batch, route.stream);
    devsym__wake_for(transport, size_bytes);
    return devsym__wait_after(transport, route.stream,
                              status == DEVSYM_OK ? meanwhile(argument) : status);
}
