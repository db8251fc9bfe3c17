/* Starts and stops an engine, and orders the calls on a symbol. */
#include "sync/engine.h"

static bool is_cuda_address(uint64_t address) {
    return devsym__cuda_backend.classify(address).kind == DEVSYM__MEMORY_DEVICE;
}

devsym_status devsym__engine_start(devsym__engine *engine, const devsym_options *options) {
    engine->workers = devsym__workers_create(options->max_threads);
    engine->pool.slabs.device = engine->transport.device = &engine->device;
    engine->pool.workers = engine->transport.workers = engine->workers;
    engine->transport.slabs = &engine->pool.slabs;
    /* Each edge may add a block, and the largest block number means none. */
    const uint64_t max_edges = options->max_pointers
                                   ? devsym__min(options->max_pointers, DEVSYM__NO_BLOCK - 1)
                                   : DEVSYM__DEFAULT_MAX_EDGES;
    engine->tracing = (devsym__trace_options){
        engine->workers,
        max_edges,
        devsym__min(engine->device.backend->total_bytes(), DEVSYM__MAX_BLOCK_BYTES),
        options->flags & DEVSYM_FLAG_PARALLEL_DESCRIPTIONS,
        !(options->flags & DEVSYM_FLAG_NO_SIGNALS),
        engine->device.backend->id == DEVSYM_BACKEND_CUDA ? is_cuda_address : NULL,
        devsym__translate_code,
        &engine->code};
    engine->code.device = &engine->device;
    return engine->workers ? devsym__transport_start(&engine->transport, options)
                           : DEVSYM_ERROR_NO_MEMORY;
}

devsym_status devsym__engine_prepare(devsym__engine *engine) {
    return devsym__transport_prepare(&engine->transport);
}

void devsym__engine_stop(devsym__engine *engine) {
    if (engine->transport.device) {
        devsym__transport_stop(&engine->transport);
    }
    devsym__code_cache_destroy(&engine->code);
    devsym__workers_destroy(engine->workers);
    engine->workers = engine->pool.workers = NULL;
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
