/* Traces the host before the upload does, and looks at each pointer before anything follows it. */
#include "diagnostics/checks.h"

#include <string.h>

typedef struct {
    devsym__engine *engine;
    bool has_found;
} pointer_check;

bool devsym__is_device_address(devsym__engine *engine, uint64_t address) {
    devsym__slabs *slabs = &engine->store.slabs;
    const devsym__slab *slab = slabs->slabs.count ? devsym__slab_of(slabs, address) : NULL;
    return (slab && address - slab->start < slab->size_bytes) ||
           engine->device.backend->classify(address).kind == DEVSYM__MEMORY_DEVICE;
}

static devsym_status admit_host_memory(void *argument, devsym__trace *trace, devsym__link *link,
                                       bool *may_follow) {
    pointer_check *self = argument;
    (void)may_follow;
    devsym__load_value(link);
    if (!(link->flags & DEVSYM__LINK_HAS_VALUE) || !link->value ||
        link->kind == DEVSYM__KIND_VIEW) {
        return DEVSYM_OK;
    }
    if (devsym__is_device_address(self->engine,
                                  link->value + devsym__lead_bytes(trace->details.items, link))) {
        self->has_found = true;
        return DEVSYM__FAIL_AT_LATEST(trace, DEVSYM_ERROR_DESCRIPTION,
                                      "is described as host memory, but %p is a device address; "
                                      "describe it with DEVSYM_FOREIGN, or use devsym_adopt",
                                      (void *)link->value);
    }
    if (link->kind == DEVSYM__KIND_STRING) {
        link->count = (int64_t)strlen((const char *)link->value) + 1;
    }
    return DEVSYM_OK;
}

static devsym_status check_traced(devsym__engine *engine, devsym__symbols symbols,
                                  devsym__trace *trace) {
    pointer_check self = {engine, false};
    trace->admit = admit_host_memory;
    trace->admit_argument = &self;
    const devsym_status status = devsym__trace_run(trace);
    trace->admit_argument = NULL;
    if (status != DEVSYM_OK) {
        return self.has_found || status == DEVSYM_ERROR_NO_MEMORY ? status : DEVSYM_OK;
    }
    DEVSYM__TRY(devsym__check_element_sizes(symbols, trace));
    return devsym__check_undescribed(engine, trace);
}

devsym_status devsym__check_host(devsym__engine *engine, devsym__symbols symbols) {
    for (size_t i = 0; i < symbols.count; i++) {
        const uint64_t host = symbols.items[i]->root->host;
        if (devsym__is_device_address(engine, host)) {
            return devsym__blame(DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT,
                                              "it was registered with %p as its host struct, "
                                              "which is a device address",
                                              (void *)host),
                                 symbols.items[i]->name);
        }
    }
    devsym__trace trace;
    devsym_status status = devsym__trace_symbols(&trace, symbols, engine->max_edges);
    if (status == DEVSYM_OK) {
        status = check_traced(engine, symbols, &trace);
    }
    devsym__trace_destroy(&trace);
    return status;
}
