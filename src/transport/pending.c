/* The lists of pending work, and how it ends. */
#include "transport/pending.h"

#include <utlist.h>

static devsym_stream plain_handle(devsym_stream stream) {
    return stream == DEVSYM__LEGACY_STREAM ? NULL : stream;
}

static devsym__pending *find_ticket(const devsym__transport *transport, uint64_t ticket) {
    devsym__pending *pending = NULL;
    HASH_FIND(hh, transport->by_ticket, &ticket, sizeof ticket,
              pending); // NOLINT(clang-analyzer-*)
    return pending;
}

/* The record enters the table here, because queueing must not run out of memory. */
devsym_status devsym__pending_create(devsym__transport *transport, size_t size_bytes,
                                     devsym_stream stream, devsym__pending **created) {
    devsym__pending *pending = devsym__allocate_zeroed(1, size_bytes);
    DEVSYM__TRY(DEVSYM__NEED(pending));
    pending->stream = plain_handle(stream);
    pending->thread = pthread_self();
    transport->slabs->is_rounding = transport->call.is_async = true;
    pending->ticket = ++transport->last_ticket;
    // NOLINTNEXTLINE(clang-analyzer-*)
    HASH_ADD(hh, transport->by_ticket, ticket, sizeof pending->ticket, pending);
    if (!pending->hh.tbl) {
        free(pending);
        return DEVSYM_ERROR_NO_MEMORY;
    }
    const devsym_status status = devsym__device_take_event(transport->device, &pending->done);
    if (status != DEVSYM_OK) {
        devsym__pending_destroy(transport, pending);
        return status;
    }
    *created = pending;
    return DEVSYM_OK;
}

static void give_back(devsym__slabs *slabs, devsym__ranges *taken) {
    for (size_t i = 0; i < taken->count; i++) {
        devsym__slabs_give(slabs, taken->items[i].start, taken->items[i].size_bytes);
    }
    free(taken->items);
}

void devsym__pending_destroy(devsym__transport *transport, devsym__pending *pending) {
    HASH_DEL(transport->by_ticket, pending); // NOLINT(clang-analyzer-*)
    if (pending->dispose) {
        pending->dispose(pending);
    }
    give_back(transport->slabs, &pending->buffers);
    give_back(&transport->staging.queued, &pending->pinned);
    devsym__device_give_event(transport->device, pending->done);
    free(pending);
}

static devsym_status take(devsym__slabs *slabs, devsym__ranges *taken, uint64_t size_bytes,
                          uint64_t *address) {
    enum {
        ALIGNMENT = 256
    };
    size_bytes = devsym__align(size_bytes + 1, ALIGNMENT);
    DEVSYM__TRY(DEVSYM__RESERVE(taken, 1));
    DEVSYM__TRY(devsym__slabs_take(slabs, size_bytes, ALIGNMENT, address));
    taken->items[taken->count++] = (devsym__range){*address, size_bytes};
    return DEVSYM_OK;
}

devsym_status devsym__pending_buffer(devsym__transport *transport, devsym__pending *pending,
                                     uint64_t size_bytes, uint64_t *address) {
    return take(transport->slabs, &pending->buffers, size_bytes, address);
}

uint64_t devsym__pending_pinned(devsym__transport *transport, devsym__pending *pending,
                                uint64_t size_bytes) {
    devsym__staging *staging = &transport->staging;
    uint64_t address = 0;
    staging->queued.max_bytes = staging->cap_bytes - staging->held_bytes;
    devsym_status status;
    DEVSYM__QUIETLY(status = take(&staging->queued, &pending->pinned, size_bytes, &address));
    return status == DEVSYM_OK ? address : 0;
}

bool devsym__is_unfinished(const devsym__transport *transport, uint64_t ticket) {
    const devsym__pending *pending = find_ticket(transport, ticket);
    return pending && !transport->device->backend->has_happened(pending->done);
}

devsym_status devsym__order_after_ticket(devsym__transport *transport, uint64_t ticket,
                                         devsym_stream stream) {
    const devsym__pending *earlier = find_ticket(transport, ticket);
    return earlier ? transport->device->backend->order_after_event(stream, earlier->done)
                   : DEVSYM_OK;
}

static devsym__pending **list_of(devsym__transport *transport, const devsym__pending *pending) {
    return pending->deliver ? &transport->awaited : &transport->unawaited;
}

devsym_status devsym__pending_queue(devsym__transport *transport, devsym__pending *pending,
                                    devsym_status issued) {
    const devsym_status status =
        issued == DEVSYM_OK
            ? transport->device->backend->record_event(pending->done, pending->stream)
            : issued;
    if (status != DEVSYM_OK) {
        return devsym__wait_after(transport, pending->stream, status);
    }
    devsym__pending **list = list_of(transport, pending);
    DL_APPEND(*list, pending);
    return DEVSYM_OK;
}

void devsym__retire(devsym__transport *transport, devsym__pending *pending) {
    devsym__pending **list = list_of(transport, pending);
    DL_DELETE(*list, pending); // NOLINT(clang-analyzer-core.NullDereference)
    devsym__pending_destroy(transport, pending);
}

void devsym__retire_finished(devsym__transport *transport) {
    /* Work mostly finishes in order, so a long queue is not worth asking about to its end. */
    enum {
        MAX_UNFINISHED = 8
    };
    size_t unfinished = 0;
    for (devsym__pending *pending = transport->unawaited, *next;
         pending && unfinished < MAX_UNFINISHED; pending = next) {
        next = pending->next;
        if (transport->device->backend->has_happened(pending->done)) {
            devsym__retire(transport, pending);
        } else {
            unfinished++;
        }
    }
}

/* Returns false if it stopped for lack of memory. */
static bool deliver_list(devsym__transport *transport, devsym__pending *first, devsym_stream stream,
                         uint64_t last_ticket, devsym_status *first_error) {
    for (devsym__pending *pending = first, *next; pending && pending->ticket <= last_ticket;
         pending = next) {
        next = pending->next;
        if (pending->stream != plain_handle(stream) ||
            (stream == DEVSYM__PER_THREAD_STREAM &&
             !pthread_equal(pending->thread, pthread_self()))) {
            continue;
        }
        /* Done already, unless the handle belonged to a stream that has since been destroyed. */
        devsym_status status = transport->device->backend->wait_for_event(pending->done);
        if (status == DEVSYM_OK && pending->deliver) {
            status = pending->deliver(pending);
        }
        if (status != DEVSYM_OK && *first_error == DEVSYM_OK) {
            *first_error = status;
            devsym__hold_cause(true);
        }
        if (status == DEVSYM_ERROR_NO_MEMORY) {
            return false; /* it has written nothing, so a later wait can go on from here */
        }
        devsym__retire(transport, pending);
    }
    return true;
}

devsym_status devsym__deliver_stream(devsym__transport *transport, devsym_stream stream,
                                     uint64_t last_ticket) {
    devsym_status first_error = DEVSYM_OK;
    transport->call.is_async = true;
    if (deliver_list(transport, transport->awaited, stream, last_ticket, &first_error)) {
        (void)deliver_list(transport, transport->unawaited, stream, last_ticket, &first_error);
    }
    if (first_error != DEVSYM_OK) {
        devsym__hold_cause(false);
    }
    return first_error;
}

void devsym__drop_pending(devsym__transport *transport) {
    while (transport->awaited || transport->unawaited) {
        // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): retiring unlinks it
        devsym__retire(transport, transport->awaited ? transport->awaited : transport->unawaited);
    }
}
