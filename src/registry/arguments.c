/* Device addresses and values, for kernels that take their data as arguments, and raw reads. */
#include "base/bytes.h"
#include "graph/lookup.h"
#include "registry/monitor.h"
#include "sync/host_shape.h"
#include "sync/layout.h"
#include "transport/pipe.h"

#include <inttypes.h>
#include <stdio.h>

/* These calls move nothing, so a pending download is no obstacle. */
static devsym_status require_contents(const devsym__symbol *symbol) {
    return symbol->awaits_delivery && !symbol->is_unloaded ? DEVSYM_OK
                                                           : devsym__check_state(symbol, true);
}

/* The block that holds a host range, and the range's device address. */
static devsym_status translate(devsym__engine *engine, const devsym__symbol *symbol,
                               devsym__range host, uint32_t *block, uint64_t *device) {
    devsym__graph *graph = symbol->mapping.graph;
    DEVSYM__TRY(devsym__build_lookup(graph, engine->workers));
    *block = devsym__fits(host.start, host.size_bytes, DEVSYM__NO_HOST)
                 ? devsym__block_holding(graph, host)
                 : DEVSYM__NO_BLOCK;
    if (*block == DEVSYM__NO_BLOCK) {
        char size[48] = "";
        if (host.size_bytes > 0) {
            (void)snprintf(size, sizeof size, "the range of %" PRIu64 " bytes at ",
                           host.size_bytes);
        }
        return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT,
                            "%s%p does not lie in its struct or in one of its arrays, as they were "
                            "at the last transfer",
                            size, (void *)host.start);
    }
    *device =
        symbol->mapping.places[*block].device + host.start - devsym__block_at(graph, *block)->host;
    return DEVSYM_OK;
}

static devsym_status find_pointer(devsym__engine *engine, const devsym__symbol *symbol,
                                  const void *host, void **device) {
    DEVSYM__TRY(DEVSYM__REQUIRE(device));
    DEVSYM__TRY(require_contents(symbol));
    uint32_t block = 0;
    uint64_t address = symbol->root->place.device;
    DEVSYM__TRY(
        host ? translate(engine, symbol, (devsym__range){(uint64_t)host, 0}, &block, &address)
             : DEVSYM_OK);
    *device = (void *)address;
    return DEVSYM_OK;
}

devsym_status devsym_device_pointer(devsym_registry *registry, const char *name, const void *host,
                                    void **device) {
    devsym__call call;
    devsym__symbol *symbol = NULL;
    devsym_status status = devsym__begin_on(&call, registry, name, &symbol);
    if (status == DEVSYM_OK) {
        status = find_pointer(&registry->engine, symbol, host, device);
    }
    return devsym__end(&call, status, "device_pointer", name);
}

static void write_value(const devsym__symbol *symbol, char *value) {
    const devsym__payload *root = symbol->root;
    const devsym__graph *graph = symbol->mapping.graph;
    const uint64_t size_bytes = symbol->type->size_bytes;
    memcpy(value, (const void *)devsym__host_of(symbol), size_bytes);
    /* Another symbol may describe fields of this struct that its own description leaves out. */
    for (size_t i = 0; i < root->opaque.count && root->opaque.items[i].offset < size_bytes; i++) {
        const devsym__opaque_field field = root->opaque.items[i];
        memset(value + field.offset, 0, devsym__min(field.size_bytes, size_bytes - field.offset));
    }
    /* Hidden edges count too, since their fields still hold host addresses. */
    for (size_t position = 0; position < devsym__edge_count(graph); position++) {
        const devsym__field field = devsym__field_at(graph, devsym__edge_by_field(graph, position));
        if (field.holder != 0 || field.offset >= size_bytes) {
            break;
        }
        const uint64_t address = (uint64_t)value + field.offset;
        const uint64_t field_bytes =
            devsym__min(devsym__opaque_bytes(field.statement), size_bytes - field.offset);
        if (devsym__is_relocated(field.statement)) {
            for (uint64_t at = 0; !field.is_duplicate && at + sizeof(void *) <= field_bytes;
                 at += sizeof(void *)) {
                devsym__store_address(address + at, devsym__device_value(&symbol->mapping, &field) +
                                                        (at ? field.used_bytes : 0));
            }
        } else if (devsym__is_fixed_word(field.statement)) {
            devsym__store_word(field.statement, address, field.pointer);
        } else {
            memset((void *)address, 0, field_bytes);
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
    if ((uint64_t)value < devsym__host_of(symbol) + size_bytes &&
        devsym__host_of(symbol) < (uint64_t)value + size_bytes) {
        return DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT,
                            "`value` is the host struct itself, which must "
                            "keep its host addresses; pass another variable");
    }
    DEVSYM__TRY(devsym__require_host_shape(engine, symbol, devsym__tunable.max_quick_check_edges));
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

/* Host pointers stay host pointers, even when `out` lies in the symbol's own memory. */
static devsym_status refuse_described(const devsym__graph *graph, devsym__range out) {
    const uint32_t block = devsym__block_holding(graph, (devsym__range){out.start, 1});
    if (block == DEVSYM__NO_BLOCK) {
        return DEVSYM_OK;
    }
    devsym__ranges holes = {0};
    const devsym_status status = devsym__list_holes(graph, block, out, false, &holes);
    free(holes.items);
    return status == DEVSYM_OK && holes.count > 0
               ? DEVSYM__FAIL(DEVSYM_ERROR_ARGUMENT,
                              "`out` covers a described pointer or a host-only field, which must "
                              "keep its host value; pass another variable")
               : status;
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
    DEVSYM__TRY(devsym__refuse_capture(&engine->transport, NULL));
    DEVSYM__TRY(devsym__check_launches(registry));
    uint32_t block = 0;
    uint64_t device = 0;
    DEVSYM__TRY(translate(engine, symbol, host, &block, &device));
    if (host.size_bytes == 0) {
        return DEVSYM_OK;
    }
    DEVSYM__TRY(
        refuse_described(symbol->mapping.graph, (devsym__range){(uint64_t)out, host.size_bytes}));
    DEVSYM__TRY(devsym__order_after_pending(engine, (devsym__symbols){&symbol, 1}, NULL));
    devsym__segment segment = devsym__segment_of(devsym__record_of(&symbol->mapping, block), 0,
                                                 (devsym__range){device, host.size_bytes});
    devsym__range whole = {0, host.size_bytes};
    const devsym__ranges windows = devsym__one_range(&whole);
    const devsym__route route = {.segments = &(devsym__segments){&segment, 1, 1}};
    return devsym__pipe_image(&engine->transport, DEVSYM__DOWN, route, &windows, out);
}

devsym_status devsym_read(devsym_registry *registry, const char *name, const void *host, void *out,
                          size_t size_bytes) {
    devsym__call call;
    devsym__symbol *symbol = NULL;
    devsym_status status = devsym__begin_on(&call, registry, name, &symbol);
    devsym__announce(&call, "read", name);
    if (status == DEVSYM_OK) {
        status = read_bytes(registry, symbol, (devsym__range){(uint64_t)host, size_bytes}, out);
    }
    return devsym__end(&call, status, "read", name);
}
