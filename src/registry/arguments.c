/* Device addresses and values, for kernels that take their data as arguments. */
#include "base/bytes.h"
#include "registry/registry.h"
#include "store/host_shape.h"

/* These calls move nothing, so a pending download is no obstacle. */
static devsym_status require_contents(const devsym__symbol *symbol) {
    return symbol->awaits_delivery && !symbol->is_unloaded ? DEVSYM_OK
                                                           : devsym__check_state(symbol, true);
}

static devsym_status find_pointer(devsym__symbol *symbol, const void *host, void **device) {
    DEVSYM__TRY(DEVSYM__REQUIRE(device));
    DEVSYM__TRY(require_contents(symbol));
    if (!host) {
        *device = (void *)symbol->root->device;
        return DEVSYM_OK;
    }
    DEVSYM__TRY(devsym__build_lookup(symbol));
    const devsym__payload *payload = devsym__payload_at(symbol, (uint64_t)host, 0);
    if (!payload) {
        return DEVSYM__FAIL(
            DEVSYM_ERROR_ARGUMENT,
            "%p does not lie in its struct or in one of its arrays, as they were at "
            "the last transfer",
            host);
    }
    *device = (void *)devsym__device_address(payload, (uint64_t)host);
    return DEVSYM_OK;
}

devsym_status devsym_device_pointer(devsym_registry *registry, const char *name, const void *host,
                                    void **device) {
    devsym__call call;
    devsym__symbol *symbol = NULL;
    devsym_status status = devsym__begin_on(&call, registry, name, &symbol);
    if (status == DEVSYM_OK) {
        status = find_pointer(symbol, host, device);
    }
    return devsym__end(&call, status, "device_pointer", name);
}

static void write_value(const devsym__symbol *symbol, char *value) {
    const devsym__binding *binding = &symbol->binding;
    const uint64_t host = symbol->root->host, size_bytes = symbol->type->size_bytes;
    memcpy(value, (const void *)host, size_bytes);
    const devsym__fields *opaque = symbol->root->opaque;
    for (size_t i = 0; opaque && i < opaque->count; i++) {
        if (opaque->items[i].offset < size_bytes) {
            memset(value + opaque->items[i].offset, 0, opaque->items[i].size_bytes);
        }
    }
    for (size_t i = 0; i < binding->lookup->root_links.count; i++) {
        const devsym__pair field = binding->lookup->root_links.items[i];
        const devsym__link *link = &binding->shape.links[field.value];
        if (field.key - host >= size_bytes) {
            continue; /* in a flexible member */
        }
        if (devsym__is_relocated(link)) {
            devsym__store_address((uint64_t)value + (field.key - host),
                                  devsym__device_value_of(binding, field.value));
        } else {
            memset(value + (field.key - host), 0, devsym__opaque_bytes(link));
        }
    }
}

static devsym_status make_value(devsym__engine *engine, devsym__symbol *symbol, void *value,
                                size_t size_bytes) {
    DEVSYM__TRY(DEVSYM__REQUIRE(value));
    DEVSYM__TRY(require_contents(symbol));
    if (size_bytes != symbol->type->size_bytes) {
        return DEVSYM__FAIL(DEVSYM_ERROR_TYPE, "the size of %s is %zu bytes, not %zu",
                            symbol->type->name, symbol->type->size_bytes, size_bytes);
    }
    if ((uint64_t)value < symbol->root->host + size_bytes &&
        symbol->root->host < (uint64_t)value + size_bytes) {
        return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT,
                            "`value` is the host struct itself, which must "
                            "keep its host addresses; pass another variable");
    }
    DEVSYM__TRY(devsym__require_host_shape(&engine->store, symbol, DEVSYM__QUICK_CHECK_LINKS,
                                           engine->max_edges));
    DEVSYM__TRY(devsym__build_lookup(symbol));
    write_value(symbol, value);
    return DEVSYM_OK;
}

devsym_status devsym_device_value(devsym_registry *registry, const char *name, void *value,
                                  size_t size_bytes) {
    devsym__call call;
    devsym__symbol *symbol = NULL;
    devsym_status status = devsym__begin_on(&call, registry, name, &symbol);
    if (status == DEVSYM_OK) {
        status = make_value(&registry->engine, symbol, value, size_bytes);
    }
    return devsym__end(&call, status, "device_value", name);
}
