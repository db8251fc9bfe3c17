/* Starts and stops a transport, and looks after its streams. */
#include "transport/transport.h"

#include "kernels/scratch.h"

#include <stdio.h>

devsym_status devsym__transport_start(devsym__transport *transport, const devsym_options *options) {
    transport->is_copies_only = options->flags & DEVSYM_FLAG_COPIES_ONLY;
    return devsym__staging_open(&transport->staging, transport->device,
                                options->staging_bytes ? options->staging_bytes
                                                       : DEVSYM__DEFAULT_STAGING_BYTES);
}

/* Fails only for lack of memory, which may pass. */
static devsym_status load_kernels(devsym__transport *transport) {
    const devsym__kernel *const kernels[] = {&devsym__move_kernel, &devsym__resolve_kernel,
                                             &devsym__swap_kernel};
    if (transport->uses_kernel || transport->is_copies_only || transport->kernel_failure[0]) {
        return DEVSYM_OK;
    }
    devsym_status status = DEVSYM_OK;
    for (size_t i = 0; i < sizeof kernels / sizeof(devsym__kernel *) && status == DEVSYM_OK; i++) {
        status = devsym__device_load(transport->device, kernels[i]);
    }
    transport->uses_kernel = status == DEVSYM_OK;
    if (status == DEVSYM_OK || status == DEVSYM_ERROR_NO_MEMORY) {
        return status;
    }
    (void)snprintf(transport->kernel_failure, sizeof transport->kernel_failure, "%s",
                   devsym__cause());
    return DEVSYM_OK;
}

void devsym__want_kernels(devsym__transport *transport) {
    if (!transport->call.is_async && !devsym__is_cause_held()) {
        (void)load_kernels(transport);
    }
}

void devsym__want_move_kernel(devsym__transport *transport) {
    if (!transport->call.is_async) {
        devsym__want_kernels(transport);
        DEVSYM__QUIETLY(devsym__staging_pin(&transport->staging, transport->device));
    }
}

void devsym__expect_segments(devsym__transport *transport, size_t segment_count) {
    if (segment_count >= DEVSYM__MIN_KERNEL_SEGMENTS) {
        devsym__want_move_kernel(transport);
    }
}

void devsym__expect_transfer(devsym__transport *transport, devsym__way way, size_t segment_count,
                             uint64_t wanted_bytes, uint64_t debt_bytes) {
    if (!transport->staging.table) {
        debt_bytes += segment_count * (way == DEVSYM__DOWN      ? DEVSYM__PAGEABLE_DOWNLOAD_BYTES
                                       : transport->uses_kernel ? DEVSYM__BATCHED_COPY_BYTES
                                                                : 0);
        /* Pageable copies may wait for the program's streams. */
        debt_bytes += devsym__uses_streams(transport) ? DEVSYM__MIN_PINNING_DEBT_BYTES : 0;
    }
    devsym__expect_segments(transport, segment_count);
    devsym__staging_expect(&transport->staging, transport->device, wanted_bytes, debt_bytes);
}

devsym_status devsym__transport_prepare(devsym__transport *transport) {
    devsym__staging *staging = &transport->staging;
    DEVSYM__TRY(load_kernels(transport));
    DEVSYM__TRY(devsym__staging_pin(staging, transport->device));
    devsym__staging_expect(staging, transport->device, 0, 0);
    if (staging->queued.reserved_bytes == 0) {
        uint64_t address = 0;
        DEVSYM__TRY(devsym__slabs_take(&staging->queued, 1, 1, &address));
        devsym__slabs_give(&staging->queued, address, 1);
    }
    transport->threadable_bytes += DEVSYM__MIN_THREAD_START_BYTES;
    devsym__workers_wake(transport->workers, SIZE_MAX);
    return DEVSYM_OK;
}

void devsym__transport_stop(devsym__transport *transport) {
    if (transport->side_stream && !transport->device->is_lost) {
        transport->device->backend->destroy_stream(transport->side_stream);
    }
    devsym__staging_close(&transport->staging, transport->device);
}

devsym_status devsym__transport_wait(devsym__transport *transport, devsym_stream stream) {
    transport->staging.table_used = 0;
    const devsym__backend *backend = transport->device->backend;
    const uint64_t calls_at_batch = transport->call.calls_at_batch;
    transport->call.calls_at_batch = 0;
    transport->call.has_waited |= !stream;
    if (calls_at_batch > 0) {
        DEVSYM__TRY(backend->wait_for_stream(backend->batch_stream));
    }
    /* A batch follows all that the default stream had before it. */
    return !stream && calls_at_batch > 0 && calls_at_batch == transport->device->calls
               ? DEVSYM_OK
               : backend->wait_for_stream(stream);
}

devsym_status devsym__side_stream(devsym__transport *transport, devsym_stream *stream) {
    if (!transport->side_stream) {
        DEVSYM__TRY(transport->device->backend->create_stream(&transport->side_stream));
    }
    *stream = transport->side_stream;
    return DEVSYM_OK;
}

devsym_status devsym__refuse_capture(devsym__transport *transport, devsym_stream stream) {
    bool is_capturing = false;
    DEVSYM__TRY(transport->device->backend->is_capturing(stream, &is_capturing));
    if (is_capturing) {
        return DEVSYM__FAIL(DEVSYM_ERROR_STATE,
                            "%s is capturing a graph, which cannot hold a devsym call; make the "
                            "call before the capture or between launches of the graph",
                            stream ? "the stream" : "a stream that the default stream waits for");
    }
    return DEVSYM_OK;
}

devsym_status devsym__wait_after(devsym__transport *transport, devsym_stream stream,
                                 devsym_status status) {
    if (status == DEVSYM_OK) {
        return devsym__transport_wait(transport, stream);
    }
    DEVSYM__QUIETLY(devsym__transport_wait(transport, stream));
    return status;
}
