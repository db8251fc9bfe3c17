#include "transfer/engine.h"

#define DEFAULT_MAX_LINKS ((uint64_t)1 << 26)

devsym_status devsym__engine_start(devsym__engine *engine, const devsym_options *options) {
    engine->store.slabs.device = &engine->device;
    engine->max_links = options->max_pointers ? options->max_pointers : DEFAULT_MAX_LINKS;
    engine->workers = devsym__workers_create(options->max_threads);
    engine->store.workers = engine->workers;
    if (!engine->workers) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    /* Loading may wait for running kernels, so it cannot be left to an asynchronous call. On a GPU
     * that has no code in the library, copies do the kernel's work. */
    if (!(options->flags & DEVSYM_FLAG_COPIES_ONLY) &&
        devsym__device_has_kernel(&engine->device, &devsym__move_kernel)) {
        const devsym_status status = devsym__device_load(&engine->device, &devsym__move_kernel);
        if (status == DEVSYM_ERROR_NO_MEMORY) {
            return status;
        }
        engine->uses_kernel = status == DEVSYM_OK;
    }
    return devsym__staging_open(&engine->staging, &engine->device,
                                options->staging_bytes ? options->staging_bytes
                                                       : DEVSYM__DEFAULT_STAGING_BYTES);
}

void devsym__engine_stop(devsym__engine *engine) {
    if (engine->side_stream && !engine->device.is_lost) {
        engine->device.backend->destroy_stream(engine->side_stream);
    }
    devsym__workers_destroy(engine->workers);
    devsym__staging_close(&engine->staging, &engine->device);
    devsym__slabs_shrink(&engine->store.slabs, 0);
}

devsym_status devsym__engine_wait(devsym__engine *engine, devsym_stream stream) {
    engine->staging.table_used = 0;
    return engine->device.backend->wait_for_stream(stream);
}

devsym_status devsym__side_stream(devsym__engine *engine, devsym_stream *stream) {
    if (!engine->side_stream) {
        DEVSYM__TRY(engine->device.backend->create_stream(&engine->side_stream));
    }
    *stream = engine->side_stream;
    return DEVSYM_OK;
}

devsym_status devsym__refuse_capture(devsym__engine *engine, devsym_stream stream) {
    bool is_capturing = false;
    DEVSYM__TRY(engine->device.backend->is_capturing(stream, &is_capturing));
    if (is_capturing) {
        return DEVSYM__FAIL(DEVSYM_ERROR_STATE,
                            "%s is capturing a graph, which cannot hold a devsym call; make the "
                            "call before the capture or between launches of the graph",
                            stream ? "the stream" : "a stream that the default stream waits for");
    }
    return DEVSYM_OK;
}

void devsym__abandon_stream(devsym__engine *engine, devsym_stream stream) {
    devsym__hold_cause(true);
    (void)devsym__engine_wait(engine, stream);
    devsym__hold_cause(false);
}
