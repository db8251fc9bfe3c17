/* The transfer calls: they resolve names and check state, and src/transfer does the rest. */
#include "api/call.h"

static devsym_status transfer(devsym_registry *registry, devsym__way way, const char *const *names,
                              size_t count, devsym__timing timing) {
    devsym__symbols symbols;
    DEVSYM__TRY(devsym__select_usual(registry, names, count, &symbols));
    for (size_t i = 0; i < symbols.count; i++) {
        DEVSYM__TRY(devsym__check_state(symbols.items[i], way == DEVSYM__DOWN));
        DEVSYM__TRY(devsym__need_host(symbols.items[i]));
    }
    DEVSYM__TRY(devsym__refuse_capture(&registry->engine.transport, timing.stream));
    if (way == DEVSYM__DOWN) {
        DEVSYM__TRY(devsym__check_launches(registry));
    }
    if (symbols.count == 0) {
        return DEVSYM_OK;
    }
    /* Until their references are dropped, deleted tensors would make the upload take new memory. */
    if (way == DEVSYM__UP && !timing.is_async && registry->unused) {
        DEVSYM__TRY(devsym__wait_for_device(registry, DEVSYM__INVALIDATES_CAPTURES));
    }
    DEVSYM__TRY(devsym__check_before(registry, symbols,
                                     way == DEVSYM__UP ? DEVSYM__TO_UPLOAD : DEVSYM__TO_USE,
                                     timing.is_async));
    const devsym_status status = way == DEVSYM__UP
                                     ? devsym__upload(&registry->engine, symbols, timing)
                                     : devsym__download(&registry->engine, symbols, timing);
    return devsym__blame(status, symbols.count == 1 ? symbols.items[0]->name : NULL);
}

static devsym_status transfer_call(devsym_registry *registry, devsym__way way,
                                   const char *const *names, size_t count, devsym__timing timing) {
    static const char *const verbs[2][2] = {
        [DEVSYM__UP] = {"upload", "upload_async"}, [DEVSYM__DOWN] = {"download", "download_async"}};
    devsym__call call;
    devsym__begin(&call, registry, verbs[way][false], names && count == 1 ? names[0] : NULL);
    devsym__announce_list(&call, verbs[way][timing.is_async], names, count);
    return DEVSYM__END(&call, transfer(registry, way, names, count, timing));
}

devsym_status devsym_upload_list(devsym_registry *registry, const char *const *names,
                                 size_t count) {
    return transfer_call(registry, DEVSYM__UP, names, count, (devsym__timing){false, NULL});
}

devsym_status devsym_download_list(devsym_registry *registry, const char *const *names,
                                   size_t count) {
    return transfer_call(registry, DEVSYM__DOWN, names, count, (devsym__timing){false, NULL});
}

devsym_status devsym_upload_async(devsym_registry *registry, const char *const *names, size_t count,
                                  devsym_stream stream) {
    return transfer_call(registry, DEVSYM__UP, names, count, (devsym__timing){true, stream});
}

devsym_status devsym_download_async(devsym_registry *registry, const char *const *names,
                                    size_t count, devsym_stream stream) {
    return transfer_call(registry, DEVSYM__DOWN, names, count, (devsym__timing){true, stream});
}

devsym_status devsym_upload(devsym_registry *registry, const char *name) {
    return devsym_upload_list(registry, &name, 1);
}

devsym_status devsym_download(devsym_registry *registry, const char *name) {
    return devsym_download_list(registry, &name, 1);
}

devsym_status devsym_upload_all(devsym_registry *registry) {
    return devsym_upload_list(registry, NULL, 0);
}

devsym_status devsym_download_all(devsym_registry *registry) {
    return devsym_download_list(registry, NULL, 0);
}

/* For a blocking call on a symbol's contents. */
static devsym_status check_contents(devsym_registry *registry, devsym__symbol *symbol) {
    DEVSYM__TRY(devsym__check_state(symbol, true));
    DEVSYM__TRY(devsym__refuse_capture(&registry->engine.transport, NULL));
    return devsym__check_before(registry, (devsym__symbols){&symbol, 1}, DEVSYM__TO_USE, false);
}

