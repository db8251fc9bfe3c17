/* Starts and stops a transport, and looks after its streams. */
#include "transport/transport.h"

devsym_status devsym__transport_start(devsym__transport *transport, const devsym_options *options) {
    /* Loading may wait for running kernels, so it cannot be left to an asynchronous call. On a GPU
     * that has no code in the library, copies do the kernel's work. */
    if (!(options->flags & DEVSYM_FLAG_COPIES_ONLY) &&
        devsym__device_has_kernel(transport->device, &devsym__move_kernel)) {
        const devsym_status status = devsym__device_load(transport->device, &devsym__move_kernel);
        if (status == DEVSYM_ERROR_NO_MEMORY) {
            return status;
        }
        transport->uses_kernel = status == DEVSYM_OK;
    }
    return devsym__staging_open(&transport->staging, transport->device,
                                options->staging_bytes ? options->staging_bytes
                                                       : DEVSYM__DEFAULT_STAGING_BYTES);
}

devsym_status devsym__transport_prepare(devsym__transport *transport) {
    (void)transport;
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
    return transport->device->backend->wait_for_stream(stream);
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

void devsym__abandon_stream(devsym__transport *transport, devsym_stream stream) {
    devsym__hold_cause(true);
    (void)devsym__transport_wait(transport, stream);
    devsym__hold_cause(false);
}
