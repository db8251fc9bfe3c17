/* Device addresses and values, for kernels that take their data as arguments, and raw reads. */
#include "api/call.h"

/* These calls move nothing, so a pending download is no obstacle. */
static devsym_status require_contents(const devsym__symbol *symbol) {
    return symbol->awaits_delivery && !symbol->is_unloaded ? DEVSYM_OK
                                                           : devsym__check_state(symbol, true);
}

static devsym_status find_pointer(devsym__engine *engine, devsym__symbol *symbol, const void *host,
                                  void **device) {
    DEVSYM__TRY(DEVSYM__REQUIRE(device));
    DEVSYM__TRY(require_contents(symbol));
    if (host) {
        DEVSYM__TRY(devsym__need_host(symbol));
    }
    uint64_t address = symbol->root->content.start;
    if (host) {
        DEVSYM__TRY(
            devsym__translate(engine, symbol, (devsym__range){(uint64_t)host, 0}, &address));
    }
    *device = (void *)address;
    return DEVSYM_OK;
}

devsym_status devsym_device_pointer(devsym_registry *registry, const char *name, const void *host,
                                    void **device) {
    devsym__call call;
    devsym__symbol *symbol = devsym__begin_on(&call, registry, "device_pointer", name);
    return DEVSYM__END(&call, find_pointer(&registry->engine, symbol, host, device));
}

static devsym_status make_value(devsym__engine *engine, devsym__symbol *symbol, void *value,
                                size_t size_bytes) {
    DEVSYM__TRY(DEVSYM__REQUIRE(value));
    DEVSYM__TRY(require_contents(symbol));
    DEVSYM__TRY(devsym__need_host(symbol));
    if (size_bytes != symbol->type->size_bytes) {
        return DEVSYM__FAIL(DEVSYM_ERROR_TYPE, "the size of %s is %zu bytes, not %zu",
                            symbol->type->name, symbol->type->size_bytes, size_bytes);
    }
    if ((uint64_t)value < symbol->host + size_bytes &&
        symbol->host < (uint64_t)value + size_bytes) {
        return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT,
                            "`value` is the host struct itself, which must "
                            "keep its host addresses; pass another variable");
    }
    return devsym__make_value(engine, symbol, value);
}

devsym_status devsym_device_value(devsym_registry *registry, const char *name, void *value,
                                  size_t size_bytes) {
    devsym__call call;
    devsym__symbol *symbol = devsym__begin_on(&call, registry, "device_value", name);
    return DEVSYM__END(&call, make_value(&registry->engine, symbol, value, size_bytes));
}

static devsym_status read_bytes(devsym_registry *registry, devsym__symbol *symbol,
                                devsym__range host, void *out) {
    devsym__engine *engine = &registry->engine;
    if (!host.start) {
        return DEVSYM__FAIL(
            DEVSYM_ERROR_ARGUMENT,
            "`host` is NULL; for the device address of scratch, pass the address of its field");
    }
    DEVSYM__TRY(DEVSYM__REQUIRE(out));
    DEVSYM__TRY(devsym__check_state(symbol, true));
    DEVSYM__TRY(devsym__need_host(symbol));
    DEVSYM__TRY(devsym__refuse_capture(&engine->transport, NULL));
    DEVSYM__TRY(devsym__check_launches(registry));
    devsym__range device = {0, host.size_bytes};
    DEVSYM__TRY(devsym__translate(engine, symbol, host, &device.start));
    if (host.size_bytes == 0) {
        return DEVSYM_OK;
    }
    /* Host pointers stay host pointers, even when `out` lies in the symbol's own memory. */
    DEVSYM__TRY(
        devsym__refuse_described(engine, symbol, (devsym__range){(uint64_t)out, host.size_bytes}));
    DEVSYM__TRY(devsym__order_after_pending(engine, (devsym__symbols){&symbol, 1}, NULL));
    uint64_t shift = 0;
    DEVSYM__TRY(devsym__follow_exchange(
        engine, symbol, NULL, devsym__block_at(&symbol->mapping->table.blocks, device.start, NULL),
        &shift));
    device.start += shift;
    return devsym__move_bytes(engine, DEVSYM__DOWN,
                              devsym__payload_at(&symbol->mapping->table, device.start), device,
                              out, NULL);
}

devsym_status devsym_read(devsym_registry *registry, const char *name, const void *host, void *out,
                          size_t size_bytes) {
    devsym__call call;
    devsym__symbol *symbol = devsym__begin_on(&call, registry, "read", name);
    devsym__announce(&call);
    return DEVSYM__END(
        &call, read_bytes(registry, symbol, (devsym__range){(uint64_t)host, size_bytes}, out));
}
