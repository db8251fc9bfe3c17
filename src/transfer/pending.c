#include "transfer/pending.h"

#include <utlist.h>

/* cudaStreamLegacy and cudaStreamPerThread. */
#define LEGACY_STREAM ((devsym_stream)1)
#define PER_THREAD_STREAM ((devsym_stream)2)

static devsym_stream plain_handle(devsym_stream stream) {
    return stream == LEGACY_STREAM ? NULL : stream;
}

devsym_status devsym__pending_create(devsym__engine *engine, size_t size_bytes,
                                     devsym_stream stream, devsym__pending **created) {
    devsym__pending *pending = devsym__allocate_zeroed(1, size_bytes);
    if (!pending) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    const devsym_status status = devsym__device_take_event(&engine->device, &pending->done);
    if (status != DEVSYM_OK) {
        free(pending);
        return status;
    }
    pending->stream = plain_handle(stream);
    pending->thread = pthread_self();
    *created = pending;
    return DEVSYM_OK;
}

void devsym__pending_destroy(devsym__engine *engine, devsym__pending *pending) {
    if (pending->dispose) {
        pending->dispose(engine, pending);
    }
    for (size_t i = 0; i < pending->buffers.count; i++) {
        devsym__slabs_give(&engine->store.slabs, pending->buffers.items[i].start,
                           pending->buffers.items[i].size_bytes);
    }
    devsym__device_give_event(&engine->device, pending->done);
    free(pending->buffers.items);
    free(pending);
}

devsym_status devsym__pending_buffer(devsym__engine *engine, devsym__pending *pending,
                                     uint64_t size_bytes, uint64_t *address) {
    enum {
        ALIGNMENT = 256
    };
    size_bytes = devsym__align(size_bytes + 1, ALIGNMENT);
    DEVSYM__TRY(DEVSYM__RESERVE(&pending->buffers, 1));
    DEVSYM__TRY(devsym__slabs_take(&engine->store.slabs, size_bytes, ALIGNMENT, address));
    pending->buffers.items[pending->buffers.count++] = (devsym__range){*address, size_bytes};
    return DEVSYM_OK;
}

devsym_status devsym__pending_prepare(devsym__engine *engine, devsym__pending *pending,
                                      devsym__batch *batch) {
    const size_t table_size = devsym__table_size(engine, batch);
    if (table_size == 0) {
        return DEVSYM_OK;
    }
    devsym__entry whole = {0, table_size * sizeof(devsym__move)};
    devsym__segment segment = {.size_bytes = whole.value};
    const devsym__index windows = devsym__one_range(&whole);
    devsym__route route = {&(devsym__segments){&segment, 1, 1}, NULL};
    DEVSYM__TRY(devsym__side_stream(engine, &route.stream));
    DEVSYM__TRY(devsym__pending_buffer(engine, pending, whole.value, &segment.device));
    devsym__move *table = devsym__allocate(table_size, sizeof *table);
    if (!table) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    devsym__write_table(batch, table, table_size);
    const devsym_status status = devsym__pipe_image(engine, DEVSYM__INWARD, route, &windows, table);
    free(table);
    batch->table = segment.device;
    return status;
}

static const devsym__pending *find_ticket(const devsym__engine *engine, uint64_t ticket) {
    if (ticket < engine->pending->ticket) {
        return NULL;
    }
    const devsym__pending *pending = engine->pending->prev; /* the newest */
    while (pending->ticket > ticket) {
        pending = pending->prev;
    }
    return pending->ticket == ticket ? pending : NULL;
}

devsym_status devsym__order_after_pending(devsym__engine *engine, devsym__symbols symbols,
                                          devsym_stream stream) {
    for (size_t i = 0; engine->pending && i < symbols.count; i++) {
        const uint64_t ticket = symbols.items[i]->last_ticket;
        const bool is_repeat = i > 0 && symbols.items[i - 1]->last_ticket == ticket;
        const devsym__pending *earlier = is_repeat ? NULL : find_ticket(engine, ticket);
        if (earlier) {
            DEVSYM__TRY(engine->device.backend->order_after_event(stream, earlier->done));
        }
    }
    return DEVSYM_OK;
}

devsym_status devsym__pending_queue(devsym__engine *engine, devsym__pending *pending,
                                    devsym__symbols symbols, devsym_status issued) {
    const devsym_status status =
        issued == DEVSYM_OK ? engine->device.backend->record_event(pending->done, pending->stream)
                            : issued;
    if (status != DEVSYM_OK) {
        devsym__abandon_stream(engine, pending->stream);
        return status;
    }
    pending->ticket = ++engine->last_ticket;
    DL_APPEND(engine->pending, pending);
    for (size_t i = 0; i < symbols.count; i++) {
        symbols.items[i]->last_ticket = pending->ticket;
    }
    return DEVSYM_OK;
}

static void retire(devsym__engine *engine, devsym__pending *pending) {
    DL_DELETE(engine->pending, pending); // NOLINT(clang-analyzer-core.NullDereference)
    devsym__pending_destroy(engine, pending);
}

void devsym__retire_finished(devsym__engine *engine) {
    /* Work mostly finishes in order, so a long queue is not worth asking about to its end. */
    enum {
        MOST_UNFINISHED = 8
    };
    size_t unfinished = 0;
    for (devsym__pending *pending = engine->pending, *next; pending && unfinished < MOST_UNFINISHED;
         pending = next) {
        next = pending->next;
        if (pending->deliver) {
            continue;
        }
        if (engine->device.backend->has_happened(pending->done)) {
            retire(engine, pending);
        } else {
            unfinished++;
        }
    }
}

devsym_status devsym__deliver_stream(devsym__engine *engine, devsym_stream stream,
                                     uint64_t last_ticket) {
    devsym_status first_error = DEVSYM_OK;
    for (devsym__pending *pending = engine->pending, *next;
         pending && pending->ticket <= last_ticket; pending = next) {
        next = pending->next;
        if (pending->stream != plain_handle(stream) ||
            (stream == PER_THREAD_STREAM && !pthread_equal(pending->thread, pthread_self()))) {
            continue;
        }
        /* Done already, unless the handle belonged to a stream that has since been destroyed. */
        devsym_status status = engine->device.backend->wait_for_event(pending->done);
        if (status == DEVSYM_OK && pending->deliver) {
            status = pending->deliver(engine, pending);
        }
        if (status != DEVSYM_OK && first_error == DEVSYM_OK) {
            first_error = status;
            devsym__hold_cause(true);
        }
        if (status == DEVSYM_ERROR_NO_MEMORY) {
            break; /* it has written nothing, so a later wait can go on from here */
        }
        retire(engine, pending);
    }
    if (first_error != DEVSYM_OK) {
        devsym__hold_cause(false);
    }
    return first_error;
}

void devsym__drop_pending(devsym__engine *engine) {
    while (engine->pending) {
        retire(engine, engine->pending); // NOLINT(clang-analyzer-unix.Malloc): retire unlinks it
    }
}
