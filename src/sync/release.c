/* The end of a symbol's life on the device. */
#include "sync/plan.h"
#include "sync/send.h"
#include "sync/sync.h"

/* A global that devsym never wrote still has the program's own value. */
static bool needs_zeroing(const devsym__symbol *symbol) {
    const devsym__global *global = symbol->root->variable.global;
    return global ? (symbol->was_written || symbol->is_stale) && !symbol->is_unloaded &&
                        !devsym__has_shut_down(global)
                  : symbol->root->references > 1;
}

static devsym__range struct_of(const devsym__symbol *symbol) {
    return (devsym__range){symbol->root->place.device, symbol->root->block.size_bytes};
}

static devsym_status list_roots(devsym__symbols symbols, devsym__segments *segments,
                                devsym__copy_list *list) {
    enum {
        VECTOR_BYTES = 16
    };
    uint64_t size_bytes = 0;
    for (size_t i = 0; i < symbols.count; i++) {
        const devsym__range device = struct_of(symbols.items[i]);
        if (needs_zeroing(symbols.items[i])) {
            const uint64_t offset = devsym__align_like(size_bytes, device.start, VECTOR_BYTES);
            DEVSYM__TRY(
                DEVSYM__PUSH(segments, devsym__segment_of(symbols.items[i]->root, offset, device)));
            size_bytes = offset + device.size_bytes;
        }
    }
    DEVSYM__TRY(devsym__add_range(&list->zeros, 0, size_bytes));
    DEVSYM__TRY(devsym__add_range(&list->windows, 0, size_bytes));
    return devsym__copy_list_seal(list);
}

devsym_status devsym__zero_roots(devsym__engine *engine, devsym__symbols symbols,
                                 devsym__pending *pending) {
    devsym__segments segments = {0};
    devsym__copy_list list = {0};
    devsym_status status = list_roots(symbols, &segments, &list);
    if (status == DEVSYM_OK && (pending || segments.count > 0)) {
        status = devsym__send(engine, &(devsym__sending){symbols, &segments, &list, NULL, NULL},
                              pending);
    }
    free(segments.items);
    devsym__copy_list_destroy(&list);
    return status;
}

devsym_status devsym__zero_root(devsym__engine *engine, const devsym__symbol *symbol) {
    if (needs_zeroing(symbol)) {
        const devsym__range device = struct_of(symbol);
        DEVSYM__TRY(devsym__device_zero(&engine->device, device.start, device.size_bytes, NULL));
    }
    return devsym__transport_wait(&engine->transport, NULL);
}

void devsym__let_go(devsym__engine *engine, devsym__symbol *symbol) {
    if (--symbol->holds > 0) {
        return;
    }
    devsym__forget_plans(symbol);
    devsym__mapping_drop(&engine->pool, &symbol->mapping);
    symbol->root->symbol = NULL;
    symbol->root->variable.global = NULL;
    devsym__drop_payload(&engine->pool, symbol->root);
    free(symbol->own_memory);
    free(symbol);
}
