/* Starts and stops an engine, and orders the calls on a symbol. */
#include "transfer/engine.h"

#include "transport/pipe.h"

#include <stdatomic.h>

enum {
    KNOWN_PAGES = 4096,
    PAGE_BITS = 21,
    UPLOAD_SHIFT = 64 - PAGE_BITS
};

/* Asking the driver takes as long as recording fifty pointers, so an upload asks once for a page.
 */
static bool is_on_device(const void *argument, uint64_t address) {
    const devsym__engine *engine = argument;
    if (!engine->host_pages) {
        return false;
    }
    const uint64_t page = address >> PAGE_BITS, known = engine->upload << UPLOAD_SHIFT | page;
    _Atomic uint64_t *slot = &engine->host_pages[page % KNOWN_PAGES];
    if (atomic_load_explicit(slot, memory_order_relaxed) == known) {
        return false;
    }
    if (engine->device.backend->classify(address).kind == DEVSYM__MEMORY_DEVICE) {
        return true;
    }
    atomic_store_explicit(slot, known, memory_order_relaxed);
    return false;
}

devsym_status devsym__engine_start(devsym__engine *engine, const devsym_options *options) {
    engine->workers = engine->transport.workers = devsym__workers_create(options->max_threads);
    engine->pool.slabs.device = engine->transport.device = &engine->device;
    engine->transport.slabs = &engine->pool.slabs;
    engine->code.device = &engine->device;
    engine->tracing = (devsym__trace_options){
        .workers = engine->workers,
        .max_statements =
            options->max_pointers ? options->max_pointers : DEVSYM__DEFAULT_MAX_STATEMENTS,
        .device_bytes = engine->device.backend->total_bytes(),
        .uses_signals = !(options->flags & DEVSYM_FLAG_NO_SIGNALS),
        .is_parallel = options->flags & DEVSYM_FLAG_PARALLEL_DESCRIPTIONS,
        .is_on_device = is_on_device,
        .argument = engine};
    /* The host can read the host back end's device memory. */
    if (engine->device.backend->id == DEVSYM_BACKEND_CUDA &&
        !(engine->host_pages = devsym__allocate_zeroed(KNOWN_PAGES, sizeof *engine->host_pages))) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    return engine->workers ? devsym__transport_start(&engine->transport, options)
                           : DEVSYM_ERROR_NO_MEMORY;
}

void devsym__engine_forget(devsym__engine *engine) {
    for (size_t i = 0; i < DEVSYM__SELECTIONS; i++) {
        devsym__plan_destroy(&engine->plans[i]);
    }
    devsym__scratch_table_destroy(&engine->scratch);
    DEVSYM__CLEAR(&engine->parties);
    DEVSYM__CLEAR(&engine->party_symbols);
    DEVSYM__CLEAR(&engine->shapes);
    DEVSYM__CLEAR(&engine->unwritable);
}

void devsym__engine_stop(devsym__engine *engine) {
    if (engine->transport.device) {
        devsym__transport_stop(&engine->transport);
    }
    devsym__engine_forget(engine);
    devsym__code_cache_destroy(&engine->code);
    devsym__workers_destroy(engine->workers);
    free((void *)engine->host_pages);
    engine->workers = NULL;
    engine->host_pages = NULL;
    devsym__slabs_shrink(&engine->pool.slabs, 0);
}

devsym_status devsym__order_after_pending(devsym__engine *engine, devsym__symbols symbols,
                                          devsym_stream stream) {
    for (size_t i = 0; engine->transport.by_ticket && i < symbols.count; i++) {
        const uint64_t ticket = symbols.items[i]->last_ticket;
        if (i == 0 || symbols.items[i - 1]->last_ticket != ticket) {
            DEVSYM__TRY(devsym__order_after_ticket(&engine->transport, ticket, stream));
        }
    }
    return DEVSYM_OK;
}

devsym_status devsym__finish_earlier_work(devsym__engine *engine, devsym__symbols symbols) {
    DEVSYM__TRY(devsym__order_after_pending(engine, symbols, NULL));
    return devsym__transport_wait(&engine->transport, NULL);
}

devsym_status devsym__queue_for(devsym__engine *engine, devsym__pending *pending,
                                devsym__symbols symbols, devsym_status issued) {
    DEVSYM__TRY(devsym__pending_queue(&engine->transport, pending, issued));
    for (size_t i = 0; i < symbols.count; i++) {
        symbols.items[i]->last_ticket = pending->ticket;
    }
    return DEVSYM_OK;
}

devsym_status devsym__move_segments(devsym__engine *engine, devsym__way way,
                                    const devsym__segments *segments, uint64_t size_bytes,
                                    void *bytes, devsym_stream stream) {
    devsym__range whole = {0, size_bytes};
    const devsym__ranges windows = devsym__one_range(&whole);
    return devsym__pipe_image(&engine->transport, way,
                              (devsym__route){.segments = segments, .stream = stream}, &windows,
                              bytes);
}

devsym_status devsym__move_bytes(devsym__engine *engine, devsym__way way,
                                 const devsym__payload *payload, devsym__range device, void *bytes,
                                 devsym_stream stream) {
    devsym__segment segment = devsym__segment_of(payload, 0, device);
    return devsym__move_segments(engine, way, &(devsym__segments){&segment, 1, 1},
                                 device.size_bytes, bytes, stream);
}

devsym_status devsym__move_on_device(devsym__engine *engine, devsym__batch first,
                                     devsym__batch second) {
    devsym__transport *transport = &engine->transport;
    const devsym_status status = devsym__issue(transport, &first, NULL);
    return devsym__wait_after(
        transport, NULL, status == DEVSYM_OK ? devsym__issue(transport, &second, NULL) : status);
}

devsym_status devsym__copy_on_device(devsym__engine *engine, const devsym__segments *segments) {
    const devsym__batch batch = devsym__device_batch(segments, 0, DEVSYM__UP);
    return segments->count > 0 ? devsym__move_on_device(engine, batch, (devsym__batch){0})
                               : DEVSYM_OK;
}
