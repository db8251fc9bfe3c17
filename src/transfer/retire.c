/* The end of a symbol's life on the device. */
#include "transfer/schedule.h"
#include "transfer/send.h"
#include "transfer/transfer.h"

static bool needs_zeroing(const devsym__symbol *symbol) {
    const devsym__global *global = symbol->root->set->global;
    return global ? !symbol->is_unloaded && !devsym__has_shut_down(global)
                  : symbol->root->references > 1;
}

static devsym_status list_roots(devsym__symbols symbols, devsym__segments *segments,
                                devsym__cargo *cargo) {
    enum {
        VECTOR_BYTES = 16
    };
    uint64_t size_bytes = 0;
    for (size_t i = 0; i < symbols.count; i++) {
        const devsym__payload *root = symbols.items[i]->root;
        if (needs_zeroing(symbols.items[i])) {
            const uint64_t offset = devsym__align_like(size_bytes, root->device, VECTOR_BYTES);
            DEVSYM__TRY(
                DEVSYM__PUSH(segments, devsym__segment_of(root, offset, 0, root->size_bytes)));
            size_bytes = offset + root->size_bytes;
        }
    }
    DEVSYM__TRY(devsym__index_add(&cargo->zeros, 0, size_bytes));
    DEVSYM__TRY(devsym__add_window(&cargo->windows, 0, size_bytes));
    return devsym__cargo_seal(cargo);
}

devsym_status devsym__zero_roots(devsym__engine *engine, devsym__symbols symbols,
                                 devsym__pending *pending) {
    devsym__segments segments = {0};
    devsym__cargo cargo = {0};
    devsym_status status = list_roots(symbols, &segments, &cargo);
    if (status == DEVSYM_OK && (pending || segments.count > 0)) {
        status =
            devsym__send(engine, &(devsym__shipment){symbols, &segments, &cargo, NULL}, pending);
    }
    free(segments.items);
    devsym__cargo_destroy(&cargo);
    return status;
}

devsym_status devsym__zero_root(devsym__engine *engine, const devsym__symbol *symbol) {
    if (needs_zeroing(symbol)) {
        DEVSYM__TRY(devsym__device_zero(&engine->device, symbol->root->device,
                                        symbol->root->size_bytes, NULL));
    }
    return devsym__engine_wait(engine, NULL);
}

void devsym__let_go(devsym__engine *engine, devsym__symbol *symbol) {
    if (--symbol->holds > 0) {
        return;
    }
    devsym__forget_schedules(symbol);
    devsym__binding_drop(&engine->store, &symbol->binding);
    symbol->root->set->symbol = NULL;
    symbol->root->set->global = NULL;
    devsym__drop_payload(&engine->store, symbol->root);
    free(symbol->own_memory);
    free(symbol);
}