static devsym_status move_range(devsym_registry *registry, devsym__way way, devsym__symbol *symbol,
                                const void *host, size_t size_bytes) {
    DEVSYM__TRY(check_contents(registry, symbol));
    DEVSYM__TRY(devsym__need_host(symbol));
    if (way == DEVSYM__DOWN) {
        DEVSYM__TRY(devsym__check_launches(registry));
    }
    DEVSYM__TRY(DEVSYM__REQUIRE(host));
    return devsym__move_range(&registry->engine, way, symbol,
                              (devsym__range){(uint64_t)host, size_bytes});
}

static devsym_status range_call(devsym_registry *registry, devsym__way way, const char *name,
                                const void *host, size_t size_bytes) {
    devsym__call call;
    devsym__symbol *symbol = devsym__begin_on(
        &call, registry, way == DEVSYM__UP ? "upload_range" : "download_range", name);
    devsym__announce(&call);
    return DEVSYM__END(&call, move_range(registry, way, symbol, host, size_bytes));
}

devsym_status devsym_upload_range(devsym_registry *registry, const char *name, const void *host,
                                  size_t size_bytes) {
    return range_call(registry, DEVSYM__UP, name, host, size_bytes);
}

devsym_status devsym_download_range(devsym_registry *registry, const char *name, void *host,
                                    size_t size_bytes) {
    return range_call(registry, DEVSYM__DOWN, name, host, size_bytes);
}

static devsym_status download_copy(devsym_registry *registry, devsym__symbol *symbol, void **copy) {
    DEVSYM__TRY(check_contents(registry, symbol));
    DEVSYM__TRY(devsym__check_launches(registry));
    DEVSYM__TRY(DEVSYM__REQUIRE(copy));
    return devsym__download_copy(&registry->engine, symbol, copy);
}

devsym_status devsym_download_copy(devsym_registry *registry, const char *name, void **copy) {
    devsym__call call;
    devsym__symbol *symbol = devsym__begin_on(&call, registry, "download_copy", name);
    devsym__announce(&call);
    return DEVSYM__END(&call, download_copy(registry, symbol, copy));
}

static devsym_status swap_with(devsym_registry *registry, devsym__symbol *first, const char *name) {
    devsym__symbol *second = NULL;
    DEVSYM__TRY(check_contents(registry, first));
    DEVSYM__TRY(devsym__find(registry, name, &second));
    DEVSYM__TRY(devsym__check_state(second, true));
    DEVSYM__TRY(devsym__need_host(first));
    DEVSYM__TRY(devsym__need_host(second));
    return first == second ? DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT, "it is named twice")
                           : devsym__swap(&registry->engine, first, second);
}

devsym_status devsym_swap(devsym_registry *registry, const char *first, const char *second) {
    devsym__call call;
    devsym__symbol *symbol = devsym__begin_on(&call, registry, "swap", first);
    devsym__announce(&call);
    return DEVSYM__END(&call, swap_with(registry, symbol, second));
}

/* Freeing device memory waits for all kernels, so empty slabs stay for later calls. */
static devsym_status wait_for(devsym_registry *registry, devsym_stream stream) {
    devsym__engine *engine = &registry->engine;
    const uint64_t last_ticket = engine->transport.last_ticket;
    DEVSYM__TRY(devsym__refuse_capture(&engine->transport, stream));
    const devsym_status reached = devsym__reach_stream_end(registry, stream);
    const devsym_status delivered = devsym__deliver_stream(&engine->transport, stream, last_ticket);
    DEVSYM__TRY(delivered != DEVSYM_OK ? delivered : reached);
    return devsym__check_after_waiting(registry);
}

devsym_status devsym_wait(devsym_registry *registry, devsym_stream stream) {
    devsym__call call;
    devsym__begin(&call, registry, "wait", NULL);
    devsym__announce(&call);
    return DEVSYM__END(&call, wait_for(registry, stream));
}
