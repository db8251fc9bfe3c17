/* Traces the host before the upload does, and looks at each pointer before anything follows it. */
#include "base/bytes.h"
#include "diagnostics/checks.h"

typedef struct {
    devsym__engine *engine;
    bool has_found;
} pointer_check;

bool devsym__is_device_address(devsym__engine *engine, uint64_t address) {
    devsym__slabs *slabs = &engine->pool.slabs;
    const devsym__slab *slab = slabs->slabs.count ? devsym__slab_of(slabs, address) : NULL;
    return (slab && address - slab->start < slab->size_bytes) ||
           engine->device.backend->classify(address).kind == DEVSYM__MEMORY_DEVICE;
}

static devsym_status require_host_memory(void *argument, devsym__trace *trace, uint64_t field,
                                         const devsym__counts *counts) {
    pointer_check *self = argument;
    const devsym__statement *statement = devsym__latest_statement(trace);
    const bool is_followed = statement->kind <= DEVSYM__KIND_STRING &&
                             !devsym__is_scratch(statement) &&
                             (counts->room_bytes || !devsym__is_counted(statement));
    const uint64_t pointer = is_followed ? devsym__load_address(field) : 0;
    if (pointer && devsym__is_device_address(self->engine, pointer + counts->lead_bytes)) {
        self->has_found = true;
        return DEVSYM__FAIL_AT_LATEST(trace, DEVSYM_ERROR_DESCRIPTION,
                                      "is described as host memory, but %p is a device address; "
                                      "describe it with DEVSYM_FOREIGN, or use devsym_adopt",
                                      (void *)pointer);
    }
    return DEVSYM_OK;
}

static devsym_status check_roots(devsym__engine *engine, devsym__symbols symbols,
                                 const devsym__root *roots) {
    pointer_check self = {engine, false};
    devsym__discovery discovery = {.roots = roots,
                                   .count = symbols.count,
                                   .options = &engine->tracing,
                                   .inspect = require_host_memory,
                                   .inspect_argument = &self};
    devsym_status status = devsym__discover(&discovery);
    if (status == DEVSYM_OK) {
        status = devsym__check_element_sizes(symbols, &discovery);
        status = status == DEVSYM_OK ? devsym__check_undescribed(engine, &discovery) : status;
    } else if (!self.has_found && status != DEVSYM_ERROR_NO_MEMORY) {
        status = DEVSYM_OK;
    }
    devsym__discovery_destroy(&discovery);
    return status;
}

devsym_status devsym__check_host(devsym__engine *engine, devsym__symbols symbols) {
    for (size_t i = 0; i < symbols.count; i++) {
        const uint64_t host = devsym__host_of(symbols.items[i]);
        if (devsym__is_device_address(engine, host)) {
            return devsym__blame(DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT,
                                              "it was registered with %p as its host struct, "
                                              "which is a device address",
                                              (void *)host),
                                 symbols.items[i]->name);
        }
    }
    devsym__root *roots = devsym__allocate(symbols.count, sizeof *roots);
    if (!roots) {
        return DEVSYM_ERROR_NO_MEMORY;
    }
    for (size_t i = 0; i < symbols.count; i++) {
        roots[i] = devsym__root_of(symbols.items[i]);
    }
    const devsym_status status = check_roots(engine, symbols, roots);
    free(roots);
    return status;
}
